"""A band of slices has another slope or intercept, as when one slice's rescale is applied to the whole series."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, require_ct
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    if bands := {row: scan.band for row, scan in require_ct(evidence).items() if scan.band}:
        rows = list(bands)
        first, last = bands[rows[0]]
        slices = f"slices {first} to {last}" if last > first else f"slice {first}"
        yield evidence.blame(
            "values",
            "warning",
            rows,
            "has slices on another scale than their neighbours",
            f"At {evidence.index(rows[0])}, the anatomy goes on from slice to slice, but all values jump at {slices}.",
            "Each DICOM slice has its own RescaleSlope and RescaleIntercept. Convert the series again, as "
            f"nbh.read_volume does. Or {words.skip(rows)}.",
            repair=actions.Skip(),
        )


CHECK = Check(
    "rescaled_slices", "a band of slices with another slope or intercept", Stage.UNITS, find, measures=[AS_LOADED]
)
