"""Measures of every sort fit the table, and one that raises loses only its own results."""

import numpy as np
import pytest
import torch
import xxhash

from nbhelpers.measure.base import Measure
from nbhelpers.measure.measurer import Measurer
from nbhelpers.measure.moments import CHANNELS, MOMENTS
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import State
from nbhelpers.scan.columns import Column

SIZES = pytest.mark.parametrize("size", [6, 18_000], ids=["stacked", "large"])


class TopValues(Measure):
    name = "top"
    columns = np.dtype([("values", "i8", (2,)), ("counts", "i8", (2,))])

    def applies_to(self, field, form):
        return "int" in form.dtype

    def of(self, array):
        values, counts = np.unique(array, return_counts=True)
        top = np.resize(np.argsort(-counts), 2)
        return values[top], counts[top]


class Fingerprint(Measure):
    name = "fingerprint"
    columns = np.dtype([("hash", "u8")])

    def applies_to(self, field, form):
        return True

    def of(self, array):
        return (xxhash.xxh3_64_intdigest(array.tobytes()),)


class Inverse(Measure):
    name = "inverse"
    columns = np.dtype([("value", "f8")])

    def of(self, array):
        return (1 / float(array.max()),)


def columns_of(samples, *measures):
    measurer, columns = Measurer(MeasurePlan(measures)), {}
    for start in range(0, len(samples), 2):
        batch = samples[start : start + 2]
        measurer.add(list(range(start, start + len(batch))), batch)
    for block in measurer.take():
        columns.setdefault(block.field, Column(block.parent, len(samples))).absorb(block)
    return columns, measurer.gaps


@SIZES
def test_a_column_holds_several_numbers_and_integers_stay_exact(size):
    large = 2**60 + 1
    mask = torch.tensor([large, large, 5] * (size // 3))
    columns, _ = columns_of([{"mask": mask, "label": large, "x": mask.float()}] * 3, top := TopValues())
    assert columns["mask"].results(top)["values"].tolist() == [[large, 5]] * 3
    assert columns["mask"].results(top)["counts"].tolist() == [[size * 2 // 3, size // 3]] * 3
    assert columns["label"].results(top)["values"][:, 0].tolist() == [large] * 3
    assert columns["x"].results(top) is None


def test_a_measure_can_ask_for_texts_and_gets_them_whole():
    texts = ["a" * 100 + "1", "a" * 100 + "2", "a" * 100 + "1"]
    columns, _ = columns_of(texts, fingerprint := Fingerprint())
    assert columns[None].results(fingerprint)["hash"].tolist() == [xxhash.xxh3_64_intdigest(t.encode()) for t in texts]
    assert columns[None].results(RANGE) is None


@SIZES
def test_a_measure_skips_arrays_by_their_range(size):
    class OfLarge(Inverse):
        def applies_within(self, low, high):
            return high >= 2

    columns, _ = columns_of([np.full(size, value) for value in (0, 2, 1, 4)], measure := OfLarge())
    assert columns[None].results(measure).tolist() == [(0, 0), (0.5, State.FINE), (0, 0), (0.25, State.FINE)]


@SIZES
def test_a_measure_that_raises_loses_only_that_result(size):
    samples = [{"x": np.full(size, value), "y": np.ones(size)} for value in (2, 0, 4)]
    columns, _ = columns_of(samples, inverse := Inverse(), top := TopValues())
    assert columns["x"].results(inverse).tolist() == [(0.5, State.FINE), (0, State.FAILED), (0.25, State.FINE)]
    assert columns["x"].faults["inverse"].type == "ZeroDivisionError"
    assert all(columns["x"].measured(other).all() for other in (RANGE, LEVEL, top))
    assert columns["y"].measured(inverse).all()


@SIZES
@pytest.mark.parametrize(
    "bug",
    [
        {"applies_to": lambda self, field, form: form.shape[5]},
        {"applies_within": lambda self, low, high: {}["low"]},
        {"selects": lambda self, arrays: arrays.items[9]},
        {"of": lambda self, array: (1, 2, 3)},
        {"of": lambda self, array: ("many",)},
    ],
    ids=["applies_to", "applies_within", "selects", "too many numbers", "no number"],
)
def test_any_bug_in_a_measure_is_recorded(bug, size):
    columns, _ = columns_of(
        [np.ones(size)] * 3, measure := type("Buggy", (TopValues,), {"applies_to": Measure.applies_to} | bug)()
    )
    assert columns[None].results(measure)["state"].tolist() == [State.FAILED] * 3
    assert columns[None].measured(RANGE).all()


@pytest.mark.parametrize("group", [1, 2**25], ids=["alone", "together"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 64, 64), 0), ((64, 64, 3), 2), ((4, 18, 18), 0), ((6, 3, 20, 20), 1)])
def test_large_arrays_keep_their_own_results(monkeypatch, group, shape, axis):
    monkeypatch.setattr("nbhelpers.measure.block.MAX_GROUP", group)
    means = 10.0 * np.arange(1, 6)[:, None] + np.arange(shape[axis])
    others = [other for other in range(len(shape)) if other != axis]
    images = [np.broadcast_to(np.expand_dims(each, others), shape).copy() for each in means]
    samples = [{"image": image, "depth": np.full((50, 50), -1.0 - place)} for place, image in enumerate(images)]
    columns, _ = columns_of(samples, CHANNELS, MOMENTS)
    assert columns["image"].results(CHANNELS)["mean"][:, : shape[axis]].tolist() == means.tolist()
    assert columns["image"].results(RANGE)["high"].tolist() == means[:, -1].tolist()
    assert columns["depth"].results(MOMENTS)["mean"].tolist() == [-1, -2, -3, -4, -5]
    assert columns["depth"].results(LEVEL)["level"].tolist() == [1, 2, 3, 4, 5]


def test_a_field_that_cannot_be_opened_costs_no_other_field():
    class Lazy(dict):
        def __getitem__(self, key):
            raise OSError("the server is gone")

    columns, gaps = columns_of([{"meta": Lazy(site=1), "x": torch.ones(3)}] * 2)
    assert columns["x"].measured(RANGE).all()
    assert gaps == {"In some batches, field 'meta' could not be measured (OSError)."}
