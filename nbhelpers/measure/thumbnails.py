"""Small grey versions of pictures and volumes, and their signatures: the lowest frequencies of a cosine transform.

A mirror or a quarter turn only changes the signs and the order of those, so one signature serves every orientation.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np
from PIL import Image

from nbhelpers.measure.axes import MAX_CHANNELS, Shape

MIN_SIDE = 16
COARSE, FINE = 64, 32
"""Bytes of a signature: the coefficients that are searched, and the signs of finer ones."""
SIGNATURE = np.dtype([("axes", "u1"), ("coarse", "i1", (COARSE,)), ("fine", "u1", (FINE,))])
_FREQUENCIES = {2: (8, 16), 3: (4, 6)}
"""By the number of axes: how many along each axis are coarse, and how many are kept."""
_POINTS = {2: 64, 3: 16}
_BINS = 4096


def spatial_axes(shape: Shape) -> int:
    """2 for a picture and 3 for a volume. 0 for anything else, and where it is too small to tell from look-alikes."""
    sizes = sorted(size for size in shape if size > MAX_CHANNELS)
    return len(sizes) if len(sizes) in (2, 3) and sizes[-2] >= MIN_SIDE and len(shape) <= 5 else 0


def grey_points(array: np.ndarray, points: int | None = None) -> np.ndarray:
    """As one channel, with about so many evenly spaced points along each long axis."""
    return grey_stack(array[None], points)[0]


def grey_pixels(image: Image.Image) -> np.ndarray:
    if image.mode == "P":
        image = image.convert("RGBA")  # straight to grey, a transparent palette draws a warning
    is_deep = image.mode[0] in "IF"
    return np.asarray(image if is_deep else image.convert("L"), np.float32)


def shrunk(image: Image.Image, points: int | None = None) -> Image.Image:
    """A copy with about so many evenly spaced pixels along each side."""
    points = points or _POINTS[2]
    size = image.size if max(image.size) < 2 * points else (min(image.width, points), min(image.height, points))
    return image.resize(size, Image.Resampling.NEAREST)


def grey_stack(stack: np.ndarray, points: int | None = None) -> np.ndarray:
    order, index, channels = _sampling(stack.shape[1:], points)
    picked = stack.transpose(order)[index]
    planes = [picked[(slice(None), *place)] for place in channels]
    grey = planes[0].astype(np.float32)
    with np.errstate(all="ignore"):
        for plane in planes[1:]:
            grey += plane
    return grey


@functools.lru_cache(256)
def _sampling(shape: Shape, points: int | None) -> tuple[tuple[int, ...], tuple[Any, ...], list[tuple[int, ...]]]:
    """The order of a stack's axes that puts the channels first, the index of the points, and the channels to add."""
    short = [axis for axis, size in enumerate(shape) if size <= MAX_CHANNELS]
    long = [axis for axis, size in enumerate(shape) if size > MAX_CHANNELS]
    points = points or _POINTS[len(long)]
    if len(long) == 2:  # slices are quicker than lists
        steps = [max(shape[axis] // points, 1) for axis in long]
        index: Any = [slice(step // 2, None, step) for step in steps]
    else:
        index = np.ix_(*((centres(min(shape[axis], points)) * shape[axis]).astype(np.intp) for axis in long))
    channels = list(np.ndindex(*(min(shape[axis], 3) for axis in short)))  # a fourth is alpha
    return (0, *(axis + 1 for axis in short + long)), (..., *index), channels


def centres(count: int) -> np.ndarray:
    """Of so many pixels along an axis that runs from 0 to 1."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def equalised(volume: np.ndarray) -> np.ndarray:
    """Each value's rank, which no window changes. The darker half counts as one value, since most windows clip it."""
    low, high = float(volume.min()), float(volume.max())
    if not 0 < high - low < math.inf:
        return np.zeros_like(volume)
    bins = ((volume - low) * ((_BINS - 1) / (high - low))).astype(np.intp)
    return np.maximum(np.bincount(bins.ravel()).cumsum() / volume.size, 0.5).astype(np.float32)[bins]


def along_axes(stack: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiplies each of the last two or three axes by its matrix."""
    stack = matrices[-2] @ (stack @ matrices[-1].T)
    if len(matrices) == 2:
        return stack
    flat = matrices[0] @ stack.reshape(*stack.shape[:-2], -1)
    return flat.reshape(*flat.shape[:-1], *stack.shape[-2:])


def signatures_of(greys: np.ndarray) -> np.ndarray:
    """For a stack of pictures or volumes. `axes` is 0 for one that is blank or not finite."""
    count, axes = len(greys), greys.ndim - 1
    coarse, weights = _coarse(axes)
    found = np.zeros(count, SIGNATURE)
    with np.errstate(all="ignore"):
        greys = np.array([*map(equalised, greys)]) if axes == 3 else greys
        spectra = along_axes(greys, [_cosines(size, _FREQUENCIES[axes][1]) for size in greys.shape[1:]])
        spectra = spectra.reshape(count, -1)
        weighted = spectra[:, coarse] * weights
        peaks = np.abs(weighted).max(axis=1)
        found["axes"] = axes * ((peaks > 1e-5 * np.abs(spectra[:, 0])) & (peaks < np.inf))
        found["coarse"] = np.rint(weighted * (127 / peaks[:, None]))
    found["fine"][:, : spectra.shape[1] // 8] = np.packbits(spectra > 0, axis=1)
    return found


def fine_signs(signature: Any) -> np.ndarray:
    """Of the coefficients that are not among the coarse ones."""
    axes = int(signature["axes"])
    return np.delete(np.unpackbits(signature["fine"])[: _FREQUENCIES[axes][1] ** axes], _coarse(axes)[0])


@functools.lru_cache(1024)
def _cosines(size: int, count: int) -> np.ndarray:
    return (np.cos(np.pi * np.arange(count)[:, None] * centres(size)) / size).astype(np.float32)


@functools.cache
def _coarse(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Their places, and weights: the lowest frequencies are alike in most pictures, and a crop changes the highest."""
    coarse, kept = _FREQUENCIES[axes]
    grid = np.indices((coarse,) * axes).reshape(axes, -1)
    frequency = np.sqrt((grid**2).sum(axis=0))
    places = np.asarray(np.ravel_multi_index(tuple(grid), (kept,) * axes))
    return places, (frequency * np.exp(-((frequency / 7) ** 2))).astype("f4")


@functools.cache
def orientations(axes: int) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each order of the axes with each set of them to flip afterwards. The first changes nothing."""
    flips = [each for count in range(axes + 1) for each in itertools.combinations(range(axes), count)]
    return list(itertools.product(itertools.permutations(range(axes)), flips))


@functools.cache
def turns(axes: int) -> np.ndarray:
    """For each orientation, the matrix that turns a row of coarse coefficients as the picture is turned."""
    shape = (_FREQUENCIES[axes][0],) * axes
    grid, matrices = np.indices(shape), np.zeros((len(orientations(axes)), COARSE, COARSE), np.float32)
    for matrix, (order, flipped) in zip(matrices, orientations(axes), strict=True):
        sources = np.arange(COARSE).reshape(shape).transpose(order)
        matrix[sources.ravel(), np.arange(COARSE)] = (-1.0) ** grid[list(flipped)].sum(axis=0).ravel()
    return matrices
