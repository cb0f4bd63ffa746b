import numpy as np
import pytest
import torch

from nbhelpers.checks import CHECKS
from nbhelpers.checks.running import measures_of
from nbhelpers.measure import measurer
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.scan.columns import Column

LENGTHS = [8, 11, 12, 31, 32, 128, 129, 400]


def columns_of(samples):
    measuring, columns = measurer.Measurer(MeasurePlan(measures_of(CHECKS))), {}
    measuring.add(list(range(len(samples))), samples)
    for block in measuring.take():
        columns.setdefault(block.field, Column(None, len(samples))).absorb(block)
    return columns


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asarray, torch.from_numpy])
def test_rows_of_several_lengths_give_what_each_gives_alone(convert, monkeypatch):
    random = np.random.default_rng(0)
    rows = [{"input_ids": random.integers(0, 9000, n), "labels": random.integers(-1, 5, n)} for n in LENGTHS]
    samples = [{key: convert(value) for key, value in row.items()} for row in rows]
    together = columns_of(samples)
    monkeypatch.setattr(measurer, "ragged_rows", lambda values: None)
    for field, alone in columns_of(samples).items():
        assert [*map(together[field].form, range(len(rows)))] == [*map(alone.form, range(len(rows)))]
        assert together[field].by_measure.keys() == alone.by_measure.keys()
        for name, results in alone.by_measure.items():
            for column in results.dtype.names:
                np.testing.assert_allclose(together[field].by_measure[name][column], results[column], rtol=1e-6)


@pytest.mark.parametrize("odd", [0.5, None, 2**63, "a"])
def test_a_list_with_anything_but_integers_is_no_such_row(odd):
    assert measurer.ragged_rows([[1] * 9, [1] * 9 + [odd]]) is None
