"""A mask's affine is not its image's, so whatever follows the affines puts the mask somewhere else."""

import itertools
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, LoadedMask, LoadedScan, masks_of, scans_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import first_mask
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Severity

TOLERANCE = 0.5
"""In voxels."""


def find(evidence: Evidence) -> Iterator[Finding]:
    scans = scans_of(evidence)
    pairs = {row: (scans[row], mask) for row, mask in masks_of(evidence).items() if row in scans}
    pairs = {row: (a, b) for row, (a, b) in pairs.items() if a.affine and b.affine and a.shape == b.shape}
    evidence.require(pairs, "No scan and mask of one size were loaded with their affines.")
    offsets = {row: _offsets(*pair) for row, pair in pairs.items()}
    if not (rows := [row for row, (voxels, _, _) in offsets.items() if voxels > TOLERANCE]):
        return
    _, distance, is_turned = offsets[rows[0]]
    message = (
        f"At {evidence.index(rows[0])}, the mask has its scan's size, but "
        + ("its axes run another way. " if is_turned else f"its affine puts it up to {distance:.3g} mm away. ")
        + "A step that follows the affines, such as resampling, then treats the two differently."
    )
    remedy = "If the voxels belong together, save the mask with its scan's affine. If not, resample it to the scan."
    field = first_mask(evidence)
    if len(rows) > len(pairs) / 2:
        remedy += " If your code uses no affine, all is well."
        yield Finding(
            "geometry", "note", message, remedy, field, headline="most masks have another affine than their scan"
        )
        return
    # Reorienting both to the same axes lines up a mask that is only stored another way round.
    severity: Severity = "note" if all(offsets[row][2] for row in rows) else "warning"
    predicate, remedy = "has a mask whose affine is not its scan's", f"{remedy} Or {words.skip(rows)}."
    yield evidence.blame("geometry", severity, rows, predicate, message, remedy, field=field, repair=actions.Skip())


def _offsets(scan: LoadedScan, mask: LoadedMask) -> tuple[float, float, bool]:
    """How far the corners are apart in voxels and in mm, and whether they are the same corners in another order."""
    corners = np.array([(*corner, 1) for corner in itertools.product(*((0, size - 1) for size in scan.shape))])
    own, other = (corners @ np.array(each.affine).T for each in (scan, mask))
    voxel = max(float(np.linalg.norm(np.array(scan.affine)[:, :3], axis=0).min()), 1e-9)
    distances = np.linalg.norm(own[:, None] - other, axis=2)
    apart = float(distances.diagonal().max())
    return apart / voxel, apart, bool(distances.min(axis=1).max() <= TOLERANCE * voxel)


CHECK = Check(
    "mask_affines",
    "a mask whose affine is not its scan's",
    Stage.GEOMETRY,
    find,
    kinds=("geometry",),
    measures=[AS_LOADED],
)
