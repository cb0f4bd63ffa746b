"""Small loaders for the explorer's tests, in Python and in the browser."""

import os
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from IPython import get_ipython
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from nbhelpers import Report
from nbhelpers.examples.phantom import head_phantom
from nbhelpers.model.findings import Finding
from nbhelpers.report.results import Results

MARKUP = "<img src=x onerror='window.hacked=1'>$a$\"&"


def scans(mask=False):
    """Record 3 is empty, and the split puts it at index 10: batch 2, position 2."""
    head = head_phantom(0, (8, 48, 48))
    records = [{"Folder": f"{number + 100}::CT", "ct": head[:0] if number == 3 else head} for number in range(24)]
    for record in records if mask else ():
        record["mask"] = (record["ct"] > 300).astype(np.uint8)
    return DataLoader(Subset(records, [(number + 17) % 24 for number in range(24)]), batch_size=4)


def vectors(count=40, odd=(9, 30), **settings):
    samples = [(torch.full((2 if index in odd else 3,), 1.0 + index % 5), index) for index in range(count)]
    return DataLoader(samples, **{"batch_size": 4} | settings)


def detections():
    boxes = torch.tensor([[2.0, 3, 12, 9], [20, 4, 30, 18], [5, 12, 9, 20]])
    image = torch.linspace(0, 1, 3 * 24 * 32).reshape(3, 24, 32)
    return DataLoader([{"image": image, "boxes": boxes[: 1 + index % 3]} for index in range(12)], batch_size=3)


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, value):
        for transform in self.transforms:
            value = transform(value)
        return value


class Halve:
    def __call__(self, image):
        return image / 2


class Standardize:
    def __call__(self, image):
        return (image - image.mean()) / image.std()


class Piped(Dataset):
    """Index 5 is blank, which Standardize turns into NaN."""

    def __init__(self):
        self.transform = Compose([Halve(), Standardize(), Halve()])

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.transform(torch.ones(1, 12, 12) if index == 5 else torch.linspace(0, 1, 144).reshape(1, 12, 12))


class Crashing(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.ones(40)


class Gated(Dataset):
    """Index 150 waits for a file, so a test decides when the scan ends. Index 170 is too short."""

    def __init__(self, gate):
        self.gate = Path(gate)

    def __len__(self):
        return 200

    def __getitem__(self, index):
        time.sleep(0.006)
        while index == 150 and not self.gate.exists():
            time.sleep(0.02)
        return torch.ones(2 if index == 170 else 3)


class Endless(Dataset):
    """Its scan takes longer than any test."""

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.tensor([1.0, index, -index]), index % 3


class Stream(IterableDataset):
    def __iter__(self):
        for number in range(11):
            yield {"text": f"line {number}", "value": None if number == 6 else float(number)}


class Marked(Dataset):
    """Markup in a key, a label, an index, a path and an error."""

    def __init__(self):
        self.files = {f"{MARKUP}{number}": f"{MARKUP}/{number}.png" for number in range(12)}

    def __len__(self):
        return 12

    def __getitem__(self, key):
        if key == f"{MARKUP}7":
            raise ValueError(MARKUP)
        return {MARKUP: torch.ones(2 if key == f"{MARKUP}2" else 3), "label": MARKUP}


def marked():
    dataset = Marked()
    return DataLoader(dataset, batch_size=4, sampler=list(dataset.files))


def segmented(stray=0):
    """Three sites, of which Graz is darker. Index 7 holds `stray` in one pixel of its mask."""
    samples = []
    for index in range(24):
        mask = torch.zeros(32, 48, dtype=torch.int64)
        mask[8:16, 8 : 16 + index] = 1
        mask[24, 40] = stray if index == 7 else 0
        image = torch.linspace(0, 0.5 if index % 3 == 2 else 1, 32 * 48).reshape(1, 32, 48)
        samples.append({"image": image, "mask": mask, "site": ["Oslo", "Lund", "Graz"][index % 3], "label": index % 2})
    return DataLoader(samples, batch_size=6)


class Shift:
    def __call__(self, image):
        return image.roll(int(torch.randint(1000, ())), -1)


class Augmented(Dataset):
    """Every sample is the same ramp, shifted at random."""

    def __init__(self):
        self.transform = Compose([Halve(), Shift()])

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.transform(torch.linspace(0, 1, 200).repeat(1, 64, 1))


class Hanging(Dataset):
    """Pictures, of which index 41 hangs until a file exists. With one worker, the scan stops there too."""

    def __init__(self, gate):
        self.gate = Path(gate)

    def __len__(self):
        return 80

    def __getitem__(self, index):
        time.sleep(0.02)
        while index == 41 and not self.gate.exists():
            time.sleep(0.02)
        return torch.linspace(0, 1, 256).reshape(1, 16, 16).roll(index)


def twice_faulty():
    """One fault is skipped, and two need a collation rule each."""

    def sample(index):
        values = torch.full((3,), float("nan") if index == 5 else 1.0 + index)
        return {"values": values, "tokens": torch.arange(3 + index % 4), "steps": torch.ones(2 + index % 3)}

    return DataLoader([*map(sample, range(24))], batch_size=4)


def with_finding(report, **members):
    """The report with one more warning, so that a view is tested apart from the checks."""
    results = Results.of(report)
    finding = Finding("values", "warning", "", "", headline="it is wrong", predicate="is wrong", **members)
    return Report(replace(results, summary=replace(results.summary, findings=[finding])))


def drop_background_messages():
    """Make the kernel behave as Colab is reported to. Returns a function that undoes it, and counts the lost ones."""
    session, lost = get_ipython().kernel.session, []
    send = session.send

    def send_unless_in_background(stream, message, *more, **options):
        if not threading.current_thread().name.startswith("nbhelpers"):
            return send(stream, message, *more, **options)
        return lost.append(message)

    def restore():
        del session.send
        return len(lost)

    session.send = send_unless_in_background
    return restore
