"""The mean and the standard deviation of each array and of each channel. Of a large array, from a spread of values."""

import functools
import math

import numpy as np
from numpy import rec

from nbhelpers.measure.arrays import Arrays, Ragged, places
from nbhelpers.measure.axes import MAX_CHANNELS, Shape, channel_axis
from nbhelpers.measure.base import Measure
from nbhelpers.measure.forms import TEXTS
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form

PLACES = 384


@functools.lru_cache(256)
def _places(shape: Shape) -> tuple[np.ndarray, ...]:
    return np.unravel_index(places(math.prod(shape), PLACES), shape)


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis. On so few values, np.mean and np.std take several times as long."""
    with np.errstate(all="ignore"):
        rows = rows.astype(np.float64, order="C")
        mean = np.einsum("...i->...", rows) / rows.shape[-1]
        rows -= mean[..., None]
        std = np.sqrt(np.einsum("...i,...i", rows, rows) / rows.shape[-1])
        return mean.astype(np.float32), std.astype(np.float32)


class Moments(Measure):
    name = "moments"
    columns = np.dtype([("mean", "f4"), ("std", "f4")])

    def applies_to(self, field: Field, form: Form) -> bool:
        is_array = form.family not in TEXTS and math.prod(form.shape) > 1 and hint_of(field) is not Hint.AUXILIARY
        return is_array and not CHANNELS.applies_to(field, form)

    def of(self, array: np.ndarray) -> tuple[float, float]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        if isinstance(arrays, Ragged) and arrays.lengths.min() > 4 * PLACES:
            return rec.fromarrays(_moments(arrays.some(PLACES)), self.columns)
        if isinstance(arrays, Ragged):
            flat = arrays.flat.astype(np.float64)
            means = np.add.reduceat(flat, arrays.starts) / arrays.lengths
            squares = np.add.reduceat((flat - means.repeat(arrays.lengths)) ** 2, arrays.starts)
            return rec.fromarrays([means, np.sqrt(squares / arrays.lengths)], self.columns)
        index = _places(arrays.shape) if arrays.size > 4 * PLACES else ()
        some = arrays.at(index, tuple(range(len(arrays.shape))))
        return rec.fromarrays(_moments(some.reshape(len(arrays), -1)), self.columns)


class ChannelMoments(Measure):
    name = "channel_moments"
    columns = np.dtype([("channels", "u1"), ("mean", "f4", (MAX_CHANNELS,)), ("std", "f4", (MAX_CHANNELS,))])

    def applies_to(self, field: Field, form: Form) -> bool:
        return channel_axis(form.shape) is not None and hint_of(field) is not Hint.AUXILIARY

    def of(self, array: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        axis = channel_axis(arrays.shape) or 0
        order = (axis, *(other for other in range(len(arrays.shape)) if other != axis))
        channels, *sides = (arrays.shape[each] for each in order)
        index = (slice(None), *_places(tuple(sides))) if math.prod(sides) > PLACES else ()
        some = arrays.at(index, order).reshape(len(arrays), channels, -1)
        result = np.zeros(len(arrays), self.columns)
        result["channels"] = channels
        result["mean"][:, :channels], result["std"][:, :channels] = _moments(some)
        return result


MOMENTS, CHANNELS = Moments(), ChannelMoments()
