import copy
import pickle
import random
import traceback

import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate, get_worker_info

import nbhelpers as nbh
from tests.checks.catalogue import pad_to_20
from tests.loaders import (
    Made,
    Streamed,
    fail,
    loader_of,
    needs_fork,
    noise,
    odd_at,
    plain_epoch,
    random_state,
    segfault,
)

pytestmark = needs_fork
WORKERS = pytest.mark.parametrize("workers", [0, 2])


def record(index):
    return {"id": f"case{index}", "x": torch.ones(3)}


@pytest.mark.parametrize("settings", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_the_same_batches_in_the_same_order(settings):
    def two_epochs(wrap):
        torch.manual_seed(0)
        dataset = Made(lambda index: torch.rand(2) + index + getattr(dataset, "shift", 0))
        start = lambda worker: setattr(get_worker_info().dataset, "shift", 100)  # noqa: E731
        loader = wrap(DataLoader(dataset, 4, shuffle=True, worker_init_fn=start, **settings))
        return [batch.tolist() for _ in range(2) for batch in loader], random_state()[0]

    assert two_epochs(nbh.watch) == two_epochs(lambda loader: loader)


def test_it_stands_in_for_the_loader_and_leaves_it_alone():
    loader = loader_of(record, num_workers=1)
    before, watched = dict(vars(loader)), nbh.watch(loader)
    assert len(list(watched)) == len(watched) == 10
    assert watched.dataset is loader.dataset
    assert vars(loader) == before
    with pytest.raises(TypeError, match="takes a DataLoader"):
        nbh.watch(loader.dataset)


def test_it_is_a_loader_of_the_same_class_and_can_be_copied():
    class Doubling(DataLoader):
        def __iter__(self):
            return (2 * batch for batch in super().__iter__())

    watched = nbh.watch(Doubling(range(4), 2))
    assert isinstance(watched, Doubling) and nbh.watch(watched) is watched
    assert watched.collate_fn == default_collate
    assert [batch.tolist() for batch in watched] == [[0, 2], [4, 6]]
    assert type(nbh.fixes.without(watched, [0])) is Doubling
    watched = nbh.watch(DataLoader([torch.ones(3)] * 3 + [torch.ones(2)], 4))
    for clone in (copy.copy(watched), copy.deepcopy(watched), pickle.loads(pickle.dumps(watched))):
        assert vars(clone) is not vars(watched)
        assert plain_epoch(clone)[1].failure.index == 3


def test_watching_anew_in_each_epoch_keeps_persistent_workers():
    def epochs(wrap):
        torch.manual_seed(0)
        loader = loader_of(lambda _: torch.rand(2), shuffle=True, num_workers=1, persistent_workers=True)
        return [batch.tolist() for _ in range(3) for batch in wrap(loader)]

    assert epochs(nbh.watch) == epochs(lambda loader: loader)


def test_the_loader_itself_is_not_watched():
    loader = loader_of(odd_at({5}, fail(OSError()), 1.0))
    watched = nbh.watch(loader)
    assert not hasattr(plain_epoch(loader)[1], "failure")
    assert plain_epoch(watched)[1].failure.index == 5


@WORKERS
def test_a_plain_loader_made_from_its_settings_is_watched(workers):
    watched = nbh.watch(loader_of(odd_at({5}, fail(OSError()), 1.0)))
    rebuilt = DataLoader(watched.dataset, 2, collate_fn=watched.collate_fn, num_workers=workers)
    _, error = plain_epoch(rebuilt)
    assert (error.failure.batch, error.failure.index) == (2, 5)
    assert nbh.why(error, progress=False).first_failure.index == 5


def test_a_loader_that_starts_its_iterator_in_the_constructor():
    class Endless(DataLoader):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.iterator = super().__iter__()

        def __iter__(self):
            yield from self.iterator

    assert plain_epoch(nbh.watch(Endless(Made(odd_at({5}, fail(OSError()), 1.0)), 4)))[1].failure.index == 5


@WORKERS
def test_a_dataset_that_reads_a_whole_batch_at_once(workers):
    class Bulk(Made):
        def __getitems__(self, indices):
            return [self[index] for index in indices]

    _, error = plain_epoch(nbh.watch(DataLoader(Bulk(odd_at({6}, fail(OSError()), 1.0)), 4, num_workers=workers)))
    assert (error.failure.position, error.failure.index) == (2, 6)


class ReadsAhead(DataLoader):
    def __iter__(self):
        batches = super().__iter__()
        held = next(batches)
        for upcoming in batches:
            yield held.clone()
            held = upcoming
        yield held.clone()


class DropsSome(DataLoader):
    def __iter__(self):
        return (batch for number, batch in enumerate(super().__iter__()) if number % 3 != 1)


@pytest.mark.parametrize("kind", [DataLoader, ReadsAhead, DropsSome])
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_last_indices_are_those_of_the_batch_in_hand(kind, options):
    watched = nbh.watch(kind(range(22), 4, shuffle=True, **options))
    assert watched.last_indices is None
    next(iter(watched))
    pairs = [(watched.last_indices, batch.tolist()) for _ in range(2) for batch in watched]
    assert len(pairs) >= 8 and all(indices == values for indices, values in pairs)


def test_spawned_workers():
    dataset = [torch.ones(3)] * 5 + [torch.ones(2)] + [torch.ones(3)] * 2
    _, error = plain_epoch(nbh.watch(DataLoader(dataset, 4, num_workers=1, multiprocessing_context="spawn")))
    assert error.failure.index == 5


@WORKERS
@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(
    ("odd", "raises", "field"),
    [
        (lambda index: record(index) | {"x": torch.ones(2)}, RuntimeError, "x"),
        (fail(OSError("gone")), OSError, None),
        (fail(KeyError("label")), KeyError, None),
    ],
)
def test_the_original_exception_names_index_origin_and_field(workers, size, odd, raises, field):
    nested = Subset(Subset(Made(odd_at({19}, odd, record)), range(2, 40)), range(1, 30))
    batches, error = plain_epoch(nbh.watch(DataLoader(nested, size, num_workers=workers)))
    assert type(error) is raises
    assert (error.failure.batch, error.failure.position, error.failure.index, error.failure.field) == (
        len(batches),
        0,
        16,
        field,
    )
    shown = "".join(traceback.format_exception(error))
    assert "index 16" in shown and "Subset[16] -> Subset[17] -> Made[19]" in shown
    assert ("case19" in shown) == (field is not None)
    assert "nbh.watch: {" not in shown


@WORKERS
def test_a_fault_that_would_never_recur(workers, tmp_path):
    def read(index):
        if index > 20 and random.SystemRandom().random() < 0.2 and not (tmp_path / "hit").exists() and index // 4 % 2:
            (tmp_path / "hit").write_text(str(index))
            return torch.ones(2)
        return torch.ones(3)

    _, error = plain_epoch(nbh.watch(loader_of(read, 1000, num_workers=workers)))
    assert error.failure.index == int((tmp_path / "hit").read_text())


@WORKERS
def test_a_collate_function_that_sorts_its_list(workers):
    make = odd_at({10}, noise(0, 25), lambda index: noise(index, 3 + index % 9))
    _, error = plain_epoch(nbh.watch(loader_of(make, collate_fn=pad_to_20, num_workers=workers)))
    assert (error.failure.index, error.failure.position) == (10, 2)


@pytest.mark.parametrize("odd", [torch.ones(2), fail(OSError())])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream(odd, workers):
    stream = Streamed(lambda: map(odd_at({10}, odd, torch.ones(3)), range(40)))
    _, error = plain_epoch(nbh.watch(DataLoader(stream, 4, num_workers=workers)))
    assert error.failure.index == 10


def test_a_worker_that_crashes():
    _, error = plain_epoch(nbh.watch(loader_of(odd_at({2}, segfault, torch.ones(3)), num_workers=1)))
    assert "DataLoader worker" in str(error)
    assert error.failure.index == 2


@WORKERS
def test_an_epoch_that_ends_early_warns(workers):
    with pytest.warns(UserWarning, match="ended early.*index 9"):
        batches = list(nbh.watch(loader_of(odd_at({9}, fail(StopIteration()), 1.0), num_workers=workers)))
    assert len(batches) == 2


def test_a_watched_loader_can_be_diagnosed():
    watched = nbh.watch(DataLoader(TensorDataset(torch.ones(9, 2), torch.ones(9)), 4))
    assert [finding.kind for finding in nbh.diagnose(watched, progress=False).findings] == ["last_batch"]
