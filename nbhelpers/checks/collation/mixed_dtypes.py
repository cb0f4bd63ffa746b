"""Samples disagree in dtype. Collation then promotes, wraps round or raises, depending on order and on workers."""

from collections.abc import Iterator

import numpy as np
import torch

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import Difference, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.fixes.convert import promoted
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.model.records import Flaw

_OF_LISTS = {"int": torch.int64, "float": torch.float64}


def find(evidence: Evidence) -> Iterator[Finding]:
    pairings = evidence.scan.confirmation.pairings
    for difference in evidence.differing("dtype"):
        if _all_numeric(difference):
            reaches_batch = any(
                row in pairings and pairings[row].changes_dtypes for row in difference.rows[:50].tolist()
            )
            if not evidence.setup.collate or reaches_batch:
                yield _mixed(evidence, difference)
    if evidence.setup.batched and not evidence.setup.collate:
        for difference in evidence.differing("flaw"):
            if Flaw.OVERFLOW in difference.variants:
                yield _too_large(evidence, difference, difference.variants[Flaw.OVERFLOW])


def _dtype(name: str) -> torch.dtype | None:
    dtype = _OF_LISTS.get(name, getattr(torch, name, None))
    return dtype if isinstance(dtype, torch.dtype) else None


def _all_numeric(difference: Difference) -> bool:
    """Arrays of strings or objects are a matter of type. Lists of words among lists of numbers are not found there."""
    return all(_dtype(name) or name in ("str", "RGB", "L") for name in difference.groups)


def _common(names: list[str]) -> torch.dtype | None:
    dtypes = [_dtype(name) for name in names]
    return None if None in dtypes else promoted(filter(None, dtypes))


def _effect(evidence: Evidence, difference: Difference) -> tuple[Severity, str]:
    names = list(difference.groups)
    common, arrays = _common(names), evidence.form(difference.field, difference.rows[0]).is_array
    seen = any(
        fault.field == difference.field and fault.stage == "collate" for fault in evidence.scan.batches.faults.values()
    )
    if not evidence.samples_meet:
        return "warning", "The dtype changes from batch to batch."
    if common is None or (
        arrays and any(name in ("uint16", "uint32", "uint64") for name in names) and not common.is_floating_point
    ):
        return "error" if seen else evidence.severity(difference.rows), "torch cannot put these in one tensor."
    if arrays and evidence.setup.num_workers:
        rule = "In a worker, a batch takes the dtype of its first sample"
        if not all(torch.can_cast(common, _dtype(name) or common) for name in names):
            return evidence.severity(difference.rows), f"{rule}, and torch raises if another sample does not fit in it."
        return "warning", f"{rule}, and the others are cast to it silently{_casting_example(evidence, difference)}."
    if seen and not arrays:
        return "error", "torch cannot put these in one tensor."
    return "warning", "A batch that mixes them is promoted silently, so the dtype changes from batch to batch."


def _casting_example(evidence: Evidence, difference: Difference) -> str:
    ranges = evidence.scan.columns[difference.field].results(RANGE)
    if ranges is None:
        return ""
    rows = np.concatenate([difference.rows, difference.agreeing])
    for name in difference.groups:
        for value in (ranges["high"][rows].max(), ranges["low"][rows].min()):
            dtype = _dtype(name)
            if dtype is not None and np.isfinite(value):
                exact = torch.tensor(value, dtype=torch.float64)
                cast = (exact if dtype.is_floating_point else exact.long()).to(dtype).item()
                if abs(cast - value) > 0.01 * abs(value):
                    return f": as {name}, {words.number(value)} becomes {words.number(cast)}"
    return ""


def _harmless_dtype(evidence: Evidence, difference: Difference) -> torch.dtype | None:
    """The dtype to cast a field to. It changes no whole number, and does not round the majority's values."""
    common, ranges = _common(list(difference.groups)), evidence.scan.columns[difference.field].results(RANGE)
    if common is None or not common.is_floating_point or ranges is None:
        return common
    # A stray float64 among float32 should not make the whole field float64, which most models refuse.
    narrowest = torch.float32 if difference.usual == "float32" else common
    for dtype in (narrowest, torch.promote_types(narrowest, torch.float32)):
        cast = [rows for name, rows in difference.groups.items() if _dtype(name) != dtype]
        ends = np.abs([ranges[end][np.concatenate(cast)] for end in ("low", "high")])
        # Past 2 / eps, a float skips whole numbers, such as the seconds of a timestamp.
        if ends[np.isfinite(ends)].max(initial=0) <= 2 / torch.finfo(dtype).eps:
            return dtype
    return torch.float64


def _mixed(evidence: Evidence, difference: Difference) -> Finding:
    field, rows = difference.field, evidence.blamed(difference)
    severity, effect = _effect(evidence, difference)
    shares = [f"{name} in {words.count(len(group), 'sample')}" for name, group in difference.groups.items()]
    message = f"{words.sentence(f'{words.named(field)} is {words.listed(shares)}')} {effect}"
    common = _harmless_dtype(evidence, difference)
    name = str(common).removeprefix("torch.")
    remedy = "Give the field one dtype in the dataset" + (f", or cast it to {name} when collating." if common else ".")
    repair = actions.Collate.field(field, "Stack", dtype=name) if common and not evidence.setup.collate else None
    if not len(rows):
        headline = f"{words.named(field)} has mixed dtypes"
        return Finding("dtype", severity, message, remedy, field=field, headline=headline, repair=repair)
    what = next(iter(difference.variants)) if len(difference.variants) == 1 else "another dtype"
    predicate = f"has {what} instead of {difference.usual}" + words.in_field(field)
    return evidence.blame("dtype", severity, rows, predicate, message, remedy, field=field, repair=repair)


def _too_large(evidence: Evidence, difference: Difference, rows: np.ndarray) -> Finding:
    field = difference.field
    message = (
        f"In {words.count(len(rows), 'sample')}, {words.named(field)} holds an integer that does not fit in int64."
    )
    remedy = "If it is an id or a hash, return it as a string, or keep the field as a list."
    repair = actions.Collate.field(field, "Keep")
    if len(blamed := np.intersect1d(rows, evidence.blamed(difference))):
        predicate = f"has too large an integer in {words.named(field)}"
        return evidence.blame("dtype", "error", blamed, predicate, message, remedy, field=field, repair=repair)
    headline = f"{words.named(field)} is too large for int64"
    return Finding("dtype", "error", message, remedy, field=field, headline=headline, repair=repair)


CHECK = Check(
    "mixed_dtypes",
    "samples of another dtype",
    Stage.SHAPES,
    find,
    kinds=("dtype",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("dtype", "flaw")),
)
