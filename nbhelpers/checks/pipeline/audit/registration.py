"""Finds the flip, turn, zoom and shift that take one picture to another, whatever happened to its colours.

A motion is a homogeneous matrix on positions from -1 to 1. Pictures are compared by their local detail, which a change
of brightness or contrast leaves alone.
"""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import grid_sample

from nbhelpers.checks.pipeline.audit.scenes import Shape, shape_within

COARSE, FINE = {2: 28**2, 3: 15**3}, {2: 56**2, 3: 24**3}
"""Cells for the search, and for refining and judging its result."""
SAME, MATCHES = 0.95, 0.75
"""Correlations at which no search is needed, and at which its result counts."""
MIN_OVERLAP = 0.15
STARTS, ITERATIONS = 3, 5


class Match(NamedTuple):
    motion: np.ndarray
    """From positions in the first picture to those in the second."""
    correlation: float


class Symmetry(NamedTuple):
    """A flip, a transposition or a quarter turn."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]

    def of(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.order), self.flipped)

    @property
    def motion(self) -> np.ndarray:
        matrix = np.eye(len(self.order) + 1)[[*self.order, len(self.order)]]
        matrix[list(self.flipped)] *= -1
        return matrix


@lru_cache(64)
def symmetries(first: Shape, second: Shape) -> list[Symmetry]:
    """Those that take the first shape to the second, the identity first. A volume is only flipped if none does."""
    axes = range(len(first))
    orders = [order for order in itertools.permutations(axes) if tuple(first[axis] for axis in order) == second]
    flips = [flipped for count in range(len(first) + 1) for flipped in itertools.combinations(axes, count)]
    return [Symmetry(order, flipped) for order in orders or [tuple(axes)] for flipped in flips]


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By torch, which has one thread in a reading process. numpy's threads would take longer to start than this."""
    return a @ b if torch.is_autocast_enabled("cpu") else (torch.from_numpy(a) @ torch.from_numpy(b)).numpy()


