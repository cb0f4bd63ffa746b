"""Findings about a scan's values."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.ct.hu import AIR, FAULTS, Verdict, judge
from nbhelpers.ct.slice_order import order_of
from nbhelpers.ct.slopes import REMEDY, describe, rescaled_band
from nbhelpers.ct.stored import finding
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

FAULT_CHECKS = {verdict: f"hu_{verdict.name.lower()}" for verdict in FAULTS}
"""The `check` of each fault's finding."""


def value_findings(array: np.ndarray) -> Iterator[Finding]:
    if array.dtype.kind == "f" and (bad := array.size - int(np.isfinite(array).sum())):
        message = f"There is NaN or infinity in {words.count(bad, 'voxel')} of {array.size}. One makes the loss NaN."
        remedy = f"Find the step that wrote them, or fill them with air: np.where(np.isfinite(x), x, {AIR})."
        yield finding("not_finite", "values", "warning", "holds NaN or infinity", message, remedy)
        array = array[np.isfinite(array)]
    if not array.size:
        return
    # The caller says that this is CT, so a fault counts even with no bone in view.
    verdict = judge(array, strict=False)
    if fault := FAULTS.get(verdict):
        message = f"{fault.cause} The fault is in the file, and the values are left as they are."
        remedy = f"Write the file again in HU, or correct the array x with {fault.correction}."
        yield finding(FAULT_CHECKS[verdict], "values", "warning", fault.headline, message, remedy)
    elif verdict is Verdict.HU_PADDED:
        message = f"The space outside the scan circle is filled with {array.min():g}, far below air ({AIR})."
        remedy = "Clip before you normalise or resample: np.maximum(x, -1024)."
        yield finding("hu_padded", "values", "note", "is padded below air", message, remedy)
    elif verdict is Verdict.UNKNOWN:
        yield from _without_air(float(array.min()), float(array.max()))


def _without_air(low: float, high: float) -> Iterator[Finding]:
    span = f"The values run from {low:g} to {high:g}"
    remedy = "Use the original scan if you need HU. CT windows mean nothing on another scale."
    if low == high:
        yield finding("blank", "values", "warning", "is blank", f"Every voxel is {low:g}.", "Export the scan again.")
    elif low > -20:
        message = f"{span}, with no air ({AIR}) or fat (-100). This may be a normalised scan, a mask or not CT."
        yield finding("not_hu", "values", "warning", "does not look like HU", message, remedy)
    elif low > -500:
        message = f"{span}, with no air ({AIR}). The scan may be windowed, or cropped to inside the body."
        yield finding("no_air", "values", "note", "has no air in it", message, remedy)


def band_findings(array: np.ndarray) -> Iterator[Finding]:
    if band := rescaled_band(array, 0):
        predicate, message = "has slices on another scale than their neighbours", f"In this scan {describe(band)}."
        yield finding("rescaled_band", "values", "warning", predicate, message, REMEDY)


def order_findings(array: np.ndarray) -> Iterator[Finding]:
    if order_of(array, axis=0).is_wrong:
        message = "Neighbouring slices are less alike than slices far apart, as when files are stacked in name order."
        remedy = "Convert the scan again, sorting its slices by position, or read the DICOM series with read_volume."
        yield finding("shuffled_slices", "geometry", "warning", "has its slices out of order", message, remedy)
