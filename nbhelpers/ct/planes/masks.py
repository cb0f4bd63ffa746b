"""Line a mask up with its image, either of which may have been turned to LPS."""

from typing import NamedTuple

import numpy as np

from nbhelpers.ct.axes import arrange
from nbhelpers.ct.geometry import mask_findings
from nbhelpers.ct.planes.orientation import AffineImage, turn, turn_back
from nbhelpers.ct.volume import Volume

Loaded = Volume | AffineImage | np.ndarray

# How an array that came from a file may be laid out.
ARRAY_ORDERS = {"xyz": "nibabel, pynrrd or MONAI", "zyx": "SimpleITK", "lps": "read_volume"}


class Image(NamedTuple):
    """The image that a mask has to fit."""

    source: Loaded
    axes: str
    item: int
    volume: Volume | None  # its place in the patient, if it is shown in LPS


class Fit(NamedTuple):
    labels: np.ndarray | None  # (channel, z, y, x), or None if the mask cannot be shown
    notes: list[str]


def array_of(loaded: Loaded) -> np.ndarray:
    return loaded if isinstance(loaded, np.ndarray) else loaded.array


def fit_mask(mask: Loaded, image: Image, array_order: str | None, from_path: bool) -> Fit:
    """`from_path` says that the user gave a path, and so may never have seen the array that we turned."""
    volume = image.volume
    has_affine = mask.trusted if isinstance(mask, AffineImage) else isinstance(mask, Volume) and mask.oriented
    if volume is not None and has_affine and not isinstance(mask, np.ndarray):
        return _by_affines(mask, image, volume)
    array, whole = array_of(mask), arrange(array_of(image.source), image.axes)
    image_is_plain = volume is None and not (isinstance(image.source, Volume) and image.source.oriented)
    if image_is_plain and isinstance(mask, Volume) and (orientation := mask.stored_orientation):
        stored = turn_back(array, orientation)
        layouts = {"lps": array, "zyx": stored, "xyz": stored.T}
        options = {order: _by_index(layout, image.axes, whole, image.item) for order, layout in layouts.items()}
        fit = _choose(options, array_order, from_path, "image", orientation)
    elif isinstance(image.source, Volume) and volume is not None and (orientation := volume.stored_orientation):
        options = {"lps": _by_index(array, image.axes, whole, 0)}
        for order in ("zyx", "xyz"):
            labels = _by_index(array, order, turn_back(whole, orientation), 0)
            options[order] = None if labels is None else turn(labels, orientation)
        fit = _choose(options, array_order, from_path, "mask", orientation)
    else:
        labels = _by_index(array, image.axes, whole, image.item)
        if labels is not None and volume is not None and volume.stored_orientation:
            labels = turn(labels, volume.stored_orientation)
        fit = Fit(labels, [])
    return _other_shape(mask, image) if fit.labels is None and not fit.notes else fit


def _by_affines(mask: Volume | AffineImage, image: Image, volume: Volume) -> Fit:
    if isinstance(mask, Volume):
        placed, labels = mask, _by_index(mask.array, "zyx", arrange(volume.array, "zyx"), 0)
    else:
        placed, items = mask.volume(image.item), arrange(mask.array, mask.axes)
        labels = turn(items[image.item % len(items)], placed.stored_orientation or "LPS")
    if labels is None or labels.shape[1:] != volume.shape:
        return _other_shape(mask, image)
    notes = [finding.message for finding in mask_findings(volume, placed)]
    tensors = isinstance(mask, AffineImage) and isinstance(image.source, AffineImage)
    if tensors and placed.stored_orientation != volume.stored_orientation:
        notes.append(
            f"The image's voxels are ordered {volume.stored_orientation} and the mask's {placed.stored_orientation}. "
            "Each is turned upright here, but a model would get them misaligned. Apply spatial transforms to both."
        )
    return Fit(labels, notes)


def _by_index(mask: np.ndarray, axes: str, whole: np.ndarray, item: int) -> np.ndarray | None:
    """Match voxel for voxel with `whole`, a (batch, channel, z, y, x) view of an image with these axes."""
    spatial = "".join(letter for letter in axes if letter in "zyx")
    # The mask may have or lack the image's batch and channel axes.
    for mask_axes in (axes, axes.replace("c", ""), axes.replace("b", ""), spatial, "c" + spatial, "bc" + spatial):
        if len(mask_axes) == mask.ndim:
            labels = arrange(mask, mask_axes)
            if labels.size and labels.shape[2:] == whole.shape[2:] and len(labels) in (1, len(whole)):
                return labels[item % len(labels)]
    return None


def _choose(options: dict[str, np.ndarray | None], given: str | None, from_path: bool, bare: str, stored: str) -> Fit:
    """Pick among the array orders that fit. `bare` names the one of "image" and "mask" that is a plain array."""
    if given is not None:
        return Fit(options[given], [])
    fitting = {order: labels for order, labels in options.items() if labels is not None}
    # All are views of one array, so those with equal strides are the same picture.
    if len({labels.strides[1:] for labels in fitting.values()}) > 1:
        choices = ", or ".join(f'"{order}" if it is from {ARRAY_ORDERS[order]}' for order in fitting)
        why = f"the {bare} is a plain array, and the file (stored as {stored}) is turned upright"
        if from_path or "lps" not in fitting:
            return Fit(
                None, [f"The mask is not shown, as its orientation is ambiguous: {why}. Pass array_order={choices}."]
            )
        assumed = "The array is taken to be laid out like the Volume's own."
        return Fit(
            fitting["lps"], [f"The mask's orientation is ambiguous: {why}. {assumed} Pass array_order={choices}."]
        )
    for order, labels in fitting.items():
        note = f"The {bare}'s shape is the file's as {ARRAY_ORDERS[order]} reads it, so the mask is turned to fit."
        return Fit(labels, [] if order == "lps" else [note])
    return Fit(None, [])


def _other_shape(mask: Loaded, image: Image) -> Fit:
    shapes = f"its shape is {array_of(mask).shape} and the image's is {array_of(image.source).shape}"
    return Fit(None, [f"The mask is not shown: {shapes}."])