def moved(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    return sum(points[..., axis, None] * column for axis, column in enumerate(motion[:-1, :-1].T)) + motion[:-1, -1]


def cells_at(points: np.ndarray, shape: Shape) -> np.ndarray:
    """Indices into the flattened array. A point outside gets the nearest cell."""
    flat = np.zeros(points.shape[:-1], np.intp)
    for axis, size in enumerate(shape):
        flat = flat * size + ((points[..., axis] + 1) * (size / 2)).astype(np.intp).clip(0, size - 1)
    return flat


@lru_cache(256)
def _smoothing(old: int, new: int, sigma: float) -> np.ndarray:
    """A Gaussian that also resamples. `sigma` is in new cells."""
    apart = (np.arange(old) + 0.5) * new / old - (np.arange(new)[:, None] + 0.5)
    weights = np.exp(-0.5 * (apart / max(sigma, 0.5 * new / old)) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def smoothed(arrays: np.ndarray, shape: Shape, sigma: float) -> np.ndarray:
    """The last axes are resampled to `shape`."""
    for axis, size in enumerate(shape, arrays.ndim - len(shape)):
        before, old, after = arrays.shape[:axis], arrays.shape[axis], arrays.shape[axis + 1 :]
        weights = _smoothing(old, size, sigma)
        if after:
            flat = _product(weights, arrays.reshape(-1, old, math.prod(after)))
        else:
            flat = _product(arrays.reshape(-1, old), weights.T)
        arrays = flat.reshape(*before, size, *after)
    return arrays


def _detail(arrays: np.ndarray, dims: int) -> np.ndarray:
    """Evened out, so that one strong edge, such as that of padding, does not outweigh the rest."""
    shape, axes = arrays.shape[-dims:], tuple(range(-dims, 0))
    detail = arrays - smoothed(arrays, shape, 2.0)
    power = detail * detail
    return detail / np.sqrt(smoothed(power, shape, 3.0) + 0.1 * power.mean(axes, keepdims=True) + 1e-8)


@lru_cache(64)
def _cells(shape: Shape, reach: float = 1.0) -> np.ndarray:
    """(cells, axes + 1): the homogeneous position of each cell's centre."""
    axes = [((np.arange(size) + 0.5) / size * 2 - 1) * reach for size in shape]
    return np.stack([*np.meshgrid(*axes, indexing="ij"), np.ones(shape)], -1).reshape(math.prod(shape), -1).astype("f4")


def _warped(picture: np.ndarray, back: np.ndarray, shape: Shape, reach: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """For each motion from the new cells back into the picture: its detail there, and which cells it covers."""
    places = _product(_cells(shape, reach), np.ascontiguousarray(back[:, -2::-1].transpose(0, 2, 1), "f4"))
    grid = torch.from_numpy(places.reshape(1, -1, *shape[1:], len(shape)))
    values = grid_sample(torch.from_numpy(picture)[None, None], grid, padding_mode="border", align_corners=False)
    covered = np.logical_and.reduce([np.abs(places[..., axis]) < 1 for axis in range(len(shape))]).reshape(-1, *shape)
    return _detail(values.numpy().reshape(-1, *shape), len(shape)) * covered, covered


def _correlations(details: np.ndarray, covered: np.ndarray, other: np.ndarray) -> np.ndarray:
    details, covered, other = details.reshape(len(details), -1), covered.reshape(len(details), -1), other.ravel()
    norms = np.sqrt(np.einsum("ij,ij->i", details, details) * (covered * (other * other)).sum(axis=1))
    return np.where(covered.mean(axis=1) >= MIN_OVERLAP, (details * other).sum(axis=1) / (norms + 1e-6), 0)


class Registration:
    """Of two grey pictures. The sizes are those of the whole arrays."""

    def __init__(self, first: np.ndarray, second: np.ndarray, sizes: tuple[Shape, Shape]) -> None:
        self.dims, self._sizes, self._pictures = first.ndim, sizes, (first, second)
        self._first, self._second = (smoothed(x, shape_within(x.shape, FINE[x.ndim]), 0.7) for x in (first, second))
        self._detail = _detail(self._second, self.dims)
        self.has_structure = min(self._first.std(), self._second.std()) > 0.5
        """Smoothing takes most of the variance out of pure noise, in which a search finds nothing."""

    def correlation(self, motion: np.ndarray) -> float:
        back = np.linalg.pinv(motion)[None]
        return float(_correlations(*_warped(self._first, back, self._second.shape), self._detail)[0])

    def rules_out(self, motion: np.ndarray, match: Match) -> bool:
        """Whether the pictures agree far less under this motion than under the match."""
        if not 1 - abs(self.correlation(motion)) > 2 * (1 - match.correlation) + 0.15:
            return False
        return self._same_slopes(match.motion) > self._same_slopes(motion) + 0.08

    def _same_slopes(self, motion: np.ndarray) -> float:
        """The share of slopes with the same sign. Faint texture counts in full, so two erased holes do not match."""
        first, second = self._pictures
        places = moved(np.linalg.pinv(motion), _cells(second.shape)[:, :-1]).reshape(*second.shape, -1)
        warped = np.where((np.abs(places) < 1).all(axis=-1), first.ravel()[cells_at(places, first.shape)], np.nan)
        signs = np.sign(np.multiply(np.gradient(warped), np.gradient(second)))
        return float(0.5 + abs(np.nansum(signs)) / (2 * np.nansum(np.abs(signs)) + 60))

    def without_search(self) -> Match:
        """The best flip or quarter turn of the whole picture."""
        candidates, detail = symmetries(*self._sizes), self._detail
        first, shape = self._first, tuple(detail.shape[axis] for axis in np.argsort(candidates[0].order))
        first = _detail(first if first.shape == shape else smoothed(first, shape, 0.5), self.dims)
        scores = [(each.of(first) * detail).sum() for each in candidates]
        best, norm = int(np.argmax(scores)), np.sqrt(np.square(first).sum() * np.square(detail).sum())
        return Match(candidates[best].motion, float(scores[best] / (norm + 1e-6)))

    def search(self) -> Match:
        """Try every shift under each of some flips, zooms and turns, and refine the best few."""
        shape = shape_within(self._second.shape, COARSE[self.dims])
        shape = tuple(max(size // 4 * 4, 4) for size in shape)
        first = smoothed(self._first, shape_within(self._first.shape, 2 * COARSE[self.dims]), 0.7)
        second = _detail(smoothed(self._second, shape, 0.6), self.dims)
        canvas, back = tuple(size * 3 // 2 for size in shape), _candidates(*self._sizes).copy()
        details, _ = _warped(first, back, canvas, 1.5)
        axes = tuple(range(1, self.dims + 1))
        padded = np.pad(second, [(size // 4, size // 4) for size in shape])[None]
        spectrum = np.fft.rfftn(details, axes=axes) * np.fft.rfftn(padded, axes=axes).conj()
        scores = np.fft.irfftn(spectrum, canvas, axes).reshape(len(back), -1)
        # Beyond the second picture's own size, more detail cannot add to a score.
        power = np.minimum(np.square(details).sum(axes), np.square(second).sum())
        best = np.argsort(-scores.max(axis=1) / np.sqrt(power + 1e-6))[:STARTS]
        shifts = np.stack(np.unravel_index(scores[best].argmax(axis=1), canvas), -1)
        shifts = ((shifts + np.array(canvas) // 2) % canvas - np.array(canvas) // 2) * 2 / shape
        back = back[best]
        back[:, :-1, -1] += np.einsum("nij,nj->ni", back[:, :-1, :-1], shifts)
        back, correlation = _refined(first, second, back)
        if correlation < 0.6:
            return Match(np.eye(self.dims + 1), 0.0)
        back, correlation = _refined(self._first, self._detail, back)
        stretch = np.linalg.svd(back[0, :-1, :-1], compute_uv=False)
        return Match(np.linalg.pinv(back[0]), correlation if stretch.max() < 6 * stretch.min() else 0.0)


def _refined(first: np.ndarray, detail: np.ndarray, back: np.ndarray) -> tuple[np.ndarray, float]:
    """Gauss-Newton steps on each affine motion (Lucas-Kanade). Gives the best one, and its correlation."""
    shape, dims = detail.shape, detail.ndim
    slopes = np.stack([slope.ravel() * size / 2 for slope, size in zip(np.gradient(detail), shape, strict=True)], -1)
    jacobian = (slopes[:, :, None] * _cells(shape)[:, None]).reshape(detail.size, -1)
    hessian = None
    for _ in range(ITERATIONS):
        warped, covered = (each.reshape(len(back), -1) for each in _warped(first, back, shape))
        if hessian is None:  # the overlap changes little
            hessian = _product((jacobian * covered[..., None]).transpose(0, 2, 1), jacobian) + np.eye(dims * (dims + 1))
        errors = _product((detail.ravel() - warped) * covered, jacobian)
        back = back + back[:, :, :-1] @ np.linalg.solve(hessian, errors[..., None]).reshape(-1, dims, dims + 1)
    correlations = _correlations(*_warped(first, back, shape), detail)
    return back[[correlations.argmax()]], float(correlations.max())


@lru_cache(16)
def _candidates(first: Shape, second: Shape) -> np.ndarray:
    """Motions from the second picture back to the first, with no shift."""
    dims = len(first)
    eye, flips = np.eye(dims), [each.motion[:-1, :-1] for each in symmetries(second, second)]
    crop = np.diag(np.divide(second, first))

    def turn(degrees: float, a: int, b: int) -> np.ndarray:
        matrix, cos, sin = eye.copy(), math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        matrix[[a, a, b, b], [a, b, a, b]] = cos, -sin * second[b] / second[a], sin * second[a] / second[b], cos
        return matrix

    if dims == 2:
        zooms = [eye * 1.2**power for power in range(-4, 5) if power]
        zooms += [np.diag([aspect, 1 / aspect]) * zoom for aspect in (0.87, 1.15) for zoom in (0.75, 1, 1.3)]
        turns = [turn(degrees, 0, 1) for degrees in (-45, -30, -15, 15, 30, 45)]
        linear = flips + [each @ mirror for each in zooms + turns for mirror in (eye, np.diag([1, -1]))]
    else:
        turns = [turn(degrees, *axes) for degrees in (-18, 18) for axes in itertools.combinations(range(3), 2)]
        linear = [*flips[:8], eye * 0.8, eye * 1.25, *turns]
    linear += [crop @ flip for flip in flips[:3]] * (first != second)
    motions = np.tile(np.eye(dims + 1), (len(linear), 1, 1))
    motions[:, :-1, :-1] = linear
    return motions
