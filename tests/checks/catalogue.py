"""For each check: loaders with its fault, what it should say of them, and a healthy loader that is much like them."""

import importlib
import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    RandomSampler,
    Sampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)

import nbhelpers as nbh
from nbhelpers.process.files import open_file_limit
from tests.cases import (
    attached_tensors_stall_worker_queue,
    dataset_rng_cloned_into_workers,
    file_handle_shared_by_workers,
    getitems_returns_stacked_tensor,
    healthy_open_file_without_workers,
    healthy_padded_sequences,
    healthy_sharded_stream_two_workers,
    inplace_normalise_mutates_cache,
    lambda_transform_under_spawn,
    reused_buffer_repeats_last_sample,
    stream_repeated_by_each_worker,
)
from tests.checks.labels.data import blobs, photo
from tests.loaders import Made, Streamed, ct, fail, loader_of, noise, odd_at, segfault, sleep_for_ever
from tests.splits.data import study


@dataclass
class Fault:
    name: str
    check: str
    build: object
    kind: str
    culprits: list = field(default_factory=list)
    field: object = None
    severity: str = "error"
    says: str = ""
    fails_at: object = None
    repairs: bool = True
    options: object = None


def row(index):
    return noise(index, 6)


def image(index):
    return noise(index, 3, 8, 8)


class Forgiving(Made):
    def __getitem__(self, index):
        try:
            return super().__getitem__(index)
        except OSError:
            return self[index + 1]


class Cached(Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 40

    def __getitem__(self, index):
        try:
            return self.cache[index]
        except KeyError:
            return self.cache.setdefault(index, row(index))


def short_row(index):
    return noise(index, 5)


def record(**odd):
    """Samples 5 and 22 have these entries in place of the usual ones. `...` leaves a key out.

    A function is called with the index.
    """

    def make(index):
        sample = {"x": row(index), "y": index % 2, "name": f"n{index}"} | (odd if index in (5, 22) else {})
        return {key: value(index) if callable(value) else value for key, value in sample.items() if value is not ...}

    return make


def arrays(odd, usual, **settings):
    return loader_of(odd_at({5, 22}, odd, usual), **settings)


class Counting(Sampler):
    def __init__(self, yields, claims, then=None):
        self.yields, self.claims, self.then = yields, claims, then

    def __len__(self):
        return self.claims

    def __iter__(self):
        yield from range(self.yields)
        if self.then:
            raise self.then


class SizedStream(Streamed):
    def __len__(self):
        return 40


class SortedOnly(Made):
    """Like h5py, which wants indices in increasing order."""

    def __getitems__(self, indices):
        if indices != sorted(indices):
            raise TypeError("Indexing elements must be in increasing order")
        return [self[index] for index in indices]


class Stored(Dataset):
    def __init__(self, read):
        self.items, self.read = [{"x": row(index), "y": index} for index in range(40)], read

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.read(self.items[index])


class Pooled(Made):
    def __init__(self):
        super().__init__(row)
        self.pool = ThreadPoolExecutor(1)
        self.pool.submit(int).result()

    def __getitem__(self, index):
        return self.pool.submit(row, index).result()


class ReopenedInWorker(Dataset):
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "rows.bin")
        np.arange(40 * 8, dtype=np.float32).tofile(self.path)
        self.file = self.path.open("rb", buffering=0)

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.file.seek(32 * index)
        return np.frombuffer(self.file.read(32), np.float32).copy()

    @staticmethod
    def reopen(_):
        dataset = get_worker_info().dataset
        dataset.file.close()
        dataset.file = dataset.path.open("rb", buffering=0)


class LateGenerator(Made):
    def __getitem__(self, index):
        if self.make is None:
            self.make = np.random.default_rng(getattr(torch.utils.data.get_worker_info(), "id", 0))
        return self.make.random(3)


class OwnDice(Made):
    def __init__(self):
        super().__init__(image)
        self.dice = random.Random(0)

    def __getitem__(self, index):
        return image(index).flip(-1) if self.dice.random() < 0.5 else image(index)

    @staticmethod
    def reseed(_):
        get_worker_info().dataset.dice.seed(get_worker_info().seed)


def stack_x(samples):
    return torch.stack([sample["x"] for sample in samples])


def one_hot(samples):
    return torch.nn.functional.one_hot(torch.tensor([sample["y"] for sample in samples]), 2)


def pad_to_20(samples):
    samples.sort(key=len, reverse=True)
    batch = torch.zeros(len(samples), 20)
    for line, sample in zip(batch, samples, strict=True):
        line[: len(sample)] = sample
    return batch


def same_rate(samples):
    assert len({sample["y"] > 1 for sample in samples}) == 1, "mixed rates"
    return default_collate(samples)


def cyclic(index):
    sample = {"x": row(index)}
    sample["self"] = sample
    return sample


def deep(index):
    sample = row(index)
    for _ in range(3000):
        sample = {"in": sample}
    return sample


def sometimes(chance, odd, usual):
    return lambda index: odd(index) if random.random() < chance else usual(index)


def seeded(build):
    def built():
        random.seed(0)
        return build()

    return built


