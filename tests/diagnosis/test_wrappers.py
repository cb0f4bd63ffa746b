"""Loaders as public repositories write them: wrapped, repeating for ever, or without a DataLoader."""

import queue
import threading
from operator import itemgetter

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm

import nbhelpers as nbh
from nbhelpers.loaders.adapters import spec_of
from tests.loaders import Made, diagnose, fail, flat, needs_fork, noise, odd_at, plain_epoch, random_state

pytestmark = needs_fork
SIZE, BAD = 40, 7


def sample(index):
    return torch.cat([torch.tensor([float(index)]), noise(index, 2)])


def plain(odd=sample, kind=DataLoader, **settings):
    generator = torch.Generator().manual_seed(1)
    return kind(Made(odd_at({BAD}, odd, sample), SIZE), batch_size=4, shuffle=True, generator=generator, **settings)


def indices_in(batches):
    return [int(row[0]) for batch in batches for row in batch]


class Forever:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from iter(self.sampler)


class InfiniteDataLoader(DataLoader):
    """As in YOLO."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        object.__setattr__(self, "batch_sampler", Forever(self.batch_sampler))
        self.iterator = super().__iter__()

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        for _ in range(len(self)):
            yield next(self.iterator)


class Background(DataLoader):
    """As with prefetch_generator's BackgroundGenerator."""

    def __iter__(self):
        batches, ready = super().__iter__(), queue.Queue(2)

        def fill():
            try:
                for batch in batches:
                    ready.put(batch)
                ready.put(None)
            except Exception as error:
                ready.put(error)

        threading.Thread(target=fill, daemon=True).start()
        while (batch := ready.get()) is not None:
            if isinstance(batch, Exception):
                raise batch
            yield batch


class Prefetcher:
    """Reads one batch ahead, as a CUDA prefetcher does, and stores its length."""

    def __init__(self, loader):
        self.loader, self.sampler, self.steps, self.channels = loader, getattr(loader, "sampler", None), len(loader), 10

    def __len__(self):
        return self.steps

    def __iter__(self):
        held = None
        for batch in self.loader:
            if held is not None:
                yield held
            held = batch.double()
        if held is not None:
            yield held


class OwnIterator:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        self.batches = iter(self.loader)
        return self

    def __next__(self):
        return next(self.batches).double()


class CustomDatasetDataLoader:
    """As in CycleGAN: its length counts samples."""

    def __init__(self, loader):
        self.dataset, self.dataloader = loader.dataset, loader

    def __len__(self):
        return len(self.dataset)

    def __iter__(self):
        yield from self.dataloader


KINDS = {
    "infinite": lambda odd, **settings: plain(odd, InfiniteDataLoader, **settings),
    "background": lambda odd, **settings: plain(odd, Background, **settings),
    "prefetcher": lambda odd, **settings: Prefetcher(plain(odd, **settings)),
    "own iterator": lambda odd, **settings: OwnIterator(plain(odd, **settings)),
    "cyclegan": lambda odd, **settings: CustomDatasetDataLoader(plain(odd, **settings)),
    "nested": lambda odd, **settings: OwnIterator(Prefetcher(plain(odd, InfiniteDataLoader, **settings))),
}
each_kind = pytest.mark.parametrize(
    ("make", "workers"),
    [pytest.param(make, workers, id=f"{name}, {workers}") for name, make in KINDS.items() for workers in (0, 1)],
)
UNREADABLE = fail(OSError("truncated"))


@each_kind
def test_a_healthy_loader_is_quiet_and_watched_as_it_is(make, workers):
    expected = indices_in(make(sample, num_workers=workers))
    loader, before = make(sample, num_workers=workers), random_state()
    report = diagnose(loader)
    assert report.ok and len(report.batches) == SIZE // 4 and random_state() == before
    watched = nbh.watch(loader)
    pairs = [(watched.last_indices, indices_in([batch])) for batch in watched]
    assert [index for _, indices in pairs for index in indices] == expected
    assert all(named == real for named, real in pairs)


