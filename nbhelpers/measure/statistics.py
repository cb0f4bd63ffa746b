"""The measures that every scan takes: the range of each array, and the typical size of its values."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy import rec

from nbhelpers.measure.arrays import Arrays, Ragged, places
from nbhelpers.measure.base import Measure
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Field, Value

MIN_FOR_LEVEL = 32
_MAX_SWEPT = 2**32
_CACHED_BYTES = 2**19
_TORCH_DTYPES = frozenset(map(np.dtype, ("u1", "i1", "i2", "i4", "i8", "f4", "f8")))


class Range(Measure):
    """The lowest and the highest value. Both are NaN where any value is."""

    name = "range"
    columns = np.dtype([("low", "f8"), ("high", "f8")])
    blank = (np.inf, -np.inf)

    def of(self, array: np.ndarray) -> tuple[float, float]:
        if array.size > _MAX_SWEPT:
            array = array.flat[places(array.size)]
        if array.nbytes <= _CACHED_BYTES or not (array := _in_memory_order(array)).flags.c_contiguous:
            return float(array.min()), float(array.max())
        flat, step = array.reshape(-1), _CACHED_BYTES // array.itemsize
        if flat.dtype in _TORCH_DTYPES and flat.flags.behaved:  # torch warns about read-only memory
            low, high = torch.aminmax(torch.from_numpy(flat))
            return float(low), float(high)
        # Piece by piece, so that the maximum finds in the processor's cache what the minimum has just read.
        pieces = (flat[start : start + step] for start in range(0, flat.size, step))
        ends = np.array([(piece.min(), piece.max()) for piece in pieces])
        return float(ends.min()), float(ends.max())

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        flat = stacked.reshape(len(stacked), -1)
        # numpy reduces a short last axis slowly.
        columns = np.ascontiguousarray(flat.T) if flat.shape[1] < 64 else flat.T
        return rec.fromarrays([columns.min(axis=0), columns.max(axis=0)], self.columns)

    def of_all(self, arrays: Arrays) -> np.ndarray:
        if not isinstance(arrays, Ragged):
            return super().of_all(arrays)
        ends = [extreme.reduceat(arrays.flat, arrays.starts) for extreme in (np.minimum, np.maximum)]
        return rec.fromarrays(ends, self.columns)


def _in_memory_order(array: np.ndarray) -> np.ndarray:
    """Undoes a `permute`."""
    return array.transpose(sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True))


class Level(Measure):
    """The median absolute value of those that are not zero, from 128 of them. A stack of tiny arrays gets 0."""

    name = "level"
    columns = np.dtype([("level", "f4")])

    def of(self, array: np.ndarray) -> tuple[float]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        if arrays.stack is not None and arrays.size < MIN_FOR_LEVEL:
            return np.zeros(len(arrays), self.columns)
        with np.errstate(over="ignore"):
            sizes = np.sort(np.abs(arrays.spread.astype(np.float32)), axis=1)
        count = sizes.shape[1]
        middle = np.minimum(((sizes == 0).sum(axis=1) + count) // 2, count - 1)
        levels = sizes[np.arange(len(sizes)), middle]
        return (levels * (arrays.lengths >= MIN_FOR_LEVEL) if isinstance(arrays, Ragged) else levels).view(self.columns)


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
