"""Turn a scan to LPS, and compare a mask's place in the patient with its image's."""

from itertools import permutations, product

import numpy as np

from nbhelpers.ct.stored import finding
from nbhelpers.ct.volume import Volume, millimetres
from nbhelpers.model.findings import Finding

TILT_DEGREES = 0.5
OBLIQUE_DEGREES = 10
CORNER_VOXELS = 0.1


def affine_from(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """An affine from the LPS step that each array axis makes, one a row, and the first voxel's position."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.transpose(steps), origin
    return affine


def is_usable(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and abs(np.linalg.det(affine)) > 1e-15)


def to_lps(array: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, ...], str]:
    """Swap and flip axes, never resampling. Return a view, its affine, the axes' order and the stored orientation."""
    directions = _directions(affine)
    # Array axes (z, y, x) should follow the patient's axes 2, 1 and 0.
    order = max(permutations(range(3)), key=lambda axes: np.abs(directions[[2, 1, 0], axes]).sum())
    array, affine = array.transpose(order), affine[:, [*order, 3]]
    letters = {}
    for axis, (forwards, backwards) in enumerate([("S", "I"), ("P", "A"), ("L", "R")]):
        letters[order[axis]] = forwards
        if affine[2 - axis, axis] < 0:
            letters[order[axis]] = backwards
            affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
            affine[:, axis] *= -1
            array = np.flip(array, axis)
    return array, affine, order, letters[2] + letters[1] + letters[0]


def spacing_of(affine: np.ndarray) -> list[float]:
    """Voxel sizes in stored order. Slices are measured along their normal, which differs under a tilt."""
    steps = affine[:3, :3].T
    return [abs(float(steps[0] @ _normal(affine))), float(np.linalg.norm(steps[1])), float(np.linalg.norm(steps[2]))]


def angle_findings(affine: np.ndarray) -> list[Finding]:
    directions = _directions(affine)
    tilt = _degrees(abs(directions[:, 0] @ _normal(affine)))
    if tilt > TILT_DEGREES:
        message = (
            f"The slices are tilted by {tilt:.1f} degrees against the direction in which they are stacked (gantry "
            "tilt). Each slice is right, but the volume is sheared, so shapes across slices are distorted."
        )
        remedy = "For 3-D work, resample onto a square grid using the volume's affine, which interpolates values."
        return [finding("tilt", "geometry", "warning", f"has a gantry tilt of {tilt:.1f} degrees", message, remedy)]
    turn = _degrees(np.abs(directions).max(axis=0).min())
    if turn > OBLIQUE_DEGREES:
        message = f"The scan's axes are turned {turn:.0f} degrees from the patient's, so the array is only roughly LPS."
        remedy = "If the angle matters, resample using the volume's affine, which interpolates values."
        return [finding("oblique", "geometry", "note", f"is oblique by {turn:.0f} degrees", message, remedy)]
    return []


def mask_findings(image: Volume, mask: Volume) -> list[Finding]:
    """Why a mask does not lie on its image, voxel for voxel; empty if it does."""
    remedy = "Check that the mask is this scan's. If so, resample it onto the image with nearest-neighbour values."
    if mask.shape != image.shape:
        message = f"The mask's shape is {mask.shape}, and its image's is {image.shape}."
        return [finding("mask_shape", "geometry", "warning", "has a mask of another shape", message, remedy)]
    if image.affine is not None and mask.affine is not None:
        corners = np.array(list(product(*((0, size - 1) for size in image.shape), [1]))).T
        apart = np.abs(np.linalg.solve(image.affine, mask.affine @ corners) - corners).max()
        if apart <= CORNER_VOXELS:
            return []
        message = f"The mask has its image's shape, but its corners lie up to {apart:.1f} voxels from the image's."
        if image.spacing and mask.spacing and not np.allclose(image.spacing, mask.spacing, rtol=0.01):
            message += f" Its voxels are {millimetres(mask.spacing)}, and the image's {millimetres(image.spacing)}."
        return [finding("mask_position", "geometry", "warning", "has a mask that lies elsewhere", message, remedy)]
    turned = {image.stored_orientation, mask.stored_orientation} - {None, "LPS"}
    if turned:
        message = (
            f"Of the image and its mask, one was turned from {turned.pop()} to LPS on reading. The other has no "
            "orientation and was left as stored, so the two may be flipped against each other."
        )
        remedy = "Look at them with nbh.view_volume(scan, mask=mask), and save both in one format."
        return [finding("mask_orientation", "geometry", "warning", "has a mask that may be flipped", message, remedy)]
    return []


def _directions(affine: np.ndarray) -> np.ndarray:
    return affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)


def _normal(affine: np.ndarray) -> np.ndarray:
    normal = np.cross(affine[:3, 2], affine[:3, 1])
    return normal / np.linalg.norm(normal)


def _degrees(cosine: float) -> float:
    return float(np.degrees(np.arccos(min(cosine, 1))))
