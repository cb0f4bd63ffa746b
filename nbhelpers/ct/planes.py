"""Cut a volume into the three planes, laid out as radiologists expect. Shared by the viewer and the plots."""

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.ct.axes import arrange, as_array, check_axes, guess_axes
from nbhelpers.ct.geometry import mask_findings
from nbhelpers.ct.scale import Scale, measure_scale
from nbhelpers.ct.volume import Volume
from nbhelpers.ct.windows import Window, apply_window

MOST_PIXELS = 4096 * 4096  # in one slice
LABEL_COLOURS = [
    (255, 82, 82), (64, 196, 255), (105, 240, 174), (255, 215, 64), (255, 145, 0), (224, 64, 251),
    (24, 255, 255), (178, 255, 89), (255, 128, 171), (124, 77, 255), (0, 191, 165),
]  # fmt: skip


class Plane(NamedTuple):
    """Which of the axes (z, y, x) run through, down and across the screen."""

    through: int
    down: int
    across: int
    sides: str  # the patient's sides at the screen's left, right, top and bottom


PLANES = {"axial": Plane(0, 1, 2, "RLAP"), "coronal": Plane(1, 0, 2, "RLSI"), "sagittal": Plane(2, 0, 1, "APSI")}


def plane_named(name: str) -> Plane:
    if name not in PLANES:
        raise ValueError(f"There is no plane called {name!r}. Choose from: {', '.join(PLANES)}.")
    return PLANES[name]


def cut(voxels: np.ndarray, plane: str, index: int) -> np.ndarray:
    """One slice of an LPS (z, y, x) array as it goes on the screen. z grows towards the head, which is drawn up."""
    through, down, _, _ = plane_named(plane)
    picture = np.moveaxis(voxels, through, 0)[index]
    return np.asarray(picture[::-1] if down == 0 else picture)


@dataclass(frozen=True, eq=False)
class Stack:
    """One channel of one volume, ready to be cut, with what is known about it."""

    voxels: np.ndarray  # (z, y, x); a view of the user's array
    labels: np.ndarray | None  # the mask, as (channel, z, y, x)
    spacing: tuple[float, ...] | None
    oriented: bool
    scale: Scale
    source_shape: tuple[int, ...]
    axes: str
    bare: bool  # an array, not a Volume: nothing says which axis is which
    problem: str | None  # why there is no picture
    notes: tuple[str, ...]

    def count(self, letter: str) -> int:
        """The length of the source's axis with this letter; 1 if it has none."""
        return self.source_shape[self.axes.index(letter)] if letter in self.axes else 1

    def aspect(self, plane: str) -> float:
        """A pixel's height over its width."""
        _, down, across, _ = plane_named(plane)
        return self.spacing[down] / self.spacing[across] if self.spacing else 1.0

    def cut_labels(self, plane: str, index: int) -> np.ndarray | None:
        """The mask's labels in one slice. A one-hot mask gives its strongest channel, and fractions are rounded."""
        if self.labels is None:
            return None
        channels = np.nan_to_num(np.stack([cut(channel, plane, index) for channel in self.labels]))
        labels = channels.argmax(0) if len(channels) > 1 else channels[0]
        return (labels.clip(-1, 2e9).round() if labels.dtype.kind == "f" else labels).astype(np.int32)

    def picture(self, plane: str, index: int, window: Window, opacity: float = 0.35) -> np.ndarray:
        """One slice as (rows, columns, 3) bytes: windowed, under its mask, with NaN in magenta."""
        values, labels = cut(self.voxels, plane, index), self.cut_labels(plane, index)
        rgb = np.repeat(apply_window(values, window, exact=self.scale.exact)[..., None], 3, axis=2)
        rgb[np.isnan(values)] = (255, 0, 255)
        if labels is not None:
            inside = labels > 0
            colours = np.array(LABEL_COLOURS)[(labels[inside] - 1) % len(LABEL_COLOURS)]
            rgb[inside] = (rgb[inside] * (1 - opacity) + colours * opacity).round()
        return rgb


def load(source: Any, *, hu: bool = True) -> Volume | np.ndarray:
    """Read a path; pass a Volume through; turn anything else into an array."""
    if isinstance(source, str | os.PathLike):
        from nbhelpers.ct.read import read_volume  # the file readers are slow to import

        return read_volume(source, hu=hu)
    return source if isinstance(source, Volume) else as_array(source)


def array_of(loaded: Volume | np.ndarray) -> np.ndarray:
    return loaded.array if isinstance(loaded, Volume) else loaded


