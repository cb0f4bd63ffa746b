"""Tell whether a MONAI tensor's affine still describes its voxels.

`permute`, `F.interpolate`, slicing and MONAI's own `Transpose` move voxels and keep the affine. They show as a shape
that the recorded transforms do not account for, so this walks back through that record to the file.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def may_be_erased(tensor: Any) -> bool:
    """Whether a MONAI tensor has no file's metadata, and fastai may be why.

    fastai gives every tensor `set_meta`, and with it makes `as_subclass` share the attributes of the tensor that it
    casts. A transform that builds its result from `as_tensor()` then resets the metadata of its input.
    """
    return (
        hasattr(tensor, "applied_operations") and hasattr(tensor, "set_meta") and "original_affine" not in tensor.meta
    )


def affine_fits(tensor: Any, spatial_axes: slice) -> bool | None:
    """None if a transform changed the shape in a way that its record does not state."""
    meta, histories = tensor.meta, tensor.applied_operations
    shape, strides = np.array(tensor.shape[spatial_axes]), np.array(tensor.stride()[spatial_axes])
    affines = np.asarray(tensor.affine).reshape(-1, 4, 4)
    if not (histories and isinstance(histories[0], list | str)):  # a batch has a list for each item, or "none"
        histories = [histories] * len(affines)
    files: list[Any] = [None] * len(affines)
    if "original_affine" in meta and "spatial_shape" in meta:
        originals = np.asarray(meta["original_affine"]).reshape(-1, 4, 4)
        files = list(zip(originals, np.asarray(meta["spatial_shape"]).reshape(len(originals), -1)[:, :3], strict=True))
    is_permuted = bool((np.diff(strides[shape > 1]) > 0).any())
    fits = [
        _fits(shape, affine[:3, :3], history if isinstance(history, list) else [], file, is_permuted)
        for affine, history, file in zip(affines, histories, files, strict=False)
    ]
    return False if False in fits else None if None in fits else True


def _fits(shape: np.ndarray, steps: Any, history: Sequence[Any], file: Any, is_permuted: bool) -> bool | None:
    """`steps` has a column for each axis: the vector from one voxel to the next. It is None once that is unknown."""
    may_permute = False
    for operation in reversed(history):
        while "class" in operation.get("extra_info", {}):  # a random transform records the plain one that it ran
            operation = operation["extra_info"]
        name, info, before = operation["class"], operation.get("extra_info", {}), np.array(operation["orig_size"])
        if before.shape != shape.shape:
            return None
        earlier = info.get("original_affine", info.get("src_affine"))
        if name in ("Orientation", "SpatialResample", "Spacing") and earlier is not None:
            earlier, is_exact = np.asarray(earlier)[:3, :3], name == "Orientation"
            if steps is not None and not _same_box(steps, shape, earlier, before, 0.1 if is_exact else 2):
                return False
            if is_exact and sorted(shape) != sorted(before):
                return False
            may_permute |= is_exact and (steps is None or _matching_axes(steps, earlier) != [0, 1, 2])
            steps = earlier
        elif name == "Rotate90":
            order = np.arange(3)
            if info["k"] % 2:
                turned = list(info["axes"])
                order[turned] = order[turned[::-1]]
            if (shape[order] != before).any():
                return False
            steps, may_permute = None if steps is None else steps[:, order], True
        elif name in ("Resize", "Zoom") and not info.get("do_padcrop"):
            steps = None if steps is None else steps * shape / before
        elif (change := _size_change(info)) is not None or name == "Flip":
            if (before + (0 if change is None else change) != shape).any():
                return False
        elif (before != shape).any():
            can_resize = "Affine" in name or (operation.get("do_transforms", True) and name != "Zoom")
            return None if can_resize and sorted(before) != sorted(shape) else False
        elif operation.get("do_transforms", True):
            steps = None
        shape = before
    if file is None:
        return True
    # MONAI loads a file in C order, so other strides give away a `permute` of axes that have one size.
    if (is_permuted and not may_permute) or (shape != file[1]).any():
        return False
    return steps is None or _same_box(steps, shape, file[0][:3, :3], shape, 2)


def _size_change(info: Mapping[str, Any]) -> np.ndarray | None:
    """What crops and pads added to each axis. None for another kind of transform."""
    changes = [_size_change(info[part].get("extra_info", {})) for part in ("crop_info", "pad_info") if info.get(part)]
    if "cropped" in info:
        changes.append(-np.reshape(info["cropped"], (-1, 2)).sum(axis=1))
    if "padded" in info:
        changes.append(np.sum(info["padded"], axis=1)[1:])
    known = [np.pad(change, (0, 3 - len(change))) for change in changes if change is not None]
    return np.sum(known, axis=0) if known else None


def _matching_axes(steps: np.ndarray, other: np.ndarray) -> list[int]:
    """For each axis, the other grid's axis that runs most nearly along it."""
    return np.abs(steps.T @ (other / np.linalg.norm(other, axis=0))).argmax(axis=1).tolist()


def _same_box(steps: np.ndarray, shape: np.ndarray, other: np.ndarray, other_shape: np.ndarray, voxels: float) -> bool:
    """Whether two grids are equally long in each direction, to within this many of the larger voxels."""
    axes = _matching_axes(steps, other)
    sizes, other_sizes = np.linalg.norm(steps, axis=0), np.linalg.norm(other, axis=0)[axes]
    apart = np.abs(sizes * shape - other_sizes * other_shape[axes])
    return bool((apart <= voxels * np.maximum(sizes, other_sizes)).all())
