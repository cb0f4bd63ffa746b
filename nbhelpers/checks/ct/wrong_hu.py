"""CT values are shifted or wrapped round; a scan is blank or windowed; or slices are out of order."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.measures import HU, HU_SHUFFLED, HU_VERDICT, HU_WEAK
from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct.hu import FAULTS, WINDOWED, Verdict, is_windowed
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

_DENSEST_AIR = -900
_WHOLE_SCANS = 0.95
_CORRECTIONS = {
    Verdict.RESCALE_SKIPPED: actions.RestoreHU(add=-1024),
    Verdict.RESCALE_TWICE: actions.RestoreHU(add=1024),
    Verdict.PLUS_32768: actions.RestoreHU(add=-32768),
    Verdict.PLUS_8192: actions.RestoreHU(add=-8192),
    Verdict.MINUS_8192: actions.RestoreHU(add=8192),
    Verdict.CAST_TO_UINT16: actions.RestoreHU(signed_bits=16),
    Verdict.UNSIGNED_12_BIT: actions.RestoreHU(signed_bits=12),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, column in evidence.scan.columns.items():
        if (results := column.results(HU)) is not None and results["code"].any():
            codes = np.where(evidence.scan.fine, results["code"], 0)
            right = int(np.isin(codes & HU_VERDICT, (Verdict.HU, Verdict.HU_PADDED)).sum())
            yield from _scale(evidence, field, codes, right, int((evidence.scan.fine & (column.ids > 0)).sum()))
            yield from _blank(evidence, field, right)
            yield from _windowed(evidence, field, codes, right)
            yield from _padding(evidence, field, codes)
            yield from _order(evidence, field, codes)


def _scale(evidence: Evidence, field: Field, codes: np.ndarray, right: int, total: int) -> Iterator[Finding]:
    verdicts = codes & HU_VERDICT
    for verdict, fault in FAULTS.items():
        rows = np.flatnonzero(verdicts == verdict)
        sure = int((codes == verdict).sum())
        # Weak evidence is enough if other samples show that this field is CT. Otherwise most must have the fault.
        known_ct = right >= total / 4
        if not len(rows) or not (known_ct or (sure >= total / 4 and len(rows) >= total / 2)):
            continue
        remedy = f"{fault.remedy} The values can also be corrected as they are read, and nothing is lost."
        repair = _CORRECTIONS[verdict]
        subject = words.in_field(field)
        if right:
            message = (
                f"The values are in Hounsfield units in {words.count(right, 'sample')}, but not in {len(rows):,}. "
            )
            message += fault.cause
            yield evidence.blame(
                "values", "warning", rows, fault.headline + subject, message, remedy, field=field, repair=repair
            )
        else:
            message = (
                f"{words.sentence(f'{words.named(field)} looks like CT, but is not in Hounsfield units')} {fault.cause}"
            )
            headline = f"every sample {fault.headline}{subject}"
            yield Finding("values", "warning", message, remedy, field=field, headline=headline, repair=repair)


def _blank(evidence: Evidence, field: Field, right: int) -> Iterator[Finding]:
    """A patch or a slice can be all air, but no part of a scan is all one other value."""
    column, fine = evidence.scan.columns[field], evidence.scan.fine
    low, high = (column.by_measure[RANGE.name][end] for end in ("low", "high"))
    rows = np.flatnonzero(fine & (low == high) & (low > _DENSEST_AIR) & np.isfinite(low))
    if len(rows) and right > fine.sum() / 2:
        yield evidence.blame(
            "values",
            "warning",
            rows,
            "is a blank scan" + words.in_field(field),
            f"At {evidence.index(rows[0])}, every value of {words.named(field)} is {low[rows[0]]:g}. "
            "Most samples are CT scans, with air and tissue.",
            f"Look for a fallback that returns zeros, or an empty scan that was padded. Or {words.skip(rows)}.",
            field=field,
            repair=actions.Skip(),
        )


def _windowed(evidence: Evidence, field: Field, codes: np.ndarray, right: int) -> Iterator[Finding]:
    """Only among whole scans: patches of soft tissue have narrow ranges, and some would look windowed by chance."""
    column, fine = evidence.scan.columns[field], evidence.scan.fine
    if right <= fine.sum() / 2:
        return
    unjudged = {row: column.value(row) for row in np.flatnonzero(fine & (codes & HU_VERDICT == 0)).tolist()}
    rows = [row for row, held in unjudged.items() if is_windowed(held.low, held.high, held.form.shape)]
    if rows and len(unjudged) - len(rows) <= (1 - _WHOLE_SCANS) * right:
        first = unjudged[rows[0]]
        yield evidence.blame(
            "values",
            "warning",
            rows,
            WINDOWED.headline + words.in_field(field),
            f"At {evidence.index(rows[0])}, {words.named(field)} holds {words.span(first.low, first.high)}. "
            f"{WINDOWED.cause}",
            f"{WINDOWED.remedy} Or {words.skip(rows)}.",
            field=field,
            repair=actions.Skip(),
        )


def _padding(evidence: Evidence, field: Field, codes: np.ndarray) -> Iterator[Finding]:
    rows = np.flatnonzero(codes & HU_VERDICT == Verdict.HU_PADDED)
    if len(rows):
        lowest = evidence.scan.columns[field].value(int(rows[0])).low
        where = words.and_more(evidence.index(rows[0]), len(rows))
        yield Finding(
            "values",
            "note",
            f"At {where}, {words.named(field)} is filled with {lowest:g} outside the scan "
            "circle. That is far below air, and it skews any scaling by minimum, mean or deviation.",
            "Clip the values at -1024 before scaling them.",
            field=field,
            headline="the corners are padded below air",
            code="from nbhelpers import fixes\n\ndef clip_at_air(x):\n    return x.clip(-1024, None)\n\n"
            f"loader = fixes.rebuild(loader, dataset=fixes.Transformed(loader.dataset, clip_at_air, {field!r}))",
        )


def _order(evidence: Evidence, field: Field, codes: np.ndarray) -> Iterator[Finding]:
    rows = np.flatnonzero(codes & HU_SHUFFLED)
    if not len(rows):
        return
    message = (
        f"In {words.count(len(rows), 'volume')}, neighbouring slices of {words.named(field)} are far apart in the body."
    )
    remedy = "Sort DICOM files by position, as nbh.read_volume does. By name, 10 comes before 2."
    if len(rows) <= np.count_nonzero(codes & ~np.uint8(HU_WEAK)) / 2:
        predicate = "has its slices out of order"
        yield evidence.blame("values", "warning", rows, predicate, message, remedy, field=field, repair=actions.Skip())
    else:
        yield Finding("values", "warning", message, remedy, field=field, headline="the slices are out of order")


def _seen_in_the_file(own: Finding, later: Finding) -> Finding | None:
    """`read_volume` reports the same wrong values, for the file that they come from."""
    within = not own.indices or (later.indices and set(later.indices) <= set(own.indices))
    return own if within and (later.kind, later.severity) == ("values", own.severity) else None


CHECK = Check(
    "wrong_hu",
    "CT values that are not in Hounsfield units, blank scans and shuffled slices",
    Stage.UNITS,
    find,
    measures=[HU],
    explains={"scan_geometry": _seen_in_the_file},
)
