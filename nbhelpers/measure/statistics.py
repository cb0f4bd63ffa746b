"""The few numbers that are kept of each array: its range, its typical size, and whether it is in HU."""

import numpy as np

from nbhelpers.ct import hu
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Field, Value

STATISTICS = np.dtype([("low", "f8"), ("high", "f8"), ("level", "f4"), ("hu", "u1")])
NO_NUMBERS = np.array((np.inf, -np.inf, 0, 0), STATISTICS)
# Flags beside the `hu.Verdict`.
HU_VERDICT, HU_WEAK, HU_SHUFFLED = 63, 64, 128
MIN_FOR_LEVEL = 32
_MAX_SWEPT = 2**32
_CACHED_BYTES = 2**19
# Multiples of the golden ratio spread evenly and line up with no axis.
_PLACES = np.sort(np.arange(128) * 0.6180339887 % 1)


def of_many(stacked: np.ndarray) -> np.ndarray:
    """For small arrays of one shape, along the first axis."""
    result = np.zeros(len(stacked), STATISTICS)
    flat = stacked.reshape(len(stacked), -1)
    # numpy reduces a short last axis slowly.
    columns = np.ascontiguousarray(flat.T) if flat.shape[1] < 64 else flat.T
    result["low"], result["high"] = columns.min(axis=0), columns.max(axis=0)
    if flat.shape[1] >= MIN_FOR_LEVEL:
        result["level"] = _levels(flat if flat.shape[1] <= len(_PLACES) else flat[:, _places(flat.shape[1])])
    if stacked.ndim > 2:
        for place in np.flatnonzero(result["high"] - result["low"] >= 600):
            result["hu"][place] = _hu_code(stacked[place])
    return result


def of_one(array: np.ndarray) -> np.ndarray:
    if not array.size:
        return NO_NUMBERS.reshape(1)
    sampled = array.flat[_places(array.size)]
    low, high = _range(array if array.size <= _MAX_SWEPT else sampled)
    code = _hu_code(array) if high - low >= 600 else 0
    return np.array([(low, high, _levels(np.asarray(sampled)[None])[0], code)], STATISTICS)


def values_of(sample: object) -> dict[Field, Value]:
    values = {}
    for part, value in walk(sample):
        numbers = None if part.form.family == "number" and part.form.flaw else numbers_of(value, part.form)
        low, high, level, _ = (NO_NUMBERS if numbers is None else of_one(numbers)[0]).tolist()
        values[part.field] = Value(part.form, low, high, level)
    return values


def _range(array: np.ndarray) -> tuple[float, float]:
    """Piece by piece, so that the maximum finds in the processor's cache what the minimum has just read."""
    if array.nbytes <= _CACHED_BYTES or not array.flags.forc:
        return float(array.min()), float(array.max())
    flat, step = array.ravel("K"), _CACHED_BYTES // array.itemsize
    pieces = (flat[start : start + step] for start in range(0, flat.size, step))
    ends = np.array([(piece.min(), piece.max()) for piece in pieces])
    return float(ends.min()), float(ends.max())


def _places(size: int) -> np.ndarray:
    return (_PLACES * size).astype(np.intp)


def _levels(rows: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        sizes = np.sort(np.abs(rows.astype(np.float32)), axis=1)
    count = sizes.shape[1]
    middle = np.minimum(((sizes == 0).sum(axis=1) + count) // 2, count - 1)
    return sizes[np.arange(len(sizes)), middle]


def _hu_code(array: np.ndarray) -> int:
    if array.ndim < 2 or sorted(array.shape)[-2] < 8:
        return 0
    verdict = hu.judge(array, strict=False)
    if verdict in hu.FAULTS:
        return verdict if hu.judge(array) == verdict else verdict | HU_WEAK
    volume = array.squeeze()
    return verdict | HU_SHUFFLED if verdict and hu.slices_shuffled(volume) else verdict
