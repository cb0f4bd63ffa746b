"""The one or two volumes that a viewer shows, and how they are described to the browser."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbhelpers.ct.axes import check_axes
from nbhelpers.ct.planes import LABEL_COLOURS, PLANES, Stack, array_of, check_index, cut, load, open_stack
from nbhelpers.ct.volume import millimetres
from nbhelpers.ct.windows import PRESETS, TISSUES

TYPED_ARRAYS = {"int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"}
MOST_BYTES_CUT_EAGERLY = 64 * 2**20

_serials = itertools.count(1)


@dataclass(frozen=True, eq=False)
class VolumeInput:
    """One volume as the user gave it, with its files read."""

    scan: Any
    mask: Any
    spacing: Any
    hu: bool | None
    caption: str

    @classmethod
    def read(cls, scan: Any, mask: Any, spacing: Any, hu: bool | None, caption: object) -> "VolumeInput":
        return cls(load(scan), None if mask is None else load(mask, hu=False), spacing, hu, str(caption or ""))

    @property
    def shape(self) -> tuple[int, ...]:
        return array_of(self.scan).shape

    def open(self, axes: str | None, channel: int = 0, item: int = 0) -> Stack:
        axes = axes if axes and len(axes) == len(self.shape) else None  # they may be meant for the other volume
        return open_stack(self.scan, self.mask, spacing=self.spacing, axes=axes, channel=channel, item=item, hu=self.hu)


@dataclass(frozen=True, eq=False)
class Scene:
    """Immutable, because the browser's requests may be served on another thread while a cell swaps the volumes."""

    sources: tuple[VolumeInput, ...] = ()
    stacks: tuple[Stack, ...] = ()
    axes: str | None = None
    channel: int = 0
    item: int = 0
    serial: int = field(default_factory=lambda: next(_serials))

    @classmethod
    def open(cls, sources: tuple[VolumeInput, ...], axes: str | None, channel: int, item: int) -> "Scene":
        if axes is not None and sources:
            check_axes(axes, next((s.shape for s in sources if len(s.shape) == len(axes)), sources[0].shape))
        first = cls(sources, tuple(source.open(axes) for source in sources), axes)
        channel, item = check_index(channel, first.count("c"), "channel"), check_index(item, first.count("b"), "item")
        if channel == item == 0:
            return first
        stacks = tuple(
            source.open(axes, min(channel, stack.count("c") - 1), min(item, stack.count("b") - 1))
            for source, stack in zip(sources, first.stacks, strict=True)
        )
        return cls(sources, stacks, axes, channel, item)

    @property
    def primary(self) -> Stack | None:
        """The first volume with a picture. Positions count its voxels."""
        return next((stack for stack in self.stacks if not stack.problem), None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.primary.voxels.shape if self.primary else (1, 1, 1)

    def count(self, letter: str) -> int:
        return max([1, *(stack.count(letter) for stack in self.stacks)])

    def voxel(self, slot: int, position: tuple[int, ...]) -> tuple[int, ...]:
        """The voxel of a volume that is as far along each axis as `position` is in the primary volume."""
        return tuple(map(_rescale, position, self.shape, self.stacks[slot].voxels.shape))

    def frame(self, slot: int, plane: str, index: int) -> dict[str, Any]:
        """One slice with its true values, so that the browser can window it and read it out."""
        stack = self.stacks[slot]
        labels = stack.cut_labels(plane, index)
        if labels is not None and labels.min() >= 0 and labels.max() < 256:
            labels = labels.astype(np.uint8)
        return {
            "serial": self.serial,
            "slot": slot,
            "plane": plane,
            "index": index,
            "values": _pack(cut(stack.voxels, plane, index)),
            "labels": None if labels is None else _pack(labels),
        }

    def frames_at(self, plane: str, position: tuple[int, ...], *, only_cheap: bool) -> list[dict[str, Any]]:
        """The slices through `position`. Cutting across a large memory map reads all of it, so that is not cheap."""
        return [
            self.frame(slot, plane, self.voxel(slot, position)[PLANES[plane].through])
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
        }


def summary(stack: Stack) -> str:
    """Shape, type, unit and spacing in one line."""
    parts = [f"{stack.source_shape} {stack.voxels.dtype.name}"]
    if not stack.problem:
        parts.append("HU" if stack.scale.hu else "not HU" if stack.scale.fault else "own scale")
    if stack.spacing:
        parts.append(millimetres(stack.spacing))
    return ", ".join(parts)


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
        "axes": stack.axes if stack.bare else None,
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
