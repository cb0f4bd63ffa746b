"""Serve large grids as aligned tiles, and stitch predictions for the tiles back into a grid."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from nbhelpers.fixes.arguments import Ints, Sizes, per_axis, resolve_axes, wholes
from nbhelpers.fixes.code import call
from nbhelpers.fixes.convert import to_tensor

_MISSING = object()


class _Span(NamedTuple):
    """Where a tile lies on one axis, and the part of it that is nearer its middle than any other tile's."""

    start: int
    stop: int
    own_start: int
    own_stop: int


class Tiles(Dataset):
    """A dataset of tiles cut at the same place from each grid, as views, in row-major order.

    A sample is a tuple with a tile of each grid, or the tile itself if there is one grid.

    Args:
        grids: Arrays or tensors of the same size on `axes`. Their other axes, such as channels, stay whole.
        size: The tile's size on each axis, where None is the whole axis. One number is used for all of `axes`.
        overlap: The cells that neighbouring tiles share, as one number or one for each axis.
        axes: The axes to cut. By default the first two, or as many as `size` has entries.
        edge: Where the tiles do not fit evenly, "shift" moves the last one back to keep its size, and "short" lets
            it be smaller.
        squeeze: Remove the axes on which `size` is 1, so that (1, None) gives rows and 1 gives points.

    >>> tiles = Tiles(torch.zeros(100, 100, 2), torch.zeros(100, 100, 1), size=32, overlap=4)
    >>> len(tiles), [tuple(tile.shape) for tile in tiles[0]]
    (16, [(32, 32, 2), (32, 32, 1)])
    """

    def __init__(
        self,
        *grids: Any,
        size: Sizes | None,
        overlap: Ints = 0,
        axes: Ints | None = None,
        edge: Literal["shift", "short"] = "shift",
        squeeze: bool = False,
    ) -> None:
        if not grids or not all(hasattr(grid, "shape") for grid in grids):
            raise TypeError("Give the grids as arrays or tensors, one by one: Tiles(inputs, targets, size=64).")
        if edge not in ("shift", "short"):
            raise ValueError(f"edge must be 'shift' or 'short', not {edge!r}.")
        self.grids, self.edge, self.squeeze = grids, edge, squeeze
        self.size, self.overlap = wholes("size", size, gaps=True), wholes("overlap", overlap, 0)
        count = len(self.size) if isinstance(self.size, tuple) else min(2, len(grids[0].shape))
        self.axes = tuple(range(count)) if axes is None else wholes("axes", axes, None)
        self._axes = [resolve_axes(self.axes, grid.shape) for grid in grids]
        self._extent = self._shared_extent()
        self._sizes = per_axis("size", self.size, len(self._extent))
        # One overlap for all axes makes no sense on those that are one cell thick, as with rows or slices.
        thin = isinstance(self.overlap, int) and any(size != 1 for size in self._sizes)
        overlaps = per_axis("overlap", self.overlap, len(self._extent))
        self._spans = [
            _spans(axis, extent, size or extent, 0 if size is None or (thin and size == 1) else shared, edge)
            for axis, extent, size, shared in zip(self._axes[0], self._extent, self._sizes, overlaps, strict=True)
        ]

    def __len__(self) -> int:
        return math.prod(map(len, self._spans))

    def __getitem__(self, index: int) -> Any:
        cuts = [
            cut.start if self.squeeze and size == 1 else cut
            for cut, size in zip(self.region(index), self._sizes, strict=True)
        ]
        tiles = tuple(grid[_on(axes, cuts)] for grid, axes in zip(self.grids, self._axes, strict=True))
        return tiles if len(tiles) > 1 else tiles[0]

    def __repr__(self) -> str:
        names = ["grid"] if len(self.grids) == 1 else [f"grid{number}" for number in range(len(self.grids))]
        axes = None if self.axes == (0, 1) else self.axes
        return call(self, *names, size=self.size, overlap=self.overlap, axes=axes, edge=self.edge, squeeze=self.squeeze)

    def region(self, index: int) -> tuple[slice, ...]:
        """Where tile `index` lies: a slice for each of `axes`."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no tile {index}. There are {len(self)} tiles.")
        places = np.unravel_index(int(index) % len(self), [len(spans) for spans in self._spans])
        return tuple(slice(*spans[place][:2]) for spans, place in zip(self._spans, places, strict=True))

    def stitch(
        self, predictions: Iterable[Any], *, axes: Ints | None = None, blend: Literal["nearest", "mean"] = "nearest"
    ) -> Any:
        """Join one prediction for each tile, in the tiles' order, into a whole grid.

        Args:
            predictions: A stacked tensor or array, a list or a generator. Arrays give an array, tensors a tensor.
                They may have any number of channels.
            axes: Where the cut axes are in the result, if not where they are in the grids.
            blend: Where tiles overlap, "nearest" takes each cell from the tile whose middle is nearest, so that
                stitching the tiles themselves gives the grid back exactly. "mean" averages them.
        """
        if blend not in ("nearest", "mean"):
            raise ValueError(f"blend must be 'nearest' or 'mean', not {blend!r}.")
        axes = self.axes if axes is None else wholes("axes", axes, None)
        canvas = None
        pairs = itertools.zip_longest(itertools.product(*self._spans), predictions, fillvalue=_MISSING)
        for index, (spans, prediction) in enumerate(pairs):
            if spans is _MISSING or prediction is _MISSING:
                raise ValueError(
                    f"There are {len(self)} tiles but {'more' if spans is _MISSING else index} predictions. "
                    "Give one for each tile, from a loader with shuffle=False and drop_last=False."
                )
            tile, found = self._restore(prediction, index, axes)
            canvas = canvas or _Canvas(tile, found, self._extent, blend == "mean")
            canvas.paint(tile, spans, index)  # type: ignore[arg-type]
            is_tensor = isinstance(prediction, torch.Tensor)
        assert canvas is not None
        return canvas.result() if is_tensor else canvas.result().numpy()

    def _shared_extent(self) -> tuple[int, ...]:
        extents = [tuple(grid.shape[a] for a in axes) for grid, axes in zip(self.grids, self._axes, strict=True)]
        shapes = " and ".join(str(tuple(grid.shape)) for grid in self.grids)
        if len(set(extents)) > 1:
            raise ValueError(f"The grids {shapes} differ on axes {self.axes}. With channels first, say axes=(-2, -1).")
        if 0 in extents[0]:
            raise ValueError(f"A grid of shape {shapes} is empty, so it has no tiles.")
        return extents[0]

    def _restore(self, prediction: Any, index: int, axes: Any) -> tuple[torch.Tensor, tuple[int, ...]]:
        """A prediction as a tensor with any squeezed axes put back, and where its cut axes are."""
        if isinstance(prediction, tuple):
            raise TypeError(f"Prediction {index} is a tuple. Stitch one grid at a time.")
        tile = prediction if isinstance(prediction, torch.Tensor) else to_tensor(prediction, index)
        squeezed = [self.squeeze and size == 1 for size in self._sizes]
        found = resolve_axes(axes, (*tile.shape, *[1] * sum(squeezed)))
        if len(found) != len(squeezed):
            raise ValueError(f"axes={axes} must name {len(squeezed)} axes, as the tiles were cut on that many.")
        for axis in sorted(itertools.compress(found, squeezed)):
            tile = tile.unsqueeze(axis)
        return tile, found


class _Canvas:
    """The grid that is being stitched."""

    def __init__(self, first: torch.Tensor, axes: tuple[int, ...], extent: tuple[int, ...], average: bool) -> None:
        if average and not first.is_floating_point():
            raise ValueError(f"blend='mean' needs floats, not {first.dtype}. For labels, use blend='nearest'.")
        self.axes, self.dtype = axes, first.dtype
        wide = torch.promote_types(first.dtype, torch.float32) if average else first.dtype
        self.values = first.new_zeros(_resized(first.shape, axes, extent), dtype=wide)
        self.counts = first.new_zeros(_resized([1] * first.ndim, axes, extent), dtype=wide) if average else None

    def paint(self, tile: torch.Tensor, spans: tuple[_Span, ...], index: int) -> None:
        shape = _resized(self.values.shape, self.axes, [span.stop - span.start for span in spans])
        if (tuple(tile.shape), tile.dtype) != (shape, self.dtype):
            raise ValueError(
                f"Prediction {index} is {tuple(tile.shape)} {tile.dtype}, but its tile needs {shape} {self.dtype}. "
                "Join batches with torch.cat first, and pass axes= if the model moved the grid's axes."
            )
        if self.counts is None:
            inside = [slice(span.own_start - span.start, span.own_stop - span.start) for span in spans]
            self.values[_on(self.axes, [slice(*span[2:]) for span in spans])] = tile[_on(self.axes, inside)]
        else:
            region = _on(self.axes, [slice(*span[:2]) for span in spans])
            self.values[region] += tile
            self.counts[region] += 1

    def result(self) -> torch.Tensor:
        return self.values if self.counts is None else (self.values / self.counts).to(self.dtype)


def _spans(axis: int, extent: int, size: int, overlap: int, edge: str) -> list[_Span]:
    if size > extent:
        raise ValueError(
            f"A tile of size {size} does not fit on axis {axis}, which has {extent} cells. "
            "Use None for a whole axis, or axes=(-2, -1) if the channels come first."
        )
    if overlap >= size:
        raise ValueError(f"overlap must be less than the tile's size, but on axis {axis} it is {overlap} of {size}.")
    starts = list(range(0, extent - overlap, size - overlap))
    if edge == "shift":
        starts[-1] = extent - size
    borders = [0, *((left + size + right) // 2 for left, right in itertools.pairwise(starts)), extent]
    return [_Span(start, min(start + size, extent), *borders[at : at + 2]) for at, start in enumerate(starts)]


def _on(axes: tuple[int, ...], cuts: Iterable[Any]) -> tuple[Any, ...]:
    chosen = dict(zip(axes, cuts, strict=True))
    return tuple(chosen.get(axis, slice(None)) for axis in range(max(axes) + 1))


def _resized(shape: Iterable[int], axes: tuple[int, ...], sizes: Iterable[int]) -> tuple[int, ...]:
    chosen = dict(zip(axes, sizes, strict=True))
    return tuple(chosen.get(axis, size) for axis, size in enumerate(shape))
