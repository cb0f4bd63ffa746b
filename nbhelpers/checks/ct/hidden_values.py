"""The finding on values that are wrong as loaded, where the transforms may hide the fault or correct it."""

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.matching import inputs_of
from nbhelpers.checks.values.intensities import intensities_of
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

MAX_SKIPPED = 0.1
_CORRECTED = " As served it looks like the others, so your code may already correct this."


def first_input(evidence: Evidence) -> Field:
    """The field for a finding on scans as they are loaded."""
    return next(iter(inputs_of(evidence)), None)


def blame_as_loaded(
    evidence: Evidence, rows: list[int], sound: list[int], predicate: str, cause: str, remedy: str
) -> Finding:
    """It is only a note if the rows are served like the `sound` ones. Pass none of those to rule that out."""
    field = first_input(evidence)
    corrected = _alike_as_served(evidence, field, rows, sound)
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


def _alike_as_served(evidence: Evidence, field: Field, rows: list[int], sound: list[int]) -> bool:
    if (values := intensities_of(evidence.scan, field)) is None:
        return False
    ours, usual = (np.isin(values.rows, each) for each in (rows, sound))
    if not ours.any() or not usual.any():
        return False
    for measured in values.mean, values.std, values.low:
        low, high = measured[usual].min(), measured[usual].max()
        margin = max((high - low) / 4, 0.1 * np.median(values.std[usual]))
        if not low - margin <= np.median(measured[ours]) <= high + margin:
            return False
    return True


def explains_served(own: Finding, later: Finding) -> Finding | None:
    """For `Check.explains`: odd values that other checks see in the same samples have this cause."""
    covered = later.indices and own.covers(later) and later.kind in ("values", "drift")
    return own if covered and own.severity == "warning" else None
