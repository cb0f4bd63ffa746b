"""Small datasets and shortcuts that many tests share."""

import os
import random
import signal
import sys
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

import nbhelpers as nbh
from tests import crashed_epochs

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs workers that fork")


class Made(Dataset):
    def __init__(self, make, length=40):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


class Streamed(IterableDataset):
    def __init__(self, generate):
        self.generate = generate

    def __iter__(self):
        return iter(self.generate())


def loader_of(make, length=40, batch_size=4, **settings):
    return DataLoader(Made(make, length), batch_size=batch_size, **settings)


def odd_at(indices, odd, usual):
    """`odd` and `usual` are samples, or functions of the index."""

    def make(index):
        chosen = odd if index in indices else usual
        return chosen(index) if callable(chosen) else chosen

    return make


def noise(index, *shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(int(index)))


def ct(index, shape=(16, 32, 32)):
    """Air, soft tissue and a little bone, in HU."""
    y, x = np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    radius = x * x + y * y
    plane = np.select([radius < 0.05, radius < 0.6], [700, 40], -1000)
    return (plane + np.random.default_rng(index).normal(0, 6, shape)).astype(np.int16)


def fail(error):
    def raising(*_):
        raise error.with_traceback(None)  # or it grows with each sample that fails

    return raising


def segfault(*_):
    os.kill(os.getpid(), signal.SIGSEGV)


def sleep_for_ever(*_):
    time.sleep(1000)


def diagnose(loader, **options):
    report = nbh.diagnose(loader, **{"progress": False, "timeout": 20} | options)
    assert "internal" not in [finding.kind for finding in report.findings], report
    return report


def flat(report):
    return " ".join(str(report).split())


def alarms(report):
    return [finding for finding in report.findings if finding.severity != "note"]


def only(report):
    [finding] = alarms(report) or report.findings
    return finding


def random_state(loader=None):
    own = loader.generator.get_state().tolist() if loader is not None and loader.generator else None
    _, keys, position, *_ = np.random.get_state()
    return torch.get_rng_state().tolist(), keys.tolist(), position, random.getstate(), own


def plain_epoch(loader):
    """The batches that arrive, and the error that ends them."""
    batches = []
    try:
        batches.extend(loader)
    except Exception as error:
        crashed_epochs.note(error)
        return batches, error
    return batches, None
