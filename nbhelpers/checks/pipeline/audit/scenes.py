"""Small copies of a picture and its targets, from a served sample or from what a transform was given.

Positions run from -1 to 1 across the picture, along the array's own axes, so that copies of any size compare.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from nbhelpers.checks.pipeline.audit.memory_order import true_shape
from nbhelpers.checks.pipeline.audit.subject import Subject, Target, key_of, long_axes
from nbhelpers.measure.axes import band_axis, channel_axis
from nbhelpers.measure.box_extents import LAYOUTS
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.measure.hashes import digest
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import BoxFormat

CELLS = {2: 128**2, 3: 44**3}
MOST_CHANNELS = 4
MOST_OBJECTS = 200
LARGE_IMAGE = 4_000_000
Shape = tuple[int, ...]


@lru_cache(64)
def shape_within(shape: Shape, cells: int) -> Shape:
    """Only the longest axes shrink, so a thin slab keeps its slices."""
    side = min(max(shape), cells)
    while math.prod(min(size, side) for size in shape) > cells:
        side = min(side - 1, int(side * 0.97))
    return tuple(min(size, side) for size in shape)


@dataclass(frozen=True, eq=False)
class Grid:
    """A picture or a mask."""

    values: np.ndarray
    """(channels, *spatial axes), as float32. They are picked and not averaged, so each is one of the array's own."""
    size: Shape
    """The spatial shape of the whole array."""
    form: Form
    true_shape: Shape = ()
    """The shape that its memory has, where it was reshaped to another."""

    @cached_property
    def grey(self) -> np.ndarray:
        """With mean 0 and deviation 1."""
        grey = np.nan_to_num(self.values.mean(axis=0), posinf=0, neginf=0)
        grey -= grey.mean()
        return grey / (grey.std() or 1)

    @cached_property
    def labels(self) -> np.ndarray:
        """One number for each pixel, also from one-hot channels, instances or colours."""
        values = np.nan_to_num(self.values, posinf=0, neginf=0)
        values = (values * 255 if 0 < values.max() < 0.5 else values).round()
        if len(values) == 1:
            return values[0]
        is_one_hot = bool((values.sum(axis=0) == 1).all())
        return np.einsum("c,c...->...", np.arange(len(values), dtype="f4") + (not is_one_hot), values)

    @property
    def flatness(self) -> float:
        """The share of the values that equal their neighbour. It is high in a mask."""
        return float(np.mean(self.values[..., 1:] == self.values[..., :-1]))

    def some_pixels(self, count: int) -> np.ndarray:
        """(channels, about `count` pixels). The stride is odd, so that it does not stay in a few columns."""
        flat = self.values.reshape(len(self.values), -1)
        return flat[:, :: flat.shape[1] // count | 1].astype(float)

    def equals(self, other: "Grid") -> bool:
        return self is other or np.array_equal(self.values, other.values)


_grids: WeakValueDictionary[Any, Grid] = WeakValueDictionary()
"""Most steps leave the mask or the picture as it is. Equal arrays share one grid, and so all that is cached for it."""


class Coordinates(NamedTuple):
    """Boxes or keypoints, one in each row, as the sample has them."""

    rows: np.ndarray
    form: Form

    def equals(self, other: "Coordinates") -> bool:
        return np.array_equal(self.rows, other.rows, equal_nan=True)


class Scene(NamedTuple):
    picture: Grid | None
    targets: dict[str, Any]
    """By field, a `Grid` or `Coordinates` for each that is there."""


def grid_of(value: Any, form: Form, dims: int, is_mask: bool = False) -> Grid | None:
    size = None
    if form.family == "image" and math.prod(form.shape[1:]) > LARGE_IMAGE:  # numpy would copy all of it
        size = form.shape[1:]
        value = value.resize(shape_within(size, CELLS[2])[::-1], 0)
    if (array := numbers_of(value, form)) is None or not array.size:
        return None
    array = as_given = array.squeeze()
    while array.ndim > dims + 1:
        array = array[0]
    if array.ndim == dims + 1:
        axis = -1 if form.family == "image" else channel_axis(array.shape)
        array = np.moveaxis(array, (band_axis(array.shape) or 0) if axis is None else axis, 0)
    array = array[None] if array.ndim == dims else array
    if array.ndim != dims + 1 or len(long_axes(array.shape[1:])) < 2:
        return None
    array = array[:MOST_OBJECTS] if is_mask else array[:: math.ceil(len(array) / MOST_CHANNELS)]
    whole, small = array.shape[1:], shape_within(array.shape[1:], CELLS[dims])
    if small != whole:
        places = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(whole, small, strict=True)]
        array = array[:, places[0][:, None], places[1]] if dims == 3 else array[:, places[0]]
        array = array.take(places[-1], axis=-1)
    values = array.astype(np.float32, order="C")
    key = digest(values), form, dims, is_mask
    if (grid := _grids.get(key)) is None:
        meant = () if is_mask or form.family == "image" else true_shape(as_given)
        grid = _grids[key] = Grid(values, size or whole, form, meant)
    return grid


