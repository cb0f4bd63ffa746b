"""What lies in the machine, or in how we read, is not blamed on the data."""

import itertools
import os
import resource
import signal

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.data.datapipes.iter import IterableWrapper

import nbhelpers as nbh
from tests.loaders import Made, Streamed, diagnose, flat, loader_of, needs_fork, noise, only, plain_epoch

pytestmark = needs_fork


def without_shared_memory(_worker):
    """torch then fails to size its file in /dev/shm, as it does when that is full."""
    if torch.UntypedStorage._new_shared.__name__ == "_new_shared":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


def test_full_shared_memory():
    loader = loader_of(lambda index: noise(index, 10_000), num_workers=1, worker_init_fn=without_shared_memory)
    for report in diagnose(loader), nbh.why(plain_epoch(loader)[1], progress=False):
        assert (only(report).check, report.culprits) == ("machine_limits", [])
        assert "--shm-size" in only(report).remedy


def test_an_error_in_the_pin_memory_thread():
    class Pinning(DataLoader):
        def __iter__(self):
            batches = super().__iter__()
            error = RuntimeError("CUDA error: out of memory")
            failed = torch._utils.ExceptionWrapper((RuntimeError, error, None), "in pin memory thread for device 0")
            batches._get_data = lambda: (batches._rcvd_idx, failed)
            return batches

    report = nbh.why(plain_epoch(Pinning(Made(lambda index: noise(index, 3)), 4, num_workers=1))[1], progress=False)
    assert (only(report).check, report.culprits) == ("machine_limits", [])
    assert "pin_memory=False" in only(report).remedy


def test_a_descriptor_that_only_names_a_file():
    descriptor = os.open(__file__, os.O_PATH)
    try:
        assert diagnose(loader_of(lambda index: noise(index, 3), num_workers=2)).findings == []
    finally:
        os.close(descriptor)


@pytest.mark.parametrize("sharded", [True, False])
def test_a_datapipe_repeats_only_without_its_sharding_filter(sharded):
    pipe = IterableWrapper([noise(index, 3) for index in range(40)]).shuffle()
    report = diagnose(DataLoader(pipe.sharding_filter() if sharded else pipe, 4, num_workers=2))
    assert [finding.check for finding in report.findings] == ([] if sharded else ["repeated_stream"])


def test_the_child_after_a_crash_makes_other_draws():
    def read(index):
        return os.abort() if index == 21 else torch.rand(3, 16, 16)

    assert diagnose(loader_of(read, 64)).culprits == [21]


def test_a_spread_reaches_the_end_of_a_vast_dataset():
    rows = Made(lambda index: np.nan if index > 9 * 10**8 else index / 7, 10**9)
    report = diagnose(DataLoader(rows, 64), spread=60)
    assert len(report.samples) == 60 and len(report.culprits) == 6


@pytest.mark.parametrize("limit", [90, 500])
def test_a_stream_that_runs_past_its_length(limit):
    class Sized(Streamed):
        def __len__(self):
            return 100

    report = diagnose(DataLoader(Sized(lambda: map(float, itertools.count())), 8), limit=limit)
    assert [finding.check for finding in report.findings] == ["wrong_length"] * (limit > 100)


def test_the_batches_of_a_stream_are_called_batches():
    report = diagnose(DataLoader(Streamed(lambda: (noise(index, 8, 3) for index in range(12))), batch_size=None))
    assert report.verdict == "No fault found in 12 batches."


def test_an_iterator_that_stays_dead_is_blamed_once():
    class Fed:
        step = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.step += self.step < 4
            return noise(self.step, 4, 3) if self.step < 4 else 1 / 0

    report = diagnose(Fed())
    assert report.culprits == [3] and "not in one sample" not in flat(report)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("a{}.npy b{}.npy", ("a1.npy", "b1.npy")),
        ("a{}.png,{}", ("a1.png",)),
        ("scan {} of {}.npy", ("scan 1 of 1.npy",)),
    ],
)
def test_a_line_of_a_list_file_gives_its_files(line, files):
    dataset = Made(float, 4)
    dataset.lines = [line.format(index, index) for index in range(4)]
    assert diagnose(DataLoader(dataset, 2)).origin(1).files == files
