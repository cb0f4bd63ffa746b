"""Tells a picture that was reshaped where it should have been permuted, by how smooth its memory is."""

import itertools
import math
from functools import lru_cache

import numpy as np

from nbhelpers.checks.pipeline.audit.subject import long_axes
from nbhelpers.measure import arrays

PIXELS = 600


def true_shape(array: np.ndarray) -> tuple[int, ...]:
    """Another order of the array's axes in which its memory is a far smoother picture. Empty if there is none."""
    shape = array.squeeze().shape
    if not 2 <= len(shape) <= 4 or array.size < 400:
        return ()
    places = arrays.places(array.size, PIXELS)
    here = array.flat[places].astype(float)

    @lru_cache(None)
    def roughness(lag: int) -> float:
        return float(np.abs(array.flat[(places + lag) % array.size] - here).mean())

    def strides(sizes: tuple[int, ...]) -> list[int]:
        return [math.prod(sizes[axis + 1 :]) for axis, size in enumerate(sizes) if long_axes((size,))]

    def total(sizes: tuple[int, ...]) -> float:
        """Along its two smoothest axes, since slices may be far apart."""
        return sum(sorted(map(roughness, strides(sizes)))[:2])

    orders = [shape[start:] + shape[:start] for start in range(len(shape))]
    orders += [] if len(shape) > 3 else itertools.permutations(shape)
    orders = [sizes for sizes in orders if long_axes(sizes[1:-1]) == [*sizes[1:-1]] or sizes == shape]
    best = min(orders, key=total)
    if len(strides(best)) < 2 or not total(best) < 0.8 * total(shape):
        return ()
    # A true row is more like the next one than like that row moved sideways. Stripes and ramps are not.
    row, pixel = strides(best)[:2]
    return best if roughness(row) < 0.85 * min(roughness(row + 3 * pixel), roughness(abs(row - 3 * pixel))) else ()