@each_kind
def test_a_bad_sample_is_named_and_left_out(make, workers):
    real = indices_in(make(sample, num_workers=workers)).index(BAD)
    loader = make(lambda index: sample(index)[:2], num_workers=workers)
    report = diagnose(loader)
    assert report.culprits == [BAD] and report.verdict.startswith(f"Batch {real // 4} will fail")
    error = plain_epoch(nbh.watch(loader))[1]
    assert (error.failure.batch, error.failure.index) == (real // 4, BAD)
    explained = nbh.why(error, progress=False)
    assert (explained.first_failure.batch, explained.first_failure.index) == (real // 4, BAD)
    fixed = explained.fix(quiet=True)
    if not isinstance(loader, Background):  # its traceback is from another thread
        assert type(fixed) is type(loader)
    for _ in range(2):
        assert sorted(indices_in(fixed)) == [index for index in range(SIZE) if index != BAD]


def test_a_repaired_wrapper_has_the_new_length_and_sampler():
    fixed = nbh.fixes.without(Prefetcher(plain()), range(8))
    assert (len(fixed), fixed.channels, fixed.sampler) == (8, 10, fixed.loader.sampler)
    assert next(iter(fixed)).dtype == torch.float64


def test_a_repaired_repeating_loader_can_be_watched():
    fixed = nbh.fixes.without(plain(UNREADABLE, InfiniteDataLoader), [3])
    assert plain_epoch(nbh.watch(fixed))[1].failure.index == BAD


@pytest.mark.parametrize("workers", [0, 1])
def test_why_counts_from_the_start_of_a_later_epoch(workers):
    reads = []

    def fails_in_third_epoch(index):
        reads.append(index)
        return sample(index) if len(reads) < 3 else UNREADABLE()

    loader = plain(fails_in_third_epoch, InfiniteDataLoader, num_workers=workers)
    (_, _), (_, _), (batches, error) = (plain_epoch(loader) for _ in range(3))
    assert nbh.why(error, progress=False).first_failure.batch == len(batches)


def test_a_repeating_loader_that_stopped_in_mid_epoch_says_so():
    loader = plain(lambda index: sample(index)[:2], InfiniteDataLoader)
    next(iter(loader))
    said = flat(diagnose(loader))
    assert "goes on at batch 1" in said and "cannot be predicted" in said


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_batch_is_served_as_the_loop_gets_it(make):
    loader, batch = make(sample), torch.ones(4, 3)
    assert torch.equal(spec_of(loader).serve(batch), batch.to(next(iter(loader)).dtype))


def test_why_looks_inside_a_progress_bar():
    error = plain_epoch(tqdm(Prefetcher(plain(UNREADABLE)), disable=True))[1]
    assert type(nbh.why(error, progress=False).fix(quiet=True)) is Prefetcher


def test_a_stream_that_regroups_a_loader_as_in_detectron2():
    class Grouped(IterableDataset):
        def __init__(self, dataset):
            self.dataset = dataset

        def __iter__(self):
            samples = iter(self.dataset)
            while group := [each for _, each in zip(range(4), samples, strict=False)]:
                yield group

    inner = DataLoader(Made(odd_at({BAD}, UNREADABLE, sample), SIZE), collate_fn=itemgetter(0), num_workers=1)
    report = diagnose(Grouped(inner))
    assert report.culprits == [BAD]
    assert len(indices_in(report.fix(quiet=True))) == SIZE - 1


def test_a_prefetcher_with_only_a_next_method():
    class Eager:
        def __init__(self, loader, keeps=True):
            self.original, self.loader = loader if keeps else None, iter(loader)

        def next(self):
            return next(self.loader, None)

    fixed = diagnose(Eager(plain(UNREADABLE))).fix(quiet=True)
    assert len(indices_in(iter(fixed.next, None))) == SIZE - 1
    with pytest.raises(TypeError, match="Pass the loader or dataset that it came from"):
        nbh.diagnose(Eager(plain(), keeps=False))


def test_a_wrapper_with_a_running_generator_is_diagnosed_but_not_repaired():
    class Cycled:
        def __init__(self, loader):
            self.loader, self.batches = loader, (batch for _ in range(100) for batch in loader)

        def __next__(self):
            return next(self.batches)

    report = diagnose(Cycled(plain(UNREADABLE)))
    assert report.culprits == [BAD]
    with pytest.raises(nbh.NoFix, match=r"running generator in \.batches"):
        report.fix()


def test_a_loader_without_a_dataloader_is_read_as_a_stream_of_batches():
    class Slices:
        def __init__(self, rows):
            self.rows = rows

        def __iter__(self):
            self.start = 0
            return self

        def __next__(self):
            if self.start >= len(self.rows):
                raise StopIteration
            self.start += 8
            return self.rows[self.start - 8 : self.start]

    rows = noise(0, 83, 3)
    assert diagnose(Slices(rows)).ok
    rows[20, 1] = torch.nan
    report = diagnose(Slices(rows))
    assert report.culprits == [2] and "each index counts batches" in flat(report)
    with pytest.raises(nbh.NoFix, match="no sampler"):
        report.fix()


class Paired:
    def __init__(self, *loaders):
        self.first, self.second = loaders

    def __iter__(self):
        return zip(self.first, self.second, strict=False)


def test_each_of_several_loaders_is_diagnosed():
    paired = Paired(plain(), plain(UNREADABLE))
    report = diagnose(paired)
    assert report.verdict.startswith("Paired.second: ") and report.culprits == [BAD]
    assert "Paired.first: No fault found in 40 samples" in flat(report)
    assert len(indices_in(second for _, second in report.fix(quiet=True))) == SIZE - 1
    assert plain_epoch(nbh.watch(paired))[1].failure.index == BAD
    with pytest.raises(nbh.NoFix, match=r"Paired\.second has a fault too"):
        diagnose(Paired(plain(UNREADABLE), plain(UNREADABLE))).fix()


class Data:
    def __init__(self):
        self.loader_train, self.loader_test = plain(), [plain()]


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ([plain(), plain()], "x[0] and x[1]"),
        ({"train": plain(), "val": Prefetcher(plain())}, "x['train'] and x['val']"),
        (Data(), "x.loader_train and x.loader_test[0]"),
    ],
    ids=["list", "dict", "object"],
)
def test_a_collection_of_loaders_is_refused_with_their_names(target, names):
    with pytest.raises(TypeError, match="Pass them one at a time") as raised:
        nbh.diagnose(target)
    assert names in str(raised.value)
