"""The measures that every scan takes: the range of each array, and the typical size of its values."""

import functools
from collections.abc import Sequence

import numpy as np

from nbhelpers.measure.base import Measure
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Field, Value

MIN_FOR_LEVEL = 32
_MAX_SWEPT = 2**32
_CACHED_BYTES = 2**19
# Multiples of the golden ratio spread evenly and line up with no axis.
_PLACES = np.sort(np.arange(128) * 0.6180339887 % 1)


class Range(Measure):
    """The lowest and the highest value. Both are NaN where any value is."""

    name = "range"
    columns = np.dtype([("low", "f8"), ("high", "f8")])
    blank = (np.inf, -np.inf)

    def of(self, array: np.ndarray) -> tuple[float, float]:
        if array.size > _MAX_SWEPT:
            array = array.flat[_places(array.size)]
        if array.nbytes <= _CACHED_BYTES or not array.flags.forc:
            return float(array.min()), float(array.max())
        # Piece by piece, so that the maximum finds in the processor's cache what the minimum has just read.
        flat, step = array.ravel("K"), _CACHED_BYTES // array.itemsize
        pieces = (flat[start : start + step] for start in range(0, flat.size, step))
        ends = np.array([(piece.min(), piece.max()) for piece in pieces])
        return float(ends.min()), float(ends.max())

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        flat = stacked.reshape(len(stacked), -1)
        # numpy reduces a short last axis slowly.
        columns = np.ascontiguousarray(flat.T) if flat.shape[1] < 64 else flat.T
        return np.rec.fromarrays([columns.min(axis=0), columns.max(axis=0)], self.columns)


class Level(Measure):
    """The median absolute value of those that are not zero, from 128 of them. A stack of tiny arrays gets 0."""

    name = "level"
    columns = np.dtype([("level", "f4")])

    def of(self, array: np.ndarray) -> tuple[float]:
        return self.of_each([array])[0].item()

    def of_each(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return _levels(np.concatenate([spread_over(array[None]) for array in arrays])).view(self.columns)

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        result = np.zeros(len(stacked), self.columns)
        if stacked[0].size >= MIN_FOR_LEVEL:
            result["level"] = _levels(spread_over(stacked))
        return result


RANGE, LEVEL = Range(), Level()


def values_of(sample: object, measures: Sequence[Measure] = ()) -> dict[Field, Value]:
    """The form, range and level of each field of one sample, and the results of the measures that apply."""
    values = {}
    for part, value in walk(sample):
        numbers = numbers_of(value, part.form)
        if numbers is None or not numbers.size:
            values[part.field] = Value(part.form, *RANGE.blank, 0.0)
            continue
        ends = RANGE.of(numbers)
        chosen = [each for each in measures if each.applies_to(part.field, part.form) and each.applies_within(*ends)]
        results = {each.name: np.array(each.of(numbers), each.columns) for each in chosen}
        values[part.field] = Value(part.form, *ends, *LEVEL.of(numbers), results)
    return values


def spread_over(stacked: np.ndarray) -> np.ndarray:
    """For each array of a stack, up to 128 values from all over it."""
    size = stacked.size // len(stacked)
    if size <= len(_PLACES):
        return stacked.reshape(len(stacked), size)
    if len(stacked) == 1:  # reshaping would copy a large array that is cropped or transposed
        return stacked.flat[_places(size)][None]
    return stacked.reshape(len(stacked), size)[:, _places(size)]


@functools.lru_cache(256)
def _places(size: int) -> np.ndarray:
    return (_PLACES * size).astype(np.intp)


def _levels(rows: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        sizes = np.sort(np.abs(rows.astype(np.float32)), axis=1)
    count = sizes.shape[1]
    middle = np.minimum(((sizes == 0).sum(axis=1) + count) // 2, count - 1)
    return sizes[np.arange(len(sizes)), middle]
