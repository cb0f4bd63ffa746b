"""What the general checks and the views ask of CT. `Subject` says what each answer means."""

import os
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from nbhelpers.checks.ct.loaded import Affine, scans_of
from nbhelpers.checks.ct.measures import HU, HU_VERDICT, VOLUMES
from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct.hu import Verdict
from nbhelpers.ct.volume import Volume
from nbhelpers.model.records import Field
from nbhelpers.scan.table import Scan


def folder_of_scans(path: str | os.PathLike) -> Any:
    from nbhelpers.ct.folder import VolumeFolder  # the readers are slow to import

    return VolumeFolder(path)


def air_if_in_hu(scan: Scan, field: Field) -> Literal["air"] | None:
    if (results := scan.columns[field].results(HU)) is None:
        return None
    verdicts = results["code"] & HU_VERDICT
    return "air" if np.isin(verdicts, (Verdict.HU, Verdict.HU_PADDED)).sum() > np.count_nonzero(verdicts) / 2 else None


def scans(evidence: Evidence) -> dict[int, bool]:
    return {row: bool(scan.hu) and len(scan.shape) == 3 for row, scan in scans_of(evidence).items()}


def series(evidence: Evidence) -> dict[str, dict[int, int]]:
    return {"DICOM series": {row: scan.series for row, scan in scans_of(evidence).items() if scan.series}}


def spacings(evidence: Evidence) -> Iterator[tuple[str, np.ndarray]]:
    """Along the patient's axes, as the files give them."""
    by_row = {row: _spacing(scan.affine) for row, scan in scans_of(evidence).items() if scan.affine}
    by_row |= {row: reads[0].spacing for row, reads in evidence.scan.observations(VOLUMES).items() if reads[0].spacing}
    for axis, letter in enumerate("zyx" if by_row else ""):
        values = np.full(len(evidence.scan.state), np.nan)
        values[list(by_row)] = [round(spacing[axis], 4) for spacing in by_row.values()]
        yield f"spacing in {letter}, mm", values


def _spacing(affine: Affine) -> tuple[float, ...]:
    steps = np.array(affine)[:, :3]
    return tuple(np.linalg.norm(steps, axis=0)[np.abs(steps).argmax(axis=1)][::-1].tolist())


def is_ct(scan: Scan, field: Field) -> bool:
    """A single CT slice needs the viewer's windows too."""
    results = scan.columns[field].results(HU)
    return results is not None and bool(results["code"].any())


def with_spacing(scan: Scan, row: int, voxels: np.ndarray, dataset: Any) -> Volume | None:
    """Adds the file's spacing if the shape is unchanged, and its orientation if no transform can have flipped it."""
    read = next((facts for facts in scan.observations(VOLUMES).get(row, ()) if facts.shape == voxels.shape), None)
    if read is None:
        return None
    in_folder = scan.setup.dataset == "VolumeFolder"  # importing the class would load every CT reader
    untouched = in_folder and getattr(dataset, "transform", 1) is None
    return Volume(voxels, read.spacing, oriented=untouched and read.stored_orientation is not None)
