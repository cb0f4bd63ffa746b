"""What every library's loaders are held to. `make` builds the same loader each time that it is called."""

import random

import numpy as np
import pytest
import torch

import nbhelpers as nbh
from nbhelpers.measure.hashes import digests_of
from nbhelpers.process.randomness import RandomState

with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


def seeded(make):
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    return make()


def epoch_of(loader):
    return [digests_of(batch) for batch in loader]


def diagnosed(loader, **options):
    before = RandomState.capture()
    report = nbh.diagnose(loader, progress=False, **options)
    assert RandomState.capture() == before
    return report


def assert_healthy(make):
    """No alarm, and the next epoch is the one that the loader would have had without us."""
    untouched = epoch_of(seeded(make))
    loader = seeded(make)
    report = diagnosed(loader)
    assert report.ok, report
    assert untouched and all(untouched)
    assert epoch_of(loader) == untouched
    return report


def real_failure(loader):
    """How many batches the plain loop gets, and its exception."""
    batches, delivered = iter(loader), 0
    try:
        for batch in batches:
            digests_of(batch)  # MXNet raises only when a batch is read
            delivered += 1
    except Exception as error:
        # The traceback would keep the workers alive, and a later fork would inherit them.
        return delivered, error.with_traceback(None)
    pytest.fail("The loop did not fail.")


def assert_stops_at(make, index, *, file=None, field=None):
    """One finding names the sample, and the real loop stops where and how the report says."""
    loader = seeded(make)
    report = diagnosed(loader)
    assert_blames(report, index, file=file, field=field)
    delivered, error = real_failure(loader)
    failure = report.first_failure
    assert (failure.batch, failure.index) == (delivered, index), report
    assert failure.error.startswith(type(error).__name__), report
    return report


def assert_blames(report, index, *, file=None, field=None):
    serious = [finding for finding in report.findings if finding.severity != "note"]
    assert [finding.indices for finding in serious] == [[index]], report
    assert field is None or serious[0].field == field, report
    assert file is None or str(file) in str(report.origin(index)), report


def rows_after_fix(report, rows_of):
    """How many rows an epoch of the repaired loader has."""
    return sum(len(rows_of(batch)) for batch in report.fix(quiet=True))


def assert_traced(make, index, *, file=None, watch=True):
    """`diagnose`, `watch` and `why` name the sample and the real batch. Returns the loader that `why` repairs."""
    loader = seeded(make)
    report = diagnosed(loader)
    assert_blames(report, index, file=file)
    delivered = []
    with pytest.raises(Exception) as raised:
        delivered.extend(nbh.watch(loader) if watch else loader)
    explained = nbh.why(raised.value, progress=False)
    failures = [report.first_failure, explained.first_failure, *([raised.value.failure] if watch else [])]
    assert {(failure.batch, failure.index) for failure in failures} == {(len(delivered), index)}
    return explained.fix(quiet=True)
