"""Find slices that were rescaled with another slope or intercept than their neighbours.

From one slice to the next, most voxels stay in the same material and keep their value, however much the outlines
change. So the median change over the voxels is close to zero, unless the scale itself has changed.
"""

import itertools
from typing import NamedTuple

import numpy as np

GRID = 32
MIN_SLICES, MIN_SIDE, MIN_SOLID_POINTS, MIN_CONTRAST = 8, 16, 16, 400
OTHER_SLOPE, OTHER_INTERCEPT = np.log(1.15), 250
PADDING_UP_TO = -1100
MIN_CORRELATION, MAX_UNCHANGED = 0.45, 0.06
REMEDY = "Each DICOM slice has its own RescaleSlope and RescaleIntercept. Check them, and convert the series again."


class _Steps(NamedTuple):
    """What changes from each slice to the next."""

    changes: np.ndarray
    """A row for the slope and one for the level of air, each in units of its threshold. NaN where unknown."""
    is_clear: np.ndarray
    """Whether the two slices show the same anatomy, and their voxels agree on the change."""
    unchanged: np.ndarray
    """Where the slope changes, the share of the solid voxels that keep their height above air."""


def rescaled_band(volume: np.ndarray, axis: int) -> tuple[int, int] | None:
    """The first and the last such slice along this axis."""
    volume = np.moveaxis(volume, axis, 0)
    if len(volume) < MIN_SLICES or min(volume.shape[1:]) < MIN_SIDE:
        return None
    unsure = np.flatnonzero(~_plainly_calm(_points(volume, GRID // 2)))
    if not len(unsure) or (slices := _points(volume, GRID)).shape[1] < 4 * MIN_SOLID_POINTS:
        return None
    steps = _Steps(np.zeros((2, len(volume) - 1)), np.zeros(len(volume) - 1, bool), np.zeros(len(volume) - 1))
    with np.errstate(all="ignore"):
        for whole, part in zip(steps, _steps(slices[unsure], slices[unsure + 1]), strict=True):
            whole[..., unsure] = part
    changes, sizes = steps.changes, np.abs(steps.changes).max(axis=0)
    is_large, is_calm = sizes > 1, sizes < 0.4
    if is_calm.mean() < 0.6:
        return None
    # Where the anatomy fades out, several steps in a row are large. Beside an edge, the scale stays or jumps back.
    beside = np.pad(is_calm | (is_large & steps.is_clear), 1, constant_values=True)
    edges = np.flatnonzero(is_large & beside[:-2] & beside[2:]).tolist()
    for first, last in itertools.combinations(edges, 2):
        cancels = np.abs(changes[:, first] + changes[:, last]).max() < 0.4 + 0.1 * sizes[first]
        is_even = last == first + 1 or is_calm[[first + 1, last - 1]].all()
        if cancels and is_even and steps.is_clear[[first, last]].sum() >= (1 if last > first + 2 else 2):
            return first + 1, last
    # A band that reaches the end of the scan has one edge. So has the top of a skull, but there the scalp stays.
    for edge in edges:
        is_alone = is_calm[max(edge - 2, 0) : edge + 3].sum() == 4
        if steps.is_clear[edge] and is_alone and sizes[edge] > 1.4 and steps.unchanged[edge] < MAX_UNCHANGED:
            return (0, edge) if edge < len(volume) / 2 else (edge + 1, len(volume) - 1)
    return None


def describe(band: tuple[int, int]) -> str:
    first, last = band
    slices = f"slices {first} to {last}" if last > first else f"slice {first}"
    return f"the anatomy goes on from slice to slice, but all values jump at {slices}"


def _points(volume: np.ndarray, grid: int) -> np.ndarray:
    """A row for each slice, with its values on a grid."""
    down, across = (max(round(size / grid), 1) for size in volume.shape[1:])
    slices = volume[:, down // 2 :: down, across // 2 :: across].astype(np.float32, order="C").reshape(len(volume), -1)
    if (lowest := slices.min()) > PADDING_UP_TO and slices.max() < np.inf:
        return slices
    # Padding is no part of the anatomy. It lies at the same place in every slice, or else it is the lowest value.
    is_usable = ((slices < PADDING_UP_TO).mean(axis=0) < 0.75) & np.isfinite(slices).all(axis=0)
    return np.where(slices == min(lowest, PADDING_UP_TO), -1000, slices)[:, is_usable]


def _plainly_calm(slices: np.ndarray) -> np.ndarray:
    """The steps at which air stays, and most solid voxels neither rise nor fall. They need no closer look."""
    if slices.shape[1] < 4 * MIN_SOLID_POINTS:
        return np.zeros(len(slices) - 1, bool)
    ordered = np.sort(slices, axis=1)
    air, brightest = ordered[:, slices.shape[1] // 20], ordered[:, -MIN_SOLID_POINTS // 4]
    heights, contrast = slices - air[:, None], brightest - air
    solid = heights > np.where(contrast > MIN_CONTRAST, 0.35 * contrast, np.inf)[:, None]
    solid, raised = solid[:-1] & solid[1:], 1.04 * heights
    rising, falling = solid & (heights[1:] > raised[:-1]), solid & (heights[:-1] > raised[1:])
    counts, moved = solid.sum(axis=1), np.maximum(rising.sum(axis=1), falling.sum(axis=1))
    return (counts >= MIN_SOLID_POINTS) & (moved < 0.4 * counts) & (np.abs(np.diff(air)) < 0.2 * OTHER_INTERCEPT)


def _steps(before: np.ndarray, after: np.ndarray) -> _Steps:
    pairs, tenth = np.stack([before, after]), before.shape[1] // 10
    darkest = np.argpartition(before + after, tenth, axis=1)[None, :, :tenth]
    air = np.median(np.take_along_axis(pairs, darkest, 2), axis=2)
    heights = pairs - air[..., None]
    brightest = np.partition(heights, -MIN_SOLID_POINTS, axis=2)[..., -MIN_SOLID_POINTS, None]
    solid = ((heights > 0.35 * brightest) & (brightest > MIN_CONTRAST)).all(axis=0)
    ratios, counts = np.sort(np.where(solid, heights[1] / heights[0], np.inf), axis=1), solid.sum(axis=1)
    low, slopes, high = (np.log(ratios[np.arange(len(counts)), counts * quarters // 4]) for quarters in (1, 2, 3))
    changes = np.array([slopes / OTHER_SLOPE, (air[1] - air[0]) / OTHER_INTERCEPT])
    centred = pairs - pairs.mean(axis=2, keepdims=True)
    is_clear = centred.prod(axis=0).mean(axis=1) / centred.std(axis=2).prod(axis=0) > MIN_CORRELATION
    is_clear &= (np.abs(changes[0]) < 1) | (low * high > 0)  # a new slope moves most solid voxels the same way
    # Where a lung begins, the darkest voxels move too, but each by another amount, and the solid ones stay.
    dark, gains = np.take_along_axis(heights, darkest, 2), np.exp(slopes / 2)[:, None]
    scatter = np.median(np.abs(dark[1] / gains - dark[0] * gains), axis=1)
    solid_shift = np.abs(np.where(solid, after - before, 0).sum(axis=1)) / counts
    is_lung = (np.abs(changes[1]) > 0.2) & (scatter > 0.15 * np.abs(air[1] - air[0])) & (solid_shift < 200)
    changes[:, is_lung | (counts < MIN_SOLID_POINTS)] = np.nan
    unchanged = (np.abs(np.log(ratios)) < 0.03).sum(axis=1) / counts
    return _Steps(changes, is_clear, np.where(np.abs(changes[0]) > 0.4, unchanged, 0))
