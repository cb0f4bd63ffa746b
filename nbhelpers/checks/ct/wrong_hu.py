"""CT values are not Hounsfield units: they are shifted or wrapped round, or a scan is blank, windowed or padded.

Each sample is judged once: as served, or as loaded where a window has hidden its scale.
"""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.ct.hidden_values import blame_as_loaded, explains_served, first_input
from nbhelpers.checks.ct.loaded import AS_LOADED, LoadedScan, scans_of
from nbhelpers.checks.ct.measures import HU, HU_VERDICT, VOLUMES
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.values.intensities import MEASURES
from nbhelpers.ct.hu import FAULTS, WINDOWED, Verdict, is_windowed
from nbhelpers.ct.values import FAULT_CHECKS
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

_DENSEST_AIR = -900
_WHOLE_SCANS = 0.95
_ABOVE_ANY_METAL = 40_000


def find(evidence: Evidence) -> Iterator[Finding]:
    scan, loaded = evidence.scan, _read_as_ct(evidence) | scans_of(evidence)
    served = {field: results for field, column in scan.columns.items() if (results := column.results(HU)) is not None}
    is_ct = bool(loaded) and sum(bool(each.hu) for each in loaded.values()) >= len(loaded) / 4
    evidence.require(served or is_ct, "No field holds values like those of CT, as served or as loaded.")
    is_judged = np.zeros(len(scan.state), bool)
    for field, results in served.items():
        if (codes := np.where(scan.fine, results["code"], 0)).any():
            is_judged |= codes > 0
            right = int(np.isin(codes, (Verdict.HU, Verdict.HU_PADDED)).sum())
            yield from _scale(evidence, field, codes, right, int((scan.fine & (scan.columns[field].ids > 0)).sum()))
            yield from _blank(evidence, field, right)
            yield from _windowed(evidence, field, codes, right)
            yield from _padding(evidence, field, codes)
    if is_ct:
        yield from _as_loaded(evidence, loaded, is_judged)


def _read_as_ct(evidence: Evidence) -> dict[int, LoadedScan]:
    """What `read_volume` found. The scan does not see its files being loaded."""
    scans, fine = {}, evidence.scan.fine
    for row, (facts, *_) in evidence.scan.observations(VOLUMES).items():
        checks = {each.check for each in facts.findings if each.kind == "values" and each.severity != "note"}
        faults = [verdict for verdict, check in FAULT_CHECKS.items() if check in checks]
        verdict = faults[0] if faults else Verdict.UNKNOWN if checks else Verdict.HU
        scans[row] = LoadedScan(facts.shape, np.nan, np.nan, verdict, is_final=False)
    return {row: each for row, each in scans.items() if fine[row]}


def _as_loaded(evidence: Evidence, loaded: dict[int, LoadedScan], is_judged: np.ndarray) -> Iterator[Finding]:
    right = [row for row, scan in loaded.items() if Verdict(scan.hu).is_hu]
    scans = {row: scan for row, scan in loaded.items() if not is_judged[row] and not scan.band}

    def blame(rows: list[int], predicate: str, cause: str, remedy: str) -> Finding:
        # The dataset's own code can correct a file, but not what has gone into the transforms.
        return blame_as_loaded(evidence, rows, [] if scans[rows[0]].is_final else right, predicate, cause, remedy)

    for verdict, fault in FAULTS.items():
        if not (rows := [row for row, scan in scans.items() if scan.hu == verdict]):
            continue
        # A window may be meant for stored values, unless read_volume gave them or no code looked their rescale up.
        sure = all(scans[row].intercept_unread or row in evidence.scan.observations(VOLUMES) for row in rows)
        first = scans[rows[0]]
        if right:
            cause = f"As loaded, {len(right):,} scans are in Hounsfield units, and {len(rows):,} not. {fault.cause}"
            yield blame(rows, f"{fault.headline} as loaded", cause, fault.remedy)
        elif len(rows) > len(scans) / 2 and not is_judged.any() and (sure or first.is_final or first.affine):
            yield Finding(
                "values",
                "warning" if sure else "note",
                f"As loaded, the scans are not in Hounsfield units. {fault.cause}",
                fault.remedy + " If your code allows for this, all is well." * (not sure),
                field=first_input(evidence),
                headline=f"every scan {fault.headline} as loaded",
            )
    rows = [row for row, scan in scans.items() if is_windowed(scan.low, scan.high, scan.shape)]
    if rows and len(right) > max(len(loaded), len(evidence.scan.observations(AS_LOADED))) / 2:
        first = scans[rows[0]]
        cause = f"As loaded, {evidence.index(rows[0])} holds {words.span(first.low, first.high)}. {WINDOWED.cause}"
        yield blame(rows, WINDOWED.headline, f"{cause} Your window then acts on it a second time.", WINDOWED.remedy)


def _scale(evidence: Evidence, field: Field, codes: np.ndarray, right: int, total: int) -> Iterator[Finding]:
    verdicts = codes & HU_VERDICT
    for verdict, fault in FAULTS.items():
        rows = np.flatnonzero(verdicts == verdict)
        sure = int((codes == verdict).sum())
        # A fault with no bone in view counts if this field is known to be CT. Otherwise most samples must have it.
        known_ct = right >= total / 4 or evidence.scan.observations(VOLUMES).keys() >= set(rows.tolist())
        if not len(rows) or not (known_ct or (sure >= total / 4 and len(rows) >= total / 2)):
            continue
        remedy = f"{fault.remedy} The values can also be corrected as they are read, and nothing is lost."
        repair = actions.RestoreHU(add=-fault.offset, signed_bits=fault.signed_bits)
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
    """Samples of one constant value, unless that is air: a patch or a slice may lie outside the body."""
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
    highs = evidence.scan.columns[field].by_measure[RANGE.name]["high"]
    rows = np.flatnonzero(
        np.isin(codes, (Verdict.HU, Verdict.HU_PADDED)) & (highs > _ABOVE_ANY_METAL) & (highs < 2**16)
    )
    if len(rows):
        yield Finding(
            "values",
            "warning",
            f"At {words.and_more(evidence.index(rows[0]), len(rows))}, {words.named(field)} holds {highs[rows[0]]:g} "
            "among Hounsfield units. That marks the space outside the scan circle, and a window shows it as bone.",
            "Set the pixels that equal the file's PixelPaddingValue to -1000, as nbh.read_volume does.",
            field=field,
            headline="the padding is served far above bone",
        )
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


def _seen_in_the_file(own: Finding, later: Finding) -> Finding | None:
    """`read_volume` also reports a blank, windowed or padded scan, for the file that it comes from."""
    within = not own.indices or (later.indices and own.covers(later))
    return own if within and (later.kind, later.severity) == ("values", own.severity) else None


CHECK = Check(
    "wrong_hu",
    "CT values that are not in Hounsfield units, and blank scans",
    Stage.UNITS,
    find,
    kinds=("values",),
    measures=[HU, AS_LOADED, VOLUMES, *MEASURES],
    explains={"scan_geometry": _seen_in_the_file, ANY_CHECK: explains_served},
)