def open_stack(
    scan: Any,
    mask: Any = None,
    *,
    spacing: Any = None,
    axes: str | None = None,
    channel: int = 0,
    item: int = 0,
    hu: bool | None = None,
) -> Stack:
    """Prepare a path, Volume, array or tensor for display. Only a sample of its voxels is read."""
    scan = load(scan)
    array, volume = array_of(scan), scan if isinstance(scan, Volume) else None
    guess = guess_axes(array.shape)
    usual = "zyx" if volume is not None and array.ndim == 3 else guess
    axes = usual if axes is None else check_axes(axes, array.shape)
    whole, problem = arrange(array, axes), _problem(array.shape, axes)
    if problem:
        voxels = np.empty((0, 0, 0), array.dtype)
    else:
        voxels = whole[check_index(item, len(whole), "item"), check_index(channel, whole.shape[1], "channel")]
    scale = measure_scale(voxels, hu)
    mask = None if mask is None or problem else load(mask, hu=False)
    labels, mask_note = (None, None) if mask is None else _fit_mask(mask, whole, axes, item)
    as_read = volume if axes == usual else None
    if spacing is None and as_read is not None:
        spacing = as_read.spacing
    notes = [*_notes(scale, volume, None if labels is None else mask), mask_note]
    return Stack(
        voxels=voxels,
        labels=labels,
        spacing=_check_spacing(spacing),
        oriented=as_read is not None and as_read.oriented,
        scale=scale,
        source_shape=array.shape,
        axes=axes,
        bare=volume is None or not volume.oriented,
        problem=problem,
        notes=tuple(filter(None, notes)),
    )


def check_index(index: int, count: int, name: str) -> int:
    """Return the index counted from the start, as a Python int."""
    if not isinstance(index, int | np.integer) or not -count <= index < count:
        raise IndexError(f"There is no {name} {index!r}. Choose a whole number from 0 to {count - 1}.")
    return int(index) % count


def _problem(shape: tuple[int, ...], axes: str) -> str | None:
    sizes = dict(zip(axes, shape, strict=True))
    for letter, name in zip("zyxcb", ("slices", "rows", "columns", "channels", "batch items"), strict=True):
        if sizes.get(letter) == 0:
            return f"This volume has no {name}: its shape is {shape}. Check the file, and any crop or resampling."
    if math.prod(sorted(sizes.get(letter, 1) for letter in "zyx")[1:]) > MOST_PIXELS:
        return f"Slices of shape {shape} have over {MOST_PIXELS:,} pixels. Crop it, or thin it with [..., ::4, ::4]."
    return None


def _check_spacing(spacing: Any) -> tuple[float, ...] | None:
    if spacing is None:
        return None
    try:
        sizes = tuple(map(float, spacing))
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) not in (2, 3) or not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"spacing is a voxel's size in mm as (z, y, x), each above 0, not {spacing!r}.")
    return sizes if len(sizes) == 3 else (sizes[0], *sizes)


def _notes(scale: Scale, volume: Volume | None, mask: Any) -> list[str]:
    findings = list(volume.findings) if volume else []
    if volume and isinstance(mask, Volume):
        findings += mask_findings(volume, mask)
    notes = [finding.message for finding in findings]
    if fault := scale.fault:
        notes = [note for note in notes if fault.cause not in note]
        notes.insert(0, f"Not in HU: this volume {fault.headline}. {fault.cause} {fault.remedy}")
    if scale.non_finite:
        notes.append(f"About {scale.non_finite * 100:.3g}% of the voxels are NaN (drawn in magenta) or infinite.")
    return notes


def _fit_mask(
    mask: Volume | np.ndarray, whole: np.ndarray, axes: str, item: int
) -> tuple[np.ndarray | None, str | None]:
    """Line the mask up with the image, whose batch and channel axes it may have or lack."""
    array = array_of(mask)
    spatial = "".join(letter for letter in axes if letter in "zyx")
    for mask_axes in (axes, axes.replace("c", ""), axes.replace("b", ""), spatial, "c" + spatial, "bc" + spatial):
        if len(mask_axes) != array.ndim:
            continue
        labels = arrange(array, mask_axes)
        if labels.size and labels.shape[2:] == whole.shape[2:] and len(labels) in (1, len(whole)):
            one_hot = f"The mask's {labels.shape[1]} channels are read as one-hot, with channel 0 as the background."
            return labels[item % len(labels)], one_hot if labels.shape[1] > 1 else None
    image_shape = tuple(whole.shape["bczyx".index(letter)] for letter in axes)
    return None, f"The mask is not shown: its shape is {array.shape} and the image's is {image_shape}."
