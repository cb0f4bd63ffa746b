"""A band of slices has another slope or intercept, as when one slice's rescale is applied to the whole series."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, scans_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.ct.slice_order import slice_axis
from nbhelpers.ct.slopes import MIN_SLICES, REMEDY, describe, rescaled_band
from nbhelpers.measure.base import Measure
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form

AIR_BELOW = -800
MIN_SERVED_SIDE = 32


class RescaledBand(Measure):
    name = "rescaled band"
    columns = np.dtype([("slices", "i4", (2,))])
    """The first and the last slice, or -1."""

    def applies_to(self, field: Field, form: Form) -> bool:
        sides = sorted(size for size in form.shape if size != 1)
        return len(sides) == 3 and sides[0] >= MIN_SLICES and sides[1] >= MIN_SERVED_SIDE

    def applies_within(self, low: Any, high: Any) -> Any:
        return (low < AIR_BELOW) & (high > 0)

    def of(self, array: np.ndarray) -> tuple[tuple[int, int]]:
        volume = np.moveaxis(array.squeeze(), slice_axis(array.squeeze().shape), 0)
        # Inside a patch, the anatomy itself can jump from slice to slice. Whole slices have air in their corners.
        is_whole = (volume[:, [0, 0, -1, -1], [0, -1, 0, -1]] < AIR_BELOW).mean() > 0.6
        return ((is_whole and rescaled_band(volume, 0)) or (-1, -1),)


BAND = RescaledBand()


def find(evidence: Evidence) -> Iterator[Finding]:
    # A phantom has too little soft tissue to be recognised as CT, so air is enough.
    bands = {row: scan.band for row, scan in scans_of(evidence).items() if scan.hu or scan.low < AIR_BELOW}
    # Random transforms can blank or scale a block of slices on purpose.
    for field in () if targets.is_random(evidence) else evidence.scan.columns:
        rows, results = targets.results_of(evidence.scan, field, BAND)
        for row, (first, last) in zip(rows.tolist(), results["slices"].tolist(), strict=True):
            bands[row] = bands.get(row) or ((first, last) if first >= 0 else None)
    evidence.require(bands, "No CT scan was seen, as loaded or as served.")
    if found := {row: band for row, band in sorted(bands.items()) if band}:
        rows = np.array(list(found))
        yield evidence.blame(
            "values",
            "warning",
            rows,
            "has slices on another scale than their neighbours",
            f"At {evidence.index(rows[0])}, {describe(found[rows[0]])}.",
            f"{REMEDY} Or {words.skip(rows)}.",
            repair=actions.Skip(),
        )


CHECK = Check(
    "rescaled_slices",
    "a band of slices with another slope or intercept",
    Stage.UNITS,
    find,
    kinds=("values",),
    measures=[AS_LOADED, BAND],
)
