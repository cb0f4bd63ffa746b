"""The one or two volumes that a viewer shows, and how they are described to the browser."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbhelpers.ct.planes import IGNORED, IGNORED_COLOUR, LABEL_COLOURS, PLANES, Stack, VolumeInput, check_index, cut
from nbhelpers.ct.volume import millimetres
from nbhelpers.ct.windows import PRESETS, TISSUES

TYPED_ARRAYS = {"int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"}
MOST_BYTES_CUT_EAGERLY = 64 * 2**20

_serials = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Scene:
    """The volumes on show. It is immutable, because another thread may serve slices while a cell swaps them."""

    sources: tuple[VolumeInput, ...] = ()
    stacks: tuple[Stack, ...] = ()
    channel: int = 0
    item: int = 0
    serial: int = field(default_factory=lambda: next(_serials))  # tells this scene's slices from an earlier one's

    @classmethod
    def open(cls, sources: tuple[VolumeInput, ...], channel: int, item: int) -> "Scene":
        first = cls(sources, tuple(source.open() for source in sources))
        channel, item = check_index(channel, first.count("c"), "channel"), check_index(item, first.count("b"), "item")
        if channel == item == 0:
            return first
        stacks = (
            _open_nearest(source, stack, channel, item) for source, stack in zip(sources, first.stacks, strict=True)
        )
        return cls(sources, tuple(stacks), channel, item)

    def with_axes(self, slot: int, axes: str | None) -> "Scene":
        """The channel and the item stay, where a volume still has them."""
        sources = tuple(replace(source, axes=axes) if at == slot else source for at, source in enumerate(self.sources))
        first = self.open(sources, 0, 0)
        channel = self.channel if self.channel < first.count("c") else 0
        item = self.item if self.item < first.count("b") else 0
        return self.open(sources, channel, item) if channel or item else first

    @property
    def primary(self) -> Stack | None:
        """The first volume with a picture."""
        return next((stack for stack in self.stacks if not stack.problem), None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid that positions count in: the first volume's, unless that is one slice and the second is more."""
        shapes = [stack.voxels.shape for stack in self.stacks if not stack.problem]
        return min(shapes, key=lambda shape: shape[0] == 1, default=(1, 1, 1))

    def count(self, letter: str) -> int:
        return max([1, *(stack.count(letter) for stack in self.stacks)])

    def voxel(self, slot: int, position: tuple[int, ...], chosen: list[int] | None) -> tuple[int, ...]:
        """The voxel of a volume that is as far along each axis as `position` is. `State.voxel` in state.js is the same.

        Where the volume is finer than the grid, several voxels fit. The one that the user has `chosen` is then kept.
        """
        voxel = []
        for axis, (at, grid, size) in enumerate(zip(position, self.shape, self.stacks[slot].voxels.shape, strict=True)):
            fits = chosen and size > grid and _rescale(chosen[axis], size, grid) == at
            voxel.append(chosen[axis] if chosen and fits else _rescale(at, grid, size))
        return tuple(voxel)

    def frame(self, slot: int, plane: str, index: int) -> dict[str, Any]:
        """One slice with its true values, so that the browser can window it and read it out."""
        stack = self.stacks[slot]
        labels = stack.cut_labels(plane, index)
        if labels is not None and labels.max() < 128:
            labels = labels.astype(np.int8)
        return {
            "serial": self.serial,
            "slot": slot,
            "plane": plane,
            "index": index,
            "values": _pack(cut(stack.voxels, plane, index)),
            "labels": None if labels is None else _pack(labels),
        }

    def frames_at(self, plane: str, voxels: list[tuple[int, ...]], *, only_cheap: bool) -> list[dict[str, Any]]:
        """The slice through each voxel. `only_cheap` skips large volumes, as a cut may read a whole memory map."""
        return [
            self.frame(slot, plane, voxels[slot][PLANES[plane].through])
            for slot, stack in enumerate(self.stacks)
            if not stack.problem and not (only_cheap and stack.voxels.nbytes > MOST_BYTES_CUT_EAGERLY)
        ]

    def describe(self) -> dict[str, Any]:
        return {
            "serial": self.serial,
            "volumes": [_describe(*pair) for pair in zip(self.sources, self.stacks, strict=True)],
            "shape": self.shape,
            "channel": {"index": self.channel, "count": self.count("c")},
            "item": {"index": self.item, "count": self.count("b")},
            "planes": {name: plane._asdict() for name, plane in PLANES.items()},
            "presets": {name: list(window) for name, window in PRESETS.items()},
            "tissues": TISSUES,
            "colours": LABEL_COLOURS,
            "ignored": {"label": IGNORED, "colour": IGNORED_COLOUR},
        }


def summary(stack: Stack) -> str:
    """Shape, type, unit and spacing in one line."""
    parts = [f"{stack.source_shape} {stack.voxels.dtype.name}"]
    if not stack.problem:
        parts.append("HU" if stack.scale.hu else "not HU" if stack.scale.fault else "own scale")
    if stack.spacing:
        parts.append(millimetres(stack.spacing))
    return ", ".join(parts)


def _open_nearest(source: VolumeInput, first: Stack, channel: int, item: int) -> Stack:
    """One of a pair may have fewer channels or items than the other. It then shows its last, and says so."""
    last_channel, last_item = first.count("c") - 1, first.count("b") - 1
    stack = source.open(min(channel, last_channel), min(item, last_item))
    notes = [
        f"This volume has no {name} {wanted}, so {name} {last} is shown."
        for name, wanted, last in [("channel", channel, last_channel), ("item", item, last_item)]
        if 0 < last < wanted
    ]
    return replace(stack, notes=(*stack.notes, *notes))


def _rescale(index: int, size: int, new_size: int) -> int:
    return (2 * index + 1) * new_size // (2 * size)


def _describe(source: VolumeInput, stack: Stack) -> dict[str, Any]:
    counts, edges = stack.scale.histogram()
    return {
        "caption": source.caption,
        "summary": summary(stack),
        "problem": stack.problem,
        "notes": stack.notes,
        "shape": stack.voxels.shape,
        "spacing": stack.spacing,
        "oriented": stack.oriented,
        "axes": stack.axes if stack.axes_assumed else None,
        "hu": stack.scale.hu,
        "exact": stack.scale.exact,
        "masked": stack.labels is not None,
        "ownWindow": list(stack.scale.own_window()),
        "histogram": {"counts": counts.tolist(), "low": float(edges[0]), "high": float(edges[-1])},
    }


def _pack(values: np.ndarray) -> dict[str, Any]:
    name = {"bool": "uint8", "float16": "float32"}.get(values.dtype.name, values.dtype.name)
    name = name if name in TYPED_ARRAYS else "float64"
    return {"type": name, "bytes": values.astype(np.dtype(name).newbyteorder("<"), copy=False).tobytes()}
