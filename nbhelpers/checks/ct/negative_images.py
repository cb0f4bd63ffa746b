"""Some DICOM files are MONOCHROME1, whose lowest value means white. pydicom does not invert them."""

from collections.abc import Iterator

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.ct.hidden_values import blame_as_loaded, explains_served
from nbhelpers.checks.ct.loaded import AS_LOADED, scans_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.values.intensities import MEASURES
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    marks = {row: scan.is_monochrome1 for row, scan in scans_of(evidence).items() if scan.is_monochrome1 is not None}
    evidence.require(marks, "No image was read with pydicom.")
    rows, others = ([row for row, mark in marks.items() if mark is wanted] for wanted in (True, False))
    if rows and others:
        cause = (
            f"The files of {words.count(len(rows), 'sample')} are MONOCHROME1, where the lowest value is white, and "
            f"those of {len(others):,} are MONOCHROME2. pydicom's pixel_array does not invert them."
        )
        remedy = 'Where file.PhotometricInterpretation == "MONOCHROME1", invert the pixels: x.max() + x.min() - x.'
        yield blame_as_loaded(evidence, rows, others, "is a negative as loaded", cause, remedy)


CHECK = Check(
    "negative_images",
    "MONOCHROME1 files among MONOCHROME2 ones",
    Stage.VALUES,
    find,
    kinds=("values",),
    measures=[AS_LOADED, *MEASURES],
    explains={ANY_CHECK: explains_served},
)
