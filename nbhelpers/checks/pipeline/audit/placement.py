"""How well a target sits on its picture, as it is and when flipped or transposed.

No score means much by itself, since faint organs and noisy scans score low wherever they are. So each is a z-score:
the score in one place, against the scores of the same target when it is shifted a little.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.registration import Symmetry, cells_at, moved, smoothed, symmetries
from nbhelpers.checks.pipeline.audit.scenes import Grid, Shape, readings_of
from nbhelpers.checks.pipeline.audit.subject import Target

BORDER_POINTS, MIN_BORDER_POINTS = 160, 16
MOST_BOXES = 8
SHIFTS = 20
FITS = 4.0
"""The z-score from which on a target clearly sits on its picture."""


class Border(NamedTuple):
    """Points on the borders of a mask's regions."""

    points: np.ndarray
    normals: np.ndarray
    """Of length 1, in cells."""
    shape: Shape

    @property
    def is_blocky(self) -> bool:
        """As a mask of hidden patches is."""
        return bool(np.mean(np.abs(self.normals).max(axis=1) > 0.995) > 0.6)


@lru_cache(32)
def border_of(mask: Grid) -> Border | None:
    labels, dims = mask.labels, mask.labels.ndim
    differs = np.zeros((dims, *labels.shape), bool)
    for axis in range(dims):
        start, rest = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
        np.not_equal(labels[start], labels[rest], out=differs[axis][start])
    found = np.flatnonzero(differs)
    if not MIN_BORDER_POINTS <= len(found) <= 0.3 * differs.size:  # noise has no regions
        return None
    chosen = found[np.linspace(0, len(found) - 1, min(len(found), BORDER_POINTS)).astype(int)]
    axes, *index = np.unravel_index(chosen, differs.shape)
    cells, across = np.stack(index, -1), np.eye(dims)[axes]
    around = np.array([*product(range(-2, 3) if dims == 2 else range(-1, 2), repeat=dims)])
    near = labels[tuple(np.moveaxis((cells[:, None] + around).clip(0, np.array(labels.shape) - 1), -1, 0))]
    normals = (near != labels[tuple(index)][:, None]) @ around + 0.5 * across
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Border((cells + 0.5 + across / 2) / labels.shape * 2 - 1, normals, labels.shape)