def _target_of(value: Any, form: Form, target: Target, dims: int) -> Grid | Coordinates | None:
    if target.kind == "mask":
        return grid_of(value, form, dims, is_mask=True)
    if (array := numbers_of(value, form)) is None or not array.ndim:
        return None
    width = dims if array.ndim == 1 and target.kind == "keypoints" and array.size != 3 else array.shape[-1]
    if not array.size:
        return Coordinates(np.zeros((0, max(width, 2 * dims))), form)
    return None if array.size % width else Coordinates(array.reshape(-1, width)[:MOST_OBJECTS].astype(float), form)


def leaves_in(value: Any) -> dict[Field, tuple[Any, Form]]:
    return {part.field: (leaf, part.form) for part, leaf in walk(value) if not part.form.is_container}


def served_scene(leaves: dict[Field, tuple[Any, Form]], subject: Subject) -> Scene:
    targets = {
        each.field: _target_of(*leaves[each.field], each, subject.dims)
        for each in subject.targets
        if each.field in leaves
    }
    picture = grid_of(*leaves[subject.picture], subject.dims) if subject.picture in leaves else None
    return Scene(picture, {field: target for field, target in targets.items() if target is not None})


def scene_in_step(value: Any, subject: Subject) -> Scene:
    """A transform may see the whole sample, a part of it or a list of crops, so the fields have other names."""
    leaves = {field: leaf for field, leaf in leaves_in(value).items() if hint_of(field) is not Hint.AUXILIARY}
    arrays = [field for field, (_, form) in leaves.items() if len(long_axes(form.shape)) >= 2]

    def find(served: Field, likely: list[Field]) -> list[Field]:
        return ([field for field in leaves if key_of(served) == key_of(field) != ""] or likely)[:1]

    masks = [field for field in arrays if hint_of(field) in (Hint.MASK, Hint.CLASS, Hint.TARGET, Hint.LATER)]
    found = find(subject.picture, [field for field in arrays if field not in masks])
    picture, targets = grid_of(*leaves[found[0]], subject.dims) if found else None, {}
    for target in subject.targets:
        is_only = sum(other.kind == target.kind for other in subject.targets) == 1
        if target.kind == "mask" and is_only and None in leaves and picture and _looks_like_a_mask(picture):
            return Scene(None, {target.field: picture})  # a pipeline of its own for the mask
        widths = (2, 3) if target.kind == "keypoints" else (4, 5, 2 * subject.dims)
        lists = [field for field, (_, form) in leaves.items() if len(form.shape) > 1 and form.shape[-1] in widths]
        likely = masks if target.kind == "mask" else [field for field in lists if field not in arrays]
        for field in find(target.field, likely * is_only):
            if (seen := _target_of(*leaves[field], target, subject.dims)) is not None:
                targets[target.field] = seen
    return Scene(picture, targets)


def _looks_like_a_mask(grid: Grid) -> bool:
    return len(grid.values) == 1 and grid.flatness > 0.75 and len(np.unique(grid.values)) < 160


def readings_of(target: Target, coordinates: Coordinates, size: Shape) -> list[np.ndarray]:
    """(objects, 2 corners, axes) for each way to read the columns, likeliest first. A keypoint is a box of no size.

    A keypoint that is marked as absent is NaN.
    """
    rows, dims = coordinates.rows, len(size)
    if target.kind == "keypoints":
        if rows.shape[1] < dims or (rows.shape[1] > dims and np.abs(rows[:, dims]).max(initial=0) > 2):
            return []
        points = rows[:, :dims].copy()
        absent = (points == 0).all(axis=1) | (points == -1).all(axis=1)
        points[absent | (rows[:, dims] == 0 if rows.shape[1] > dims else False)] = np.nan
        layouts = [np.stack([points, points], axis=1)]
    elif dims == 3 and rows.shape[1] == 6 and not target.box_format:
        first, second = rows[:, :3], rows[:, 3:]
        pairs = [(first, second), (first, first + second), (first - second / 2, first + second / 2)]
        layouts = [np.stack(pair, axis=1) for pair in (*pairs, (rows[:, ::2], rows[:, 1::2]))]
    elif dims == 2 and (format := target.box_format) and rows.shape[1] >= format.start + 4:
        declared = [coordinates.form.box_format] if coordinates.form.box_format in LAYOUTS else []
        names: list[Any] = declared or [*dict.fromkeys([format.layout, *LAYOUTS])]
        layouts = [BoxFormat(name, start=format.start).corners(rows).reshape(-1, 2, 2) for name in names]
    else:
        return []
    # In pictures x comes first, and so the array's last axis. Volumes keep the array's order.
    x_first = dims == 2 and not (target.box_format and target.box_format.y_first)
    orders = [slice(None, None, -1), slice(None)][:: 1 if x_first else -1][: 1 if target.is_declared else 2]
    known = layouts[0][np.isfinite(layouts[0])]
    if np.abs(known).max(initial=0) > 2:
        return [each[..., order] / size * 2 - 1 for each in layouts for order in orders]
    fractions = [each[..., order] * 2 - 1 for each in layouts for order in orders]
    centred = [each[..., order] for each in layouts for order in orders]
    return centred + fractions if known.min(initial=0) < -0.2 else fractions + centred
