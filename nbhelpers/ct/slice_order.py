"""Tell from the voxels alone, on any scale, whether a volume's slices are in order."""

from enum import IntEnum
from functools import lru_cache

import numpy as np
import torch

from nbhelpers.ct.hu import MIN_RANGE

MIN_SLICES, MIN_SIDE = 12, 16
MOST_COMPARED = 112


class Order(IntEnum):
    UNKNOWN = 0
    """Too small, or neighbouring slices are not alike, as in noise or a stack of feature maps."""
    SMOOTH = 1
    SHUFFLED = 2
    BY_NAME = 3
    """Stacked as 1, 10, 11, 2, or the reverse of that."""

    @property
    def is_wrong(self) -> bool:
        return self in (Order.SHUFFLED, Order.BY_NAME)


def slice_axis(shape: tuple[int, ...]) -> int:
    """The likelier of the first and the last axis: the one beside two equal sides, or else the shorter."""
    first, middle, last = shape
    return 2 if first == middle != last or (middle != last and last < first) else 0


def order_of(volume: np.ndarray, axis: int | None = None) -> Order:
    """By default along the first and the last axis, unless two equal sides show which of them runs through slices."""
    if volume.ndim != 3 or volume.dtype.kind not in "iuf":
        return Order.UNKNOWN
    first, middle, last = volume.shape
    axes = [0] if first != middle == last else [2] if first == middle != last else [0, 2]
    return max(_order(np.moveaxis(volume, each, 0)) for each in (axes if axis is None else [axis]))


def _order(volume: np.ndarray) -> Order:
    height, width = volume.shape[1:]
    if len(volume) < MIN_SLICES or min(height, width) < MIN_SIDE:
        return Order.UNKNOWN
    row_step, column_step = max(height // 12, 1), max(width // 48, 1)  # a few whole rows, which are quick to fetch
    pixels = _finite(volume[:, row_step // 2 :: row_step, ::column_step]).reshape(len(volume), -1)
    pixels -= pixels.mean(axis=0)
    # numpy's BLAS would start threads in every child, which then fight over the cores.
    products = (torch.from_numpy(pixels) @ torch.from_numpy(pixels).T).numpy()
    distances = np.maximum(np.diagonal(products)[:, None] + np.diagonal(products) - 2 * products, 0)
    middle = slice(start := max(len(volume) - MOST_COMPARED, 0) // 2, start + MOST_COMPARED)
    # Sorting by name breaks a fifth of the steps. Small patches can do that by chance.
    share = 0.15 if min(height, width) >= 64 else 0.45
    if (by_name := _sorted_by_name(distances)) or _jumps(distances[middle, middle], share):
        # Outside the range of CT, this may be a video of a repeated motion.
        if np.ptp(pixels) < MIN_RANGE and _is_periodic(distances):
            return Order.UNKNOWN
        return Order.BY_NAME if by_name else Order.SHUFFLED
    return Order.SMOOTH if np.diagonal(distances, 1).mean() < 0.6 * distances.mean() else Order.UNKNOWN


def _is_periodic(distances: np.ndarray) -> bool:
    """Whether the slices repeat after a fixed number of steps, or run back the way that they came."""
    count, step = len(distances), np.diagonal(distances, 1).mean()
    reach = count - max(count // 3, 5)
    repeats = [np.diagonal(distances, lag) for lag in range(2, reach + 1)]
    # On an anti-diagonal lie the pairs that are equally far before and after a turning point.
    returns = [np.diagonal(distances[::-1], offset) for offset in range(8 - count, count - 7)]
    return any(each.mean() < 0.3 * step for each in (*repeats, *returns))


def _sorted_by_name(distances: np.ndarray) -> bool:
    """Whether undoing a sort by name removes the large steps between slices, and leaves a smooth volume."""
    paths, steps = _name_orders(len(distances)), np.diagonal(distances, 1)
    restored = distances[paths[:, :-1], paths[:, 1:]]
    best = int(restored.sum(axis=1).argmin())
    if restored[best].mean() >= min(0.8 * distances.mean(), steps.mean()):
        return False
    is_new = np.abs(np.diff(paths[best])) > 1
    is_removed = ~np.isin(np.arange(len(steps)), np.minimum(paths[best, :-1], paths[best, 1:])[~is_new])
    removed, added = np.sort(steps[is_removed]), np.sort(restored[best, is_new])
    if not np.median(steps):  # mostly blank slices, which fit together in any order
        return False
    if len(removed) == 1:  # one large step may be a sudden change in the anatomy, so it must stand far out
        return bool(removed[0] > 2.5 * restored[best].max())
    is_shorter = removed.sum() > 1.5 * added.sum() + 0.04 * steps.sum()
    return bool(is_shorter and (removed > 1.25 * added).mean() > 0.7)


@lru_cache(maxsize=64)
def _name_orders(count: int) -> np.ndarray:
    """For each way to number and sort the files, where the first, the second and each further slice ends up."""
    # "1.dcm" comes before "10.dcm", and "1_ct.dcm" after "10_ct.dcm".
    places = [np.argsort(np.argsort([f"{first + k}{end}" for k in range(count)])) for first in (0, 1) for end in "._"]
    return np.array([*places, *(count - 1 - each for each in places)])


def _jumps(distances: np.ndarray, share: float) -> bool:
    """Whether this share of the steps from slice to slice are jumps.

    A step is a jump if both slices have a much closer match elsewhere, and other slices lie between the two. Noise,
    symmetry and sudden changes in the anatomy make few such steps.
    """
    steps = np.diagonal(distances, 1)
    if steps.mean() <= 0.2 * distances.mean():
        return False
    order = np.arange(len(distances))
    closest = np.where(abs(order[:, None] - order) > 1, distances, np.inf).min(axis=1)
    between = np.maximum(distances[:-1], distances[1:]) < 0.9 * steps[:, None]
    jumps = (np.maximum(closest[:-1], closest[1:]) < 0.5 * steps) & (between.sum(axis=1) >= 2)
    return bool(jumps.sum() >= max(5, share * len(steps)))


def thumbnail(volume: np.ndarray) -> np.ndarray:
    """The volume as 4 x 4 x 4 means, standardised. Beside other scans' thumbnails, it shows a reversal."""
    grid = _finite(volume[_grid(volume.shape)])
    return (grid.reshape((4,) * 6).mean(axis=(1, 3, 5)) - grid.mean()) / (grid.std() or 1)


@lru_cache(maxsize=64)
def _grid(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    return np.ix_(*((2 * np.arange(16) + 1) * size // 32 for size in shape))


def _finite(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32, order="C")
    return np.where(np.isfinite(floats), floats.clip(-1e9, 1e9), 0) if values.dtype.kind == "f" else floats
