"""A scan is not in Hounsfield units when it is loaded. The window then turns it white or grey, and nothing raises."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, LoadedScan, in_hu, require_ct
from nbhelpers.checks.ct.measures import HU, HU_VERDICT
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.matching import inputs_of
from nbhelpers.checks.values.intensities import MEASURES, intensities_of
from nbhelpers.ct.hu import FAULTS, WINDOWED, Verdict, is_windowed
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

MAX_SKIPPED = 0.1
_CORRECTED = " As served it looks like the others, so your code may already correct this."


def find(evidence: Evidence) -> Iterator[Finding]:
    scans, [field, *_] = require_ct(evidence), [*inputs_of(evidence), None]
    right = [row for row, scan in scans.items() if in_hu(scan)]
    served = _verdicts_as_served(evidence, field)
    # Where the served values are still CT, `wrong_hu` judges those.
    scans = {row: scan for row, scan in scans.items() if not served[row] or scan.band}
    for verdict, fault in FAULTS.items():
        rows = [row for row, scan in scans.items() if scan.hu == verdict and not scan.band]
        if rows and right:
            cause = f"As loaded, {len(right):,} scans are in Hounsfield units, and {len(rows):,} not. {fault.cause}"
            yield _finding(evidence, field, scans, rows, right, f"{fault.headline} as loaded", cause, fault.remedy)
        elif len(rows) > len(scans) / 2 and not served.any():
            yield from _all_scans(field, [scans[row] for row in rows], verdict)
    is_usual = len(right) > len(evidence.scan.observations(AS_LOADED)) / 2
    rows = [row for row, scan in scans.items() if is_windowed(scan.low, scan.high, scan.shape)]
    if is_usual and rows:
        first = scans[rows[0]]
        cause = (
            f"As loaded, {evidence.index(rows[0])} holds {words.span(first.low, first.high)}. {WINDOWED.cause} "
            "Your window then acts on it a second time."
        )
        yield _finding(evidence, field, scans, rows, right, WINDOWED.headline, cause, WINDOWED.remedy)


def _verdicts_as_served(evidence: Evidence, field: Field) -> np.ndarray:
    codes = evidence.scan.columns[field].results(HU)
    return np.zeros(len(evidence.scan.state), np.uint8) if codes is None else codes["code"] & HU_VERDICT


def _finding(
    evidence: Evidence,
    field: Field,
    scans: dict[int, LoadedScan],
    rows: list[int],
    right: list[int],
    predicate: str,
    cause: str,
    remedy: str,
) -> Finding:
    corrected = not scans[rows[0]].is_final and _alike_as_served(evidence, field, rows, right)
    skips = len(rows) <= max(MAX_SKIPPED * evidence.read, 2)
    return evidence.blame(
        "values",
        "note" if corrected else "warning",
        rows,
        predicate,
        cause + _CORRECTED * corrected,
        f"{remedy} Or {words.skip(rows)}." if skips else remedy,
        field=field,
        repair=actions.Skip() if skips else None,
    )


def _alike_as_served(evidence: Evidence, field: Field, rows: list[int], right: list[int]) -> bool:
    if (values := intensities_of(evidence.scan, field)) is None:
        return False
    ours, usual = (np.isin(values.rows, each) for each in (rows, right))
    if not ours.any() or not usual.any():
        return False
    for measured in values.mean, values.std, values.low:
        low, high = measured[usual].min(), measured[usual].max()
        margin = max((high - low) / 4, 0.1 * np.median(values.std[usual]))
        if not low - margin <= np.median(measured[ours]) <= high + margin:
            return False
    return True


def _all_scans(field: Field, scans: list[LoadedScan], verdict: Verdict) -> Iterator[Finding]:
    """A window may be meant for the stored values, so only a rescale that nobody looked up is sure to be missing."""
    fault, sure = FAULTS[verdict], all(scan.intercept_unread for scan in scans)
    if sure or scans[0].is_final or scans[0].affine:
        yield Finding(
            "values",
            "warning" if sure else "note",
            f"As loaded, the scans are not in Hounsfield units. {fault.cause}",
            fault.remedy + " If your code allows for this, all is well." * (not sure),
            field=field,
            headline=f"every scan {fault.headline} as loaded",
        )


def _shows_as_served(own: Finding, later: Finding) -> Finding | None:
    covered = later.indices and set(later.indices) <= set(own.indices) and later.kind in ("values", "drift")
    return own if covered and own.severity == "warning" else None


CHECK = Check(
    "loaded_hu",
    "scans that are not in Hounsfield units before the transforms",
    Stage.UNITS,
    find,
    measures=[AS_LOADED, HU, *MEASURES],
    explains={ANY_CHECK: _shows_as_served},
)
