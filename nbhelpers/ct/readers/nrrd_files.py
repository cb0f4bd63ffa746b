"""Read NRRD files, with the voxels attached or beside the header."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.ct.geometry import affine_from
from nbhelpers.ct.readers.arrays import spacing_conflict, three_axes, without_slice_axis, zero_tail
from nbhelpers.ct.stored import Stored, check_size, reading

_SIGNS_TO_LPS = {
    "left-posterior-superior": (1, 1, 1), "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1), "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1), "las": (1, -1, 1),
}  # fmt: skip
_MILLIMETRES = {"meter": 1000, "m": 1000, "cm": 10, "micron": 0.001, "microns": 0.001, "um": 0.001}
_SPATIAL_KINDS = ("domain", "space", "none", "???")


def read_nrrd(path: Path) -> Stored:
    import nrrd

    with reading(path, "an NRRD file"), path.open("rb") as file:
        header = nrrd.read_header(file)
        check_size(path, header["sizes"])
        array = three_axes(path, nrrd.read_data(header, file, str(path), index_order="C"))
        spatial = _spatial_axes(header)
        if (steps := math.prod(header["sizes"][~spatial])) > 1:
            return without_slice_axis(array, steps)
        findings = list(zero_tail(array))
        spacings = np.abs(header["spacings"])[spatial] if "spacings" in header else np.empty(0)
        directions = np.array([row for row in header.get("space directions", []) if _is_given(row)], float)
        if directions.shape != (3, 3):
            return Stored(array, spacing=spacings[::-1].tolist(), findings=findings)
        unit = _MILLIMETRES.get(header.get("space units", ["mm"])[0], 1)
        sizes = np.linalg.norm(directions, axis=1)
        findings += spacing_conflict(sizes.tolist(), spacings.tolist(), ("space directions", "spacings"))
        signs = _SIGNS_TO_LPS.get(header.get("space", "").lower())
        if signs is None:
            return Stored(array, spacing=sizes[::-1] * unit, findings=findings)
        origin = header.get("space origin", np.zeros(3))
        return Stored(array, affine_from(directions[::-1] * signs * unit, origin * signs * unit), findings=findings)


def _spatial_axes(header: dict[str, Any]) -> np.ndarray:
    """For each axis, fastest first, whether it runs through space and not through time or channels."""
    spatial = np.ones(len(header["sizes"]), bool)
    for axis, kind in enumerate(header.get("kinds", [])):
        spatial[axis] &= kind.lower() in _SPATIAL_KINDS
    for axis, direction in enumerate(header.get("space directions", [])):
        spatial[axis] &= _is_given(direction)
    spatial[np.flatnonzero(spatial)[3:]] = False
    return spatial


def _is_given(direction: np.ndarray | None) -> bool:
    return direction is not None and bool(np.isfinite(direction).all())
