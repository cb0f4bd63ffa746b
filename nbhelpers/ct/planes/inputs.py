"""Turn what the user gave (a path, a Volume, a tensor or an array) into a `Stack`."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.ct.axes import arrange, as_array, check_axes, guess_axes
from nbhelpers.ct.planes.labelling import Labelling
from nbhelpers.ct.planes.masks import ARRAY_ORDERS, Fit, Image, Loaded, array_of, fit_mask
from nbhelpers.ct.planes.monai_history import may_be_erased
from nbhelpers.ct.planes.orientation import AffineImage, is_simpleitk_image, is_torchio_image, simpleitk_array, turn
from nbhelpers.ct.planes.stack import Stack, check_index
from nbhelpers.ct.scale import Scale, measure_scale
from nbhelpers.ct.volume import Volume

MOST_PIXELS = 4096 * 4096  # in one slice


@dataclass(frozen=True, eq=False)
class VolumeInput:
    """One volume and what the user said about it, with its files read. The options are those of `view_volume`."""

    scan: Loaded
    mask: Loaded | None
    from_path: bool
    spacing: Any = None
    axes: str | None = None
    hu: bool | None = None
    array_order: str | None = None
    caption: str = ""
    affine_unused: bool = False
    """Whether the scan is a MONAI tensor from a file, whose affine does not fit it."""
    affine_erased: bool = False
    """Whether the scan is a MONAI tensor that may have lost its affine to fastai."""

    @classmethod
    def read(cls, scan: Any, mask: Any = None, **options: Any) -> "VolumeInput":
        if (order := options.get("array_order")) not in (None, *ARRAY_ORDERS):
            raise ValueError(f"array_order is one of {', '.join(map(repr, ARRAY_ORDERS))}, not {order!r}.")
        from_path = any(isinstance(each, str | os.PathLike) for each in (scan, mask))
        loaded = _load(scan, hu=True)
        unused = (
            isinstance(loaded, np.ndarray)
            and loaded.ndim > 2
            and "original_affine" in (getattr(scan, "meta", None) or ())
        )
        mask = None if mask is None else _load(mask, hu=False)
        return cls(loaded, mask, from_path, affine_unused=unused, affine_erased=may_be_erased(scan), **options)

    def open(self, channel: int = 0, item: int = 0) -> Stack:
        """Prepare one channel for display. Only a sample of its voxels is read."""
        scan, array, usual = self.scan, array_of(self.scan), self._usual_axes()
        axes = usual if self.axes is None else check_axes(self.axes, array.shape)
        whole, problem = arrange(array, axes), _problem(array.shape, axes)
        if problem:
            voxels = np.empty((0, 0, 0), array.dtype)
        else:
            item = check_index(item, len(whole), "item")
            voxels = whole[item, check_index(channel, whole.shape[1], "channel")]
        volume = scan.volume(item) if isinstance(scan, AffineImage) else scan if isinstance(scan, Volume) else None
        # Axes that the user has renamed no longer match the header.
        header = volume if axes == usual else None
        upright = header if header and (header.oriented or header.stored_orientation) else None
        if isinstance(scan, AffineImage) and upright and upright.stored_orientation:
            voxels = turn(voxels, upright.stored_orientation)
        scale = measure_scale(voxels, self.hu, header_hu=volume is not None and volume.header_hu)
        notes = _notes(scale, volume)
        if upright and not upright.oriented:
            notes.append(
                "This picture follows the tensor's affine, which may be a library's default, out of date or another "
                "sample's, so the patient's sides are not labelled. If it looks wrong, choose other axes."
            )
        if self.affine_unused and self.axes is None and len(voxels) > 1:
            notes.append(
                "The tensor's affine no longer fits its shape, as after permute, interpolate or slicing. It is shown "
                f"as a plain array with the axes {axes!r}, so the names of the planes are a guess."
            )
        if self.affine_erased and self.axes is None and len(voxels) > 1 and not (header and header.oriented):
            notes.append(
                "If this tensor came from a file, it has lost its affine: once fastai is imported, MONAI transforms "
                "such as Flip and Orientation erase that of their input. Load it again, and give them image.clone()."
            )
        fit = Fit(None, [])
        if self.mask is not None and not problem:
            fit = fit_mask(self.mask, Image(scan, axes, item, upright), self.array_order, self.from_path)
        labelling = Labelling() if fit.labels is None else Labelling.of(fit.labels)
        notes += filter(None, [*fit.notes, labelling.note])
        return Stack(
            voxels=voxels,
            labels=fit.labels if labelling.drawable else None,
            labelling=labelling,
            spacing=_check_spacing(header.spacing if self.spacing is None and header else self.spacing),
            oriented=header is not None and header.oriented,
            scale=scale,
            source_shape=array.shape,
            axes=axes,
            axes_assumed=volume is None or not volume.oriented,
            problem=problem,
            notes=tuple(notes),
        )

    def _usual_axes(self) -> str:
        if isinstance(self.scan, AffineImage):
            return self.scan.axes
        shape = self.scan.shape
        return "zyx" if isinstance(self.scan, Volume) and len(shape) == 3 else guess_axes(shape)


def open_stack(scan: Any, mask: Any = None, *, channel: int = 0, item: int = 0, **options: Any) -> Stack:
    """Read a volume and prepare one channel of it. `options` are the fields of `VolumeInput`."""
    return VolumeInput.read(scan, mask, **options).open(channel, item)


def _load(source: Any, hu: bool) -> Loaded:
    if isinstance(source, str | os.PathLike):
        from nbhelpers.ct.read import read_volume  # the file readers are slow to import

        return read_volume(source, hu=hu)
    if isinstance(source, Volume | AffineImage):
        return source
    if image := AffineImage.find(source):
        return image
    if is_simpleitk_image(source):
        array = simpleitk_array(source)
        if array.ndim == 2 and source.GetSpacing() != (1, 1):
            x, y = source.GetSpacing()
            return Volume(array[None], (y, y, x))
        return array
    return as_array(source["data"] if is_torchio_image(source) else source)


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


def _notes(scale: Scale, volume: Volume | None) -> list[str]:
    findings = volume.findings if volume else []
    if fault := scale.fault:
        notes = [f"Not in HU: this volume {fault.headline}. {fault.cause} {fault.remedy}"]
        notes += [finding.message for finding in findings if not finding.check.startswith("hu_")]
    else:
        notes = [finding.message for finding in findings]
    if scale.non_finite:
        notes.append(f"About {scale.non_finite * 100:.3g}% of the voxels are NaN (drawn in magenta) or infinite.")
    return notes