def scans(*gapped):
    folder = Path(__file__).parents[2] / "data" / "scans"
    return loader_of(
        lambda index: nbh.read_volume(folder / ("missing_slice" if index in gapped else "clean")).array, 4, 1
    )


def shuffled_slices(index):
    volume = nbh.examples.head_phantom(index, (40, 48, 48))
    return volume[np.random.default_rng(0).permutation(40)] if index == 5 else volume


def in_place(item):
    item["x"] -= 1
    return item["x"].clone()


def leaking():
    handles = []
    return loader_of(lambda index: handles.append(open(__file__)) or row(index), open_file_limit() // 10)


BOTH = [5, 22]
FAULTS = [
    Fault(
        "sampler raises",
        "failing_sampler",
        lambda: loader_of(row, sampler=Counting(10, 40, OSError("gone"))),
        "length",
        says="gone",
        fails_at=2,
        repairs=False,
    ),
    Fault(
        "sampler as batch sampler",
        "failing_sampler",
        lambda: DataLoader(Made(row), batch_sampler=range(40)),
        "length",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "no samples",
        "empty_epoch",
        lambda: loader_of(row, 0),
        "length",
        severity="warning",
        says="is empty",
        repairs=False,
    ),
    Fault(
        "all dropped",
        "empty_epoch",
        lambda: loader_of(row, 3, drop_last=True),
        "length",
        severity="warning",
        says="drop_last",
    ),
    Fault(
        "generator as sampler",
        "empty_epoch",
        lambda: loader_of(row, sampler=(index for index in range(40))),
        "length",
        severity="warning",
        says="later epoch",
        repairs=False,
    ),
    Fault(
        "stream used up",
        "empty_epoch",
        lambda: DataLoader(Streamed(map(row, range(8)).__iter__), 4),
        "length",
        severity="warning",
        says="later epoch",
        repairs=False,
    ),
    Fault(
        "sampler's len",
        "wrong_length",
        lambda: loader_of(row, sampler=Counting(40, 400)),
        "length",
        severity="warning",
        says="100 batches",
        repairs=False,
    ),
    Fault(
        "stream's len",
        "wrong_length",
        lambda: DataLoader(SizedStream(lambda: map(row, range(20))), 4),
        "length",
        severity="warning",
        says="40 samples",
        repairs=False,
    ),
    Fault(
        "class weights",
        "narrow_sampler",
        lambda: loader_of(row, sampler=WeightedRandomSampler([1, 2], 40)),
        "length",
        severity="warning",
        says="only 2 of the 40",
        repairs=False,
    ),
    Fault(
        "labels as sampler",
        "narrow_sampler",
        lambda: loader_of(row, sampler=[index % 3 for index in range(40)]),
        "length",
        severity="warning",
        says="only 3",
        repairs=False,
    ),
    Fault(
        "sampler of a split",
        "narrow_sampler",
        lambda: loader_of(row, sampler=RandomSampler(Made(row, 8))),
        "length",
        severity="warning",
        says="length 8",
        repairs=False,
    ),
    Fault(
        "len too large",
        "missing_indices",
        lambda: loader_of([row(index) for index in range(38)].__getitem__),
        "length",
        [38, 39],
        says="from index 38",
        fails_at=9,
    ),
    Fault(
        "sampler counts from 1",
        "missing_indices",
        lambda: DataLoader([row(0)] * 8, 4, sampler=range(1, 9)),
        "length",
        [8],
        says="only 8 samples",
        repairs=False,
        fails_at=1,
    ),
    Fault(
        "lists as keys",
        "missing_indices",
        lambda: DataLoader(TensorDataset(noise(0, 8, 3), noise(1, 8)), sampler=BatchSampler(range(8), 4, False)),
        "length",
        severity="warning",
        says="extra axis",
    ),
    Fault(
        "raises",
        "unreadable_samples",
        lambda: arrays(fail(OSError("bad file")), row),
        "load",
        BOTH,
        says="bad file",
        fails_at=1,
    ),
    Fault("exits", "unreadable_samples", lambda: arrays(fail(SystemExit(0)), row), "load", BOTH, fails_at=1),
    Fault(
        "IndexError inside", "unreadable_samples", lambda: arrays(fail(IndexError("x")), row), "load", BOTH, fails_at=1
    ),
    Fault(
        "StopIteration",
        "unreadable_samples",
        lambda: arrays(fail(StopIteration()), row),
        "load",
        BOTH,
        severity="warning",
        says="end of the epoch",
    ),
    Fault("segfault", "unreadable_samples", lambda: arrays(segfault, row), "crash", BOTH, says="SIGSEGV", fails_at=1),
    Fault(
        "exit code 0",
        "unreadable_samples",
        lambda: arrays(lambda _: os._exit(0), row, num_workers=2),
        "crash",
        BOTH,
        says="code 0",
        fails_at=1,
    ),
    Fault(
        "hangs",
        "unreadable_samples",
        lambda: loader_of(odd_at({5}, sleep_for_ever, row)),
        "hang",
        [5],
        fails_at=1,
        options={"timeout": 1},
    ),
    Fault(
        "all raise",
        "unreadable_samples",
        lambda: loader_of(fail(FileNotFoundError("root"))),
        "load",
        says="None of the 40",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "serves the next sample",
        "hidden_errors",
        lambda: DataLoader(Forgiving(odd_at({5, 22}, fail(OSError("bad file")), row)), 4),
        "load",
        BOTH,
        severity="warning",
        says="another sample",
    ),
    Fault("all crash", "unreadable_samples", lambda: loader_of(segfault), "crash", fails_at=0, repairs=False),
    Fault(
        "flaky storage",
        "unreadable_samples",
        seeded(lambda: loader_of(sometimes(0.1, fail(OSError()), row), 100)),
        "load",
        says="at random",
        fails_at=...,
        repairs=False,
    ),
    Fault("stacked by __getitems__", "failing_fetch", getitems_returns_stacked_tensor.build, "structure", fails_at=0),
    Fault(
        "unsorted keys",
        "failing_fetch",
        lambda: DataLoader(SortedOnly(row), 4, sampler=range(39, -1, -1)),
        "load",
        says="increasing",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "worker_init_fn",
        "failing_fetch",
        lambda: loader_of(row, num_workers=2, worker_init_fn=lambda: None),
        "worker",
        says="worker_init_fn",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "cyclic",
        "deep_nesting",
        lambda: loader_of(cyclic, 8),
        "structure",
        says="contains itself",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "3,000 levels",
        "deep_nesting",
        lambda: loader_of(deep, 4),
        "structure",
        says="32 levels",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "custom stack",
        "failing_collate",
        lambda: loader_of(record(x=short_row), collate_fn=stack_x),
        "collate",
        BOTH,
        "x",
        fails_at=1,
    ),
    Fault(
        "custom stack of two",
        "failing_collate",
        lambda: loader_of(record(x=short_row), batch_size=2, collate_fn=stack_x),
        "collate",
        BOTH,
        "x",
        fails_at=2,
    ),
    Fault(
        "custom stack of all",
        "failing_collate",
        lambda: loader_of(record(x=short_row), batch_size=40, collate_fn=stack_x),
        "collate",
        BOTH,
        "x",
        fails_at=0,
    ),
    Fault(
        "missing key",
        "failing_collate",
        lambda: loader_of(record(x=...), collate_fn=stack_x),
        "collate",
        BOTH,
        "x",
        says="missing",
        fails_at=1,
    ),
    Fault(
        "None sample",
        "failing_collate",
        lambda: loader_of(odd_at({5, 22}, None, record()), collate_fn=stack_x),
        "collate",
        BOTH,
        fails_at=1,
    ),
    Fault(
        "label out of range",
        "failing_collate",
        lambda: loader_of(record(y=7), collate_fn=one_hot),
        "collate",
        BOTH,
        "y",
        says="is 7 there",
        fails_at=1,
    ),
    Fault(
        "too long to pad",
        "failing_collate",
        lambda: arrays(noise(0, 25), lambda index: noise(index, 3 + index % 9), collate_fn=pad_to_20),
        "collate",
        BOTH,
        fails_at=1,
    ),
    Fault(
        "refused only in company",
        "failing_collate",
        lambda: loader_of(record(y=9), batch_size=2, collate_fn=same_rate),
        "collate",
        BOTH,
        "y",
        fails_at=2,
    ),
    Fault(
        "custom stack of ragged",
        "failing_collate",
        lambda: loader_of(lambda index: {"x": noise(index, 2 + index % 5)}, collate_fn=stack_x),
        "collate",
        [],
        "x",
        says="No sample is to blame",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "needs a full batch",
        "failing_collate",
        lambda: loader_of(row, 42, collate_fn=lambda rows: torch.stack(rows).view(4, 6)),
        "collate",
        says="1 of 11",
        fails_at=10,
        repairs=False,
    ),
    Fault(
        "needs two",
        "failing_collate",
        lambda: loader_of(row, 41, collate_fn=lambda rows: rows[0] + rows[1]),
        "collate",
        says="1 of 11",
        fails_at=10,
        repairs=False,
    ),
    Fault(
        "collate crashes",
        "failing_collate",
        lambda: loader_of(row, 8, collate_fn=segfault),
        "crash",
        fails_at=0,
        repairs=False,
    ),
    Fault("None label", "odd_types", lambda: loader_of(record(y=None)), "type", BOTH, "y", fails_at=1),
    Fault(
        "NaN among strings", "odd_types", lambda: loader_of(record(name=float("nan"))), "type", BOTH, "name", "warning"
    ),
    Fault(
        "array among tensors",
        "odd_types",
        lambda: loader_of(record(x=np.ones(6, np.float32))),
        "type",
        BOTH,
        "x",
        fails_at=1,
    ),
    Fault("string label", "odd_types", lambda: loader_of(record(y="?")), "type", BOTH, "y", fails_at=1),
    Fault(
        "paths",
        "odd_types",
        lambda: loader_of(lambda index: (row(index), Path(f"{index}.png"))),
        "type",
        [],
        "1",
        says="Path",
        fails_at=0,
    ),
    Fault(
        "untransformed image", "odd_types", lambda: arrays(Image.new("RGB", (8, 8)), image), "type", BOTH, fails_at=1
    ),
    Fault(
        "optional field",
        "odd_types",
        lambda: loader_of(lambda index: {"x": row(index), "mask": None}),
        "type",
        [],
        "mask",
        fails_at=0,
    ),
    Fault(
        "no return",
        "odd_types",
        lambda: loader_of(lambda _: None),
        "type",
        says="always None",
        fails_at=0,
        repairs=False,
    ),
    Fault(
        "object array",
        "odd_types",
        lambda: loader_of(lambda index: np.array([index, 0.5], object)),
        "type",
        says="dtype object",
        fails_at=0,
    ),
    Fault("string array", "odd_types", lambda: arrays(np.array(["a", "b"]), np.ones(2)), "type", BOTH, fails_at=1),
    Fault("lacks a key", "odd_keys", lambda: loader_of(record(y=...)), "structure", BOTH, "y", fails_at=1),
    Fault(
        "renamed key",
        "odd_keys",
        lambda: loader_of(record(y=..., Y=1)),
        "structure",
        BOTH,
        "y",
        says="extra key 'Y'",
        fails_at=1,
    ),
    Fault("dropped key", "odd_keys", lambda: loader_of(record(z=1)), "structure", BOTH, "z", "warning"),
    Fault(
        "key in half",
        "odd_keys",
        lambda: loader_of(lambda index: {"x": 1} | ({} if index % 2 else {"z": 1})),
        "structure",
        [],
        "z",
        fails_at=0,
    ),
    Fault("no slices", "empty_samples", lambda: arrays(ct(0)[:0], ct), "shape", BOTH, says="(0, 32, 32)", fails_at=1),
    Fault(
        "no slices, padded",
        "empty_samples",
        lambda: arrays(
            ct(0)[:0],
            lambda index: ct(index)[index % 8 :],
            collate_fn=nbh.fixes.Collate(default=nbh.fixes.Pad(empty=True)),
        ),
        "shape",
        BOTH,
        severity="warning",
    ),
    Fault(
        "first is odd", "odd_shapes", lambda: loader_of(odd_at({0}, noise(0, 1, 8, 8), image)), "shape", [0], fails_at=0
    ),
    Fault(
        "odd ones share a batch",
        "odd_shapes",
        lambda: loader_of(odd_at({4, 5, 6, 7}, lambda index: noise(index, 6, 1), row)),
        "shape",
        [4, 5, 6, 7],
        severity="warning",
        says="another order",
    ),
    Fault(
        "batch size 1",
        "odd_shapes",
        lambda: arrays(noise(0, 1, 8, 8), image, batch_size=1),
        "shape",
        BOTH,
        severity="warning",
        says="one sample per batch",
    ),
    Fault(
        "image and mask",
        "odd_shapes",
        lambda: arrays((noise(0, 3, 8, 9), noise(0, 8, 9)), lambda index: (image(index), noise(index, 8, 8))),
        "shape",
        BOTH,
        "0",
        says="in field '1'",
        fails_at=1,
    ),
    Fault(
        "scalar among vectors",
        "odd_shapes",
        lambda: arrays(torch.tensor(1), torch.tensor([1])),
        "shape",
        BOTH,
        fails_at=1,
    ),
    Fault("longer tuple", "odd_shapes", lambda: arrays((row(0), 1, 2), (row(0), 1)), "structure", BOTH, fails_at=1),
    Fault(
        "left out by drop_last",
        "odd_shapes",
        lambda: loader_of(odd_at({41}, noise(0, 5), row), 42, drop_last=True),
        "shape",
        [41],
        severity="warning",
    ),
    Fault(
        "random crop",
        "odd_shapes",
        seeded(lambda: loader_of(sometimes(0.1, lambda _: noise(0, 5), row), 100)),
        "shape",
        says="at random",
        fails_at=...,
        repairs=False,
    ),
    Fault(
        "random only for two",
        "odd_shapes",
        seeded(lambda: loader_of(odd_at({5, 22}, sometimes(0.9, lambda _: noise(0, 5), row), row), 200)),
        "shape",
        BOTH,
        fails_at=1,
    ),
    Fault(
        "lengths",
        "ragged_shapes",
        lambda: loader_of(lambda index: noise(index, 2 + index % 5)),
        "shape",
        says="from 2 to 6",
        fails_at=0,
    ),
    Fault(
        "token lists",
        "ragged_shapes",
        lambda: loader_of(lambda index: {"ids": [1] * (2 + index % 5)}),
        "structure",
        [],
        "ids",
        fails_at=0,
    ),
    Fault(
        "mostly at the maximum",
        "ragged_shapes",
        lambda: loader_of(lambda index: noise(index, min(30, 3 + 3 * index))),
        "shape",
        fails_at=0,
    ),
    Fault(
        "boxes and labels",
        "ragged_shapes",
        lambda: loader_of(lambda index: {"labels": torch.ones(index % 4).long(), "boxes": noise(index, index % 4, 4)}),
        "shape",
        [],
        "boxes",
        says="'labels' varies with it",
        fails_at=0,
    ),
    Fault(
        "annotation dicts",
        "ragged_shapes",
        lambda: loader_of(lambda index: (image(index), [{"id": n, "mask": noise(n, 1 + n)} for n in range(index % 4)])),
        "structure",
        [],
        "1",
        fails_at=0,
    ),
    Fault(
        "half are grey",
        "ragged_shapes",
        lambda: loader_of(lambda index: noise(index, 1 + index % 2 * 2, 8, 8)),
        "shape",
        fails_at=0,
        repairs=False,
    ),
    Fault("flipped", "bad_layout", lambda: arrays(np.ones(4)[::-1], np.ones(4)), "layout", BOTH, fails_at=1),
    Fault("all flipped", "bad_layout", lambda: loader_of(lambda _: np.ones(4)[::-1]), "layout", fails_at=0),
    Fault(
        "flipped at random",
        "bad_layout",
        seeded(lambda: loader_of(sometimes(0.5, lambda _: np.ones(4)[::-1], lambda _: np.ones(4)))),
        "layout",
        says="at random",
        fails_at=0,
    ),
    Fault(
        "sparse",
        "bad_layout",
        lambda: loader_of(lambda _: {"a": torch.eye(3).to_sparse()}),
        "layout",
        [],
        "a",
        fails_at=0,
    ),
    Fault(
        "promoted",
        "mixed_dtypes",
        lambda: arrays(np.ones(3), np.ones(3, np.float32)),
        "dtype",
        BOTH,
        severity="warning",
        says="promoted",
    ),
    Fault(
        "wrapped in a worker",
        "mixed_dtypes",
        lambda: arrays(torch.tensor([300]), torch.tensor([7]).byte(), num_workers=1),
        "dtype",
        BOTH,
        severity="warning",
        says="300 becomes 44",
    ),
    Fault(
        "uint16", "mixed_dtypes", lambda: arrays(np.ones(3, np.uint16), np.ones(3, np.int16)), "dtype", BOTH, fails_at=1
    ),
    Fault(
        "bytes among floats",
        "mixed_dtypes",
        lambda: arrays((image(0) * 255).byte(), image),
        "dtype",
        BOTH,
        severity="warning",
        says="a typical sample holds",
    ),
    Fault("huge id", "mixed_dtypes", lambda: loader_of(record(y=2**63)), "dtype", BOTH, "y", fails_at=1),
    Fault(
        "requires grad",
        "attached_gradients",
        lambda: loader_of(lambda index: row(index).requires_grad_(), num_workers=1),
        "worker",
        fails_at=0,
    ),
    Fault(
        "one handle", "shared_file", file_handle_shared_by_workers.build, "worker", [], "0", "warning", "records.bin"
    ),
    Fault("a leak", "leaked_files", leaking, "load", [], None, "warning", "catalogue.py", None, False, {"limit": 40}),
    Fault("unsendable", "failing_workers", attached_tensors_stall_worker_queue.build, "worker", [], "x", fails_at=0),
    Fault(
        "unpicklable",
        "failing_workers",
        lambda_transform_under_spawn.build,
        "worker",
        says="dataset.transform",
        fails_at=0,
    ),
    Fault(
        "threads do not fork",
        "failing_workers",
        lambda: DataLoader(Pooled(), 4, num_workers=1),
        "worker",
        fails_at=0,
        options={"timeout": 1},
    ),
    Fault(
        "scratch array", "reused_buffer", reused_buffer_repeats_last_sample.build, "aliasing", [], "image", "warning"
    ),
    Fault(
        "view changed",
        "mutating_read",
        inplace_normalise_mutates_cache.build,
        "aliasing",
        [],
        "0",
        "warning",
        repairs=False,
    ),
    Fault(
        "changed, then copied",
        "mutating_read",
        lambda: DataLoader(Stored(in_place), 4),
        "aliasing",
        severity="warning",
        repairs=False,
    ),
    Fault(
        "popped",
        "mutating_read",
        lambda: DataLoader(Stored(lambda item: item.pop("x")), 4),
        "aliasing",
        says="KeyError",
        repairs=False,
    ),
    Fault("unsharded", "repeated_stream", stream_repeated_by_each_worker.build, "duplicates", severity="warning"),
    Fault(
        "unsharded and augmented",
        "repeated_stream",
        lambda: DataLoader(Streamed(lambda: ((torch.rand(4), f"f{n}") for n in range(20))), 4, num_workers=2),
        "duplicates",
        severity="warning",
    ),
    Fault(
        "own generator",
        "cloned_random_state",
        dataset_rng_cloned_into_workers.build,
        "duplicates",
        [],
        "crop",
        "warning",
    ),
    Fault(
        "own coin",
        "cloned_random_state",
        lambda: DataLoader(OwnDice(), 4, num_workers=1),
        "duplicates",
        severity="warning",
        says="in every epoch",
    ),
    Fault(
        "seed from the worker's number",
        "cloned_random_state",
        lambda: loader_of(lambda _: np.random.rand(3), num_workers=2, worker_init_fn=np.random.seed),
        "duplicates",
        severity="warning",
        says="the same in every epoch",
    ),
    Fault(
        "generator made at the first read",
        "cloned_random_state",
        lambda: DataLoader(LateGenerator(None), 4, num_workers=2),
        "duplicates",
        severity="warning",
        says="the same in every epoch",
    ),
    Fault(
        "None is filtered out",
        "dropped_samples",
        lambda: arrays(None, row, collate_fn=lambda rows: torch.stack([each for each in rows if each is not None])),
        "collate",
        BOTH,
        severity="note",
        says="returns None",
    ),
    Fault(
        "KeyError at the last indices",
        "unreadable_samples",
        lambda: loader_of(lambda index: {"cat": 0}["Dog" if index >= 38 else "cat"]),
        "load",
        [38, 39],
        fails_at=9,
    ),
    Fault(
        "class out of range at the last index",
        "unreadable_samples",
        lambda: loader_of(lambda index: np.eye(3)[3 if index == 39 else 0]),
        "load",
        [39],
        fails_at=9,
    ),
    Fault(
        "fixed worker seed",
        "cloned_random_state",
        lambda: loader_of(lambda _: np.random.rand(3), num_workers=2, worker_init_fn=lambda _: np.random.seed(0)),
        "duplicates",
        severity="warning",
    ),
    Fault(
        "NaN",
        "nonfinite_values",
        lambda: loader_of(record(x=torch.full((6,), torch.nan))),
        "values",
        BOTH,
        "x",
        "warning",
        "NaN",
    ),
    Fault(
        "infinity in a large array",
        "nonfinite_values",
        lambda: arrays(torch.zeros(50, 50).index_fill(0, torch.tensor([7]), 1).log(), lambda i: noise(i, 50, 50)),
        "values",
        BOTH,
        severity="warning",
        says="infinity",
    ),
    Fault(
        "NaN label",
        "nonfinite_values",
        lambda: arrays((row(0), float("nan")), (row(0), 0.5)),
        "values",
        BOTH,
        "1",
        "warning",
    ),
    Fault(
        "NaN everywhere",
        "nonfinite_values",
        lambda: loader_of(lambda _: torch.zeros(3) / 0),
        "values",
        severity="warning",
        repairs=False,
    ),
    Fault(
        "not divided",
        "off_scale",
        lambda: arrays(lambda index: image(index) * 255, image),
        "values",
        BOTH,
        severity="warning",
    ),
    Fault(
        "divided twice",
        "off_scale",
        lambda: arrays(lambda index: image(index) / 255, image),
        "values",
        BOTH,
        severity="warning",
    ),
    Fault(
        "mask of 255",
        "off_scale",
        lambda: arrays(
            lambda index: (noise(index, 8, 8) > 0.8).byte() * 255, lambda index: (noise(index, 8, 8) > 0.8).byte()
        ),
        "values",
        BOTH,
        severity="warning",
    ),
    Fault(
        "rescaled twice",
        "wrong_hu",
        lambda: arrays(lambda index: ct(index) - 1024, ct),
        "values",
        BOTH,
        severity="warning",
        says="twice",
    ),
    Fault(
        "never rescaled",
        "wrong_hu",
        lambda: loader_of(lambda index: ct(index) + 1024),
        "values",
        severity="warning",
        says="not in Hounsfield",
    ),
    Fault(
        "all cast to uint16",
        "wrong_hu",
        lambda: loader_of(lambda index: ct(index).astype(np.uint16)),
        "values",
        severity="warning",
        says="uint16",
    ),
    Fault(
        "zeros in place of a scan",
        "wrong_hu",
        lambda: arrays(lambda index: ct(index) * 0, ct),
        "values",
        BOTH,
        severity="warning",
        says="every value of the sample is 0",
    ),
    Fault(
        "missing return",
        "failing_collate",
        lambda: loader_of(row, collate_fn=lambda samples: None),
        "collate",
        severity="warning",
        says="returns None",
        repairs=False,
    ),
    Fault(
        "shuffled slices",
        "slice_order",
        lambda: loader_of(shuffled_slices, 8),
        "values",
        [5],
        severity="warning",
        says="far apart",
    ),
    Fault(
        "padded corners",
        "wrong_hu",
        lambda: loader_of(lambda index: np.pad(ct(index), 4, constant_values=-3024)),
        "values",
        severity="note",
        says="-3024",
    ),
    Fault("missing slice", "scan_geometry", lambda: scans(2), "geometry", [2], severity="warning", repairs=False),
    Fault(
        "other dtype",
        "unmet_expectation",
        lambda: loader_of(record()),
        "expectation",
        [],
        "y",
        "warning",
        "float32",
        options={"expect": {"y": torch.float32}},
    ),
    Fault(
        "list of one",
        "single_item_batch",
        lambda: DataLoader(TensorDataset(noise(0, 8, 3)), 4),
        "container",
        severity="note",
    ),
    Fault(
        "token list",
        "transposed_lists",
        lambda: loader_of(lambda index: {"ids": [index] * 12}),
        "transposed",
        [],
        "ids",
        "warning",
    ),
    Fault(
        "height and width",
        "transposed_lists",
        lambda: loader_of(lambda index: {"size": (index, 8)}),
        "transposed",
        [],
        "size",
        "note",
    ),
    Fault("one left", "last_batch_of_one", lambda: loader_of(row, 41), "last_batch", severity="note"),
]

HEALTHY = {
    "failing_sampler": lambda: loader_of(row, sampler=Counting(40, 40)),
    "empty_epoch": lambda: loader_of(row, 4, drop_last=True),
    "wrong_length": lambda: DataLoader(SizedStream(lambda: map(row, range(40))), 4),
    "narrow_sampler": lambda: loader_of(row, 1000, sampler=SubsetRandomSampler(range(8))),
    "missing_indices": lambda: DataLoader([row(0)] * 8, 4, sampler=range(-8, 0)),
    "leaked_files": lambda: loader_of(lambda index: open(__file__).readline()),  # noqa: SIM115
    "unreadable_samples": lambda: loader_of(odd_at({5}, segfault, row), sampler=SubsetRandomSampler(range(8, 40))),
    "hidden_errors": lambda: DataLoader(Cached(), 4),
    "failing_fetch": lambda: DataLoader(SortedOnly(row), 4),
    "deep_nesting": lambda: loader_of(lambda index: {"a": {"b": {"c": {"d": {"e": row(index)}}}}}),
    "failing_collate": healthy_padded_sequences.build,
    "dropped_samples": lambda: loader_of(lambda index: noise(index, 2 + index % 3), collate_fn=torch.cat),
    "odd_types": lambda: loader_of(record(y=np.int64(1), name=np.str_("a"))),
    "odd_keys": lambda: loader_of(record(z=1), collate_fn=stack_x),
    "empty_samples": lambda: loader_of(lambda index: noise(index, index % 9, 32, 32) > 0.5, collate_fn=list),
    "odd_shapes": lambda: DataLoader(
        Made(odd_at({0, 1}, short_row, row), 22), batch_sampler=[[0, 1], *BatchSampler(range(2, 22), 4, False)]
    ),
    "ragged_shapes": lambda: loader_of(lambda index: noise(index, 2 + index % 5), batch_size=1),
    "bad_layout": lambda: arrays(np.ones((4, 4)).T, np.ones((8, 4))[::2]),
    "mixed_dtypes": lambda: arrays(
        np.ones(3), np.ones(3, np.float32), collate_fn=lambda rows: torch.tensor(np.array(rows, np.float32))
    ),
    "attached_gradients": lambda: loader_of(lambda index: row(index).requires_grad_()),
    "shared_file": lambda: DataLoader(ReopenedInWorker(), 4, num_workers=2, worker_init_fn=ReopenedInWorker.reopen),
    "failing_workers": lambda: DataLoader(
        TensorDataset(noise(0, 8, 3), noise(1, 8)), 4, num_workers=1, multiprocessing_context="spawn"
    ),
    "reused_buffer": healthy_open_file_without_workers.build,
    "mutating_read": lambda: DataLoader(Stored(lambda item: item.update(out=item["x"] + torch.rand(6)) or item), 4),
    "repeated_stream": healthy_sharded_stream_two_workers.build,
    "cloned_random_state": lambda: DataLoader(OwnDice(), 4, num_workers=2, worker_init_fn=OwnDice.reseed),
    "nonfinite_values": lambda: loader_of(lambda _: torch.full((4, 4), -torch.inf).triu(1)),
    "off_scale": lambda: loader_of(lambda index: image(index) * 1.2**index),
    "wrong_hu": lambda: arrays(lambda index: np.full_like(ct(index), -1000), ct),
    "scan_geometry": scans,
    "unmet_expectation": lambda: loader_of(record()),
    "single_item_batch": lambda: DataLoader(noise(0, 8, 3), 4),
    "transposed_lists": lambda: loader_of(lambda index: (index, index + 1, 0.5)),
    "last_batch_of_one": lambda: loader_of(row, 42),
}

FAULTS.append(
    Fault(
        "a class too high",
        "unexpected_values",
        lambda: loader_of(lambda index: (row(index), 3 if index == 7 else index % 3)),
        "expectation",
        [7],
        "1",
        "warning",
        options={"expect": {1: range(3)}},
    )
)
HEALTHY["unexpected_values"] = lambda: loader_of(lambda index: {"y": index % 3})
# Each folder here may have a catalogue of its own.
CASES = {}
for path in sorted(Path(__file__).parent.glob("*/catalogue.py")):
    CASES |= importlib.import_module(f"tests.checks.{path.parent.name}.catalogue").CASES
for check, (faulty, culprits, name, unusual, healthy) in CASES.items():
    usual = {"kind": "labels", "severity": "warning"}
    FAULTS.append(Fault("labels", check, faulty, culprits=culprits, field=name, **usual | unusual))
    HEALTHY[check] = healthy


def folder():
    FOLDERS.append(tempfile.TemporaryDirectory())
    return Path(FOLDERS[-1].name)


def scans_with(change):
    return lambda: study(folder(), {5: change})


def tiles(order):
    place = folder()
    for index in range(24):
        np.save(place / f"tile_{index}.npy", photo(index).numpy())
        np.save(place / f"tile_{index}_mask.npy", blobs(index).numpy())
    return loader_of(lambda i: (np.load(place / f"tile_{i}.npy"), np.load(place / f"tile_{order(i)}_mask.npy")), 24)


def labelled(start, length=20, make=image, classes=3):
    return loader_of(lambda index: (make(start + index), index % classes), length)


FOLDERS = []
AGAINST = {"against": labelled(0, 40)}
BAND = np.where((np.arange(20) > 6) & (np.arange(20) < 12), 2, 1)
WARNS = {"severity": "warning"}
BY_HAND = {"severity": "warning", "repairs": False, "options": AGAINST}
FAULTS += [
    Fault("swapped", "mismatched_files", lambda: tiles(lambda i: {3: 4, 4: 3}.get(i, i)), "labels", [3, 4], **WARNS),
    Fault("shuffled", "mismatched_files", lambda: tiles(lambda i: i * 7 % 24), "labels", **WARNS, repairs=False),
    Fault("1024", "wrong_hu", scans_with(lambda f: {"scan": f["scan"] + 1024}), "values", [5], "image", **WARNS),
    Fault("band", "rescaled_slices", scans_with(lambda f: {"scan": f["scan"] * BAND}), "values", [5], **WARNS),
    Fault(
        "identity",
        "lost_spacing",
        scans_with(lambda _: {"affine": np.eye(4), "mask_affine": np.eye(4)}),
        "geometry",
        [5],
        "image",
        **WARNS,
    ),
    Fault("eye", "mask_affines", scans_with(lambda _: {"mask_affine": np.eye(4)}), "geometry", [5], "mask", **WARNS),
    Fault("flip", "misplaced_masks", scans_with(lambda f: {"mask": f["mask"][::-1]}), "labels", [5], "mask", **WARNS),
    Fault("7", "loaded_masks", scans_with(lambda f: {"mask": f["mask"] ** 3}), "labels", [5], "mask", **WARNS),
    Fault("labels", "copies", lambda: labelled(0, make=lambda i: image(i % 19)), "duplicates", [0, 19], "1", **WARNS),
    Fault("overlap", "leaks", lambda: labelled(38), "leak", [0, 1], **WARNS, options=AGAINST),
    Fault("dtype", "form_drift", lambda: labelled(50, make=lambda i: image(i).double()), "drift", [], "0", **BY_HAND),
    Fault("255", "scale_drift", lambda: labelled(50, make=lambda i: image(i) * 255), "drift", [], "0", **BY_HAND),
    Fault("new", "unseen_classes", lambda: labelled(50, 8, classes=4), "drift", [3, 7], "1", **BY_HAND),
    Fault(
        "NaN",
        "failing_step",
        lambda: loader_of(row),
        "step",
        [7],
        fails_at=1,
        options={"step": lambda x: 1 / (x - row(7)).abs().sum(1)},
    ),
]
OPTIONS = {
    "unmet_expectation": {"expect": {"x": ((None, 6), "float32")}},
    "unexpected_values": {"expect": {"y": range(3)}},
    "failing_step": {"step": torch.sum},
}
OPTIONS |= {check: case[3]["options"] for check, case in CASES.items() if "options" in case[3]}
HEALTHY |= {
    "mismatched_files": lambda: tiles(int),
    "copies": lambda: labelled(0),
    "failing_step": lambda: loader_of(row),
}
OF_STUDIES = "rescaled_slices", "lost_spacing", "mask_affines", "misplaced_masks", "loaded_masks"
OF_SPLITS = "leaks", "form_drift", "scale_drift", "unseen_classes"
HEALTHY |= dict.fromkeys(OF_STUDIES, scans_with(lambda _: {})) | dict.fromkeys(OF_SPLITS, lambda: labelled(50))
OPTIONS |= dict.fromkeys(OF_SPLITS, AGAINST)


def table(change=lambda x, _y: x, start=0):
    x, y = noise(start, 60, 5) + 10 * torch.arange(5), torch.arange(60) % 2
    return DataLoader(TensorDataset(change(x, y), y), 20)


def windows(starts):
    series = noise(0, 300)
    return DataLoader([(series[start : start + 24], series[start + 24]) for start in starts], 20)


CODED = torch.arange(300).view(60, 5) == 38
OF_TABLE, OF_WINDOWS = {"against": table(start=1)}, {"against": windows(range(0, 200, 2))}
ONLY_WARNS = {"severity": "warning", "repairs": False}
FAULTS += [
    Fault("-999", "missing_codes", lambda: table(lambda x, _: x.masked_fill(CODED, -999)), "values", [7], "0", **WARNS),
    Fault("y", "target_column", lambda: table(lambda x, y: torch.column_stack([x, y])), "leak", [], "0", **ONLY_WARNS),
    Fault("5", "idle_columns", lambda: table(lambda x, _: x.clamp(min=5)), "values", [], "0", "note"),
    Fault(
        "order", "column_drift", lambda: table(lambda x, _: x.flip(1)), "drift", [], "0", **ONLY_WARNS, options=OF_TABLE
    ),
    Fault(
        "late",
        "overlapping_windows",
        lambda: windows([151, *range(200, 259)]),
        "leak",
        [0],
        "0",
        **ONLY_WARNS,
        options=OF_WINDOWS,
    ),
]
HEALTHY |= dict.fromkeys(("missing_codes", "target_column", "idle_columns", "column_drift"), table)
HEALTHY["overlapping_windows"] = lambda: windows(range(200, 260))
OPTIONS |= {"column_drift": OF_TABLE, "overlapping_windows": OF_WINDOWS}