@lru_cache(8)
def _shifts(shape: Shape, least: float, most: float) -> np.ndarray:
    """The first is no shift. The others are between `least` and `most` times the longest side."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(SHIFTS // 2, len(shape)))
    cells = np.maximum(rng.uniform(least, most, (SHIFTS // 2, 1)) * max(shape), 2.5)
    shifts = (directions / np.linalg.norm(directions, axis=1, keepdims=True) * cells * 2 / shape).clip(-0.8, 0.8)
    return np.concatenate([np.zeros((1, len(shape))), shifts, -shifts])


class Edges:
    """A picture's gradients, on which targets are scored."""

    def __init__(self, picture: Grid) -> None:
        self.size, self.shape = picture.size, picture.values.shape[1:]
        values = np.nan_to_num(picture.values[:3], posinf=0, neginf=0).astype(np.float32)
        values = values - values.mean()
        self._values = smoothed(values / (values.std() or 1), self.shape, 0.6)
        slopes = np.gradient(self._values, axis=tuple(range(1, values.ndim)))
        self._pairs = [*combinations_with_replacement(range(len(self.shape)), 2)]
        # The structure tensor: for each pair of axes, the product of the gradients, summed over the channels.
        self._tensor = [(slopes[a] * slopes[b]).sum(axis=0).ravel() for a, b in self._pairs]
        self._power = np.sum([each for (a, b), each in zip(self._pairs, self._tensor, strict=True) if a == b], axis=0)
        # By the median, since air beside a body would make every edge inside it look faint.
        some = np.sqrt(self._power[::11])
        self._usual = float(max(1.3 * np.median(some), 0.3 * some.mean())) ** 2 + 1e-9

    @cached_property
    def _strength(self) -> np.ndarray:
        return smoothed(np.sqrt(self._power / self._usual).reshape(self.shape), self.shape, 1.0).ravel()

    def of_border(self, border: Border, motion: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """How far the gradients point across the border. An edge that is strong but unrelated adds little."""
        normals = (border.normals * border.shape) @ np.linalg.inv(motion[:-1, :-1]) / self.shape
        normals = (normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)).astype("f4")
        cells = cells_at(moved(motion, border.points) + shifts[:, None], self.shape)
        weights = (normals[:, a] * normals[:, b] * (1 + (a != b)) for a, b in self._pairs)
        across = sum(each.take(cells) * weight for each, weight in zip(self._tensor, weights, strict=True))
        return (across / (self._power.take(cells) + self._usual)).mean(axis=1)

    def of_points(self, points: np.ndarray, motion: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return np.sqrt(self._strength[cells_at(moved(motion, points[:, 0]) + shifts[:, None], self.shape)]).mean(axis=1)

    def of_boxes(self, boxes: np.ndarray, motion: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """How far the colours inside each box differ from those just around it."""
        lattice = np.array([*product(np.linspace(-1.2, 1.2, 9 if len(self.shape) == 2 else 5), repeat=len(self.shape))])
        reach = np.abs(lattice).max(axis=1)
        lattice, inside = lattice[(reach < 0.7) | (reach > 1)], reach[(reach < 0.7) | (reach > 1)] < 1
        boxes = boxes[:MOST_BOXES]
        points = boxes.mean(axis=1)[:, None] + lattice * (boxes[:, 1:] - boxes[:, :1]) / 2
        cells = cells_at(moved(motion, points) + shifts[:, None, None], self.shape)
        colours = self._values.reshape(len(self._values), -1)[:, cells]
        around = colours[..., ~inside]
        apart = np.linalg.norm(colours[..., inside].mean(axis=-1) - around.mean(axis=-1), axis=0)
        return (apart / (np.linalg.norm(around.std(axis=-1), axis=0) + 0.3)).mean(axis=1)


@lru_cache(32)
def edges_of(picture: Grid) -> Edges:
    return Edges(picture)


class Placement:
    """One target on one picture."""

    def __init__(self, score: Callable[[np.ndarray, np.ndarray], np.ndarray], shifts: np.ndarray, size: Shape) -> None:
        self._score, self._shifts, self._size = score, shifts, size

    def fit(self, motion: np.ndarray | None = None) -> float:
        here, *shifted = self._score(np.eye(len(self._size) + 1) if motion is None else motion, self._shifts)
        return float((here - np.mean(shifted)) / (np.std(shifted) + 0.004))

    def mirrored_fits(self, in_pixels: bool) -> dict[Symmetry, float]:
        """Of masks and volumes, only the likeliest. Coordinates, `in_pixels`, can swap x and y in any picture."""
        size = self._size
        motions = {each: each.motion for each in symmetries(size, size)[1:]}
        if len(size) == 3 or not in_pixels:
            likeliest = sorted(motions, key=lambda each: -self._score(motions[each], self._shifts[:1])[0])
            motions = {each: motions[each] for each in likeliest[:2]}
        else:
            ratio = size[1] / size[0]
            motions[Symmetry((1, 0), ())] = np.array([[0, ratio, ratio - 1], [1 / ratio, 0, 1 / ratio - 1], [0, 0, 1]])
        return {each: self.fit(motion) for each, motion in motions.items()}


def placement_of(picture: Grid, target: Target, value: Any) -> Placement | None:
    """None for a target that is empty."""
    if isinstance(value, Grid):
        if (border := border_of(value)) is None:
            return None
        edges = edges_of(picture)
        return Placement(lambda *at: edges.of_border(border, *at), _shifts(edges.shape, 0.05, 0.2), edges.size)
    for boxes in readings_of(target, value, picture.size)[:1]:
        if len(boxes := boxes[np.isfinite(boxes).all(axis=(1, 2))].clip(-9, 9)):
            edges = edges_of(picture)
            score, reach = (edges.of_boxes, (0.15, 0.35)) if target.kind == "boxes" else (edges.of_points, (0.05, 0.15))
            return Placement(lambda *at: score(boxes, *at), _shifts(edges.shape, *reach), edges.size)  # noqa: B023
    return None
