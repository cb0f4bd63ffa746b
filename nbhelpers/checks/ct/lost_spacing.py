"""A scan was saved without its spacing, so resampling it changes the size of the anatomy."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.hidden_values import first_input
from nbhelpers.checks.ct.loaded import AS_LOADED, scans_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct.volume import millimetres
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

MIN_SCANS = 3
OTHER_EXTENT = 1.6


def find(evidence: Evidence) -> Iterator[Finding]:
    scans = {row: scan for row, scan in scans_of(evidence).items() if scan.affine}
    evidence.require(len(scans) >= MIN_SCANS, f"It needs {MIN_SCANS} scans that were loaded with their affine.")
    affines = np.array([scan.affine for scan in scans.values()])
    spacings = np.linalg.norm(affines[:, :, :3], axis=1)
    is_unit = np.isclose(spacings, 1).all(axis=1)
    if not is_unit.any() or is_unit.mean() >= 0.5:
        return
    # A scan may really have been resampled to 1 mm. It then has an origin, and covers as much as the others.
    extents = np.sort(spacings * [scan.shape for scan in scans.values()], axis=1)[:, 1]
    ratios = extents / np.median(extents[~is_unit])
    has_origin = np.abs(affines[:, :, 3]).max(axis=1) > 0
    is_odd = (np.maximum(ratios, 1 / ratios) > OTHER_EXTENT) | (~has_origin & has_origin[~is_unit].all())
    if len(rows := np.array(list(scans))[is_unit & is_odd]):
        usual = millimetres(tuple(np.median(spacings[~is_unit], axis=0)))
        yield evidence.blame(
            "geometry",
            "warning",
            rows,
            "has lost its spacing",
            f"At {evidence.index(rows[0])}, the file gives voxels of exactly 1 mm, which is the default of a file "
            f"without a spacing. Most scans have about {usual}, so resampling gives this one the wrong size.",
            f"Save it again with the original's affine, or with CopyInformation in SimpleITK. Or {words.skip(rows)}.",
            field=first_input(evidence),
            repair=actions.Skip(),
        )


CHECK = Check(
    "lost_spacing",
    "scans that were saved without their spacing",
    Stage.GEOMETRY,
    find,
    kinds=("geometry",),
    measures=[AS_LOADED],
)
