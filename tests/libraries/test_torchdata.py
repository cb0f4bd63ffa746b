import itertools

import pytest
import torch

from tests.libraries.checking import (
    assert_blames,
    assert_healthy,
    assert_stops_at,
    diagnosed,
    rows_after_fix,
    seeded,
    with_and_without_workers,
)

StatefulDataLoader = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader


def fresh(workers, odd=None):
    samples = [(torch.ones(5 if index == odd else 3), index) for index in range(24)]
    return StatefulDataLoader(samples, batch_size=4, shuffle=True, num_workers=workers)


def resumed(workers, odd=None, done=2):
    earlier = fresh(workers)
    list(itertools.islice(earlier, done))
    loader = fresh(workers, odd)
    loader.load_state_dict(earlier.state_dict())
    return loader


def checkpointed_before_its_first_batch(workers, odd=None):
    loader = fresh(workers, odd)
    loader.state_dict()
    return loader


def indices_of(loader):
    return [index for _, indices in loader for index in indices.tolist()]


STATES = pytest.mark.parametrize("make", [fresh, resumed, checkpointed_before_its_first_batch])


@with_and_without_workers
@STATES
def test_healthy(make, workers):
    report = assert_healthy(lambda: make(workers))
    assert not report.findings
    assert (len(report.batches), len(report.samples)) == (4 if make is resumed else 6, 24)


@with_and_without_workers
@STATES
def test_an_odd_sample(make, workers):
    odd = indices_of(seeded(lambda: make(workers)))[9]
    report = assert_stops_at(lambda: make(workers, odd), odd)
    assert (report.first_failure.batch, report.first_failure.position) == (2, 1)


@with_and_without_workers
def test_a_sample_from_before_the_checkpoint_fails_only_in_a_later_epoch(workers):
    odd = indices_of(seeded(lambda: fresh(workers)))[0]
    report = diagnosed(seeded(lambda: resumed(workers, odd)))
    assert_blames(report, odd)
    assert report.first_failure is None
    assert report.findings[0].severity == "error"


@with_and_without_workers
def test_the_repaired_loader_can_be_checkpointed(workers):
    report = diagnosed(fresh(workers, 7))
    assert rows_after_fix(report, lambda batch: batch[1]) == 23
    fixed = report.fix(quiet=True)
    batches = iter(fixed)
    next(batches)
    state = fixed.state_dict()
    rest = indices_of(batches)
    again = diagnosed(fresh(workers, 7)).fix(quiet=True)
    again.load_state_dict(state)
    assert indices_of(again) == rest


@with_and_without_workers
def test_the_repaired_loader_goes_on_from_the_checkpoint(workers):
    rest = indices_of(seeded(lambda: resumed(workers)))
    fixed = diagnosed(seeded(lambda: resumed(workers, rest[9]))).fix(quiet=True)
    assert indices_of(fixed) == rest[:9] + rest[10:]


def test_a_resumed_order_is_planned_without_a_fork_too(monkeypatch):
    monkeypatch.setenv("NBHELPERS_START_METHOD", "spawn")
    odd = indices_of(seeded(lambda: resumed(0)))[9]
    loader = seeded(lambda: resumed(0, odd))
    assert diagnosed(loader, workers=0).first_failure.batch == 2
    assert diagnosed(loader, workers=0).first_failure.batch == 2
