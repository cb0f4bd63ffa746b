"""A sample holds a value outside the set or the range that `expect` gives its field."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import Suspects, in_same_field, rereading, results_of
from nbhelpers.checks.tables.columns import table_of
from nbhelpers.checks.values.unmet_expectation import Allowed, Expected, allowed_text
from nbhelpers.measure.base import Measure
from nbhelpers.measure.block import MAX_TEXT
from nbhelpers.measure.forms import TEXTS
from nbhelpers.measure.tables import as_table
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkFractions, MarkValues
from nbhelpers.model.records import Field, Form

_LATER_CHECKS = ("stray_classes", "stray_mask_values", "masks_of_255", "blurred_masks", "divided_masks", "off_scale")


class Unexpected(Measure):
    """Whether one field holds values that are not allowed, the lowest and the highest, and the first's column."""

    columns = np.dtype([("any", "?"), ("low", "f8"), ("high", "f8"), ("column", "i4")])

    def __init__(self, field: Field, allowed: Allowed) -> None:
        self.name = f"unexpected values of {field}"  # type: ignore[misc]
        self._field = field
        self._allowed = allowed if isinstance(allowed, range) else [v for v in allowed if not isinstance(v, str)]

    def applies_to(self, field: Field, form: Form) -> bool:
        return field == self._field and form.family not in TEXTS

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        if array.ndim == 2:  # it may be a window, whose columns have to stay in place
            return self.of_stack(array[None])[0].item()
        flat = array.ravel("K")  # skip values that repeat their neighbour, which is most of a mask
        return self.of_stack(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])[None])[0].item()

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        flat, allowed = stacked.reshape(len(stacked), -1), self._allowed
        with np.errstate(invalid="ignore"):
            if isinstance(allowed, range):
                low, high = sorted((allowed[0], allowed[-1]))
                values = flat.astype(float)
                odd = ~((values >= low) & (values <= high) & ((values - low) % allowed.step == 0))
            else:  # 0.1 as float32 is not Python's 0.1
                odd = ~np.isin(flat, np.array(allowed, flat.dtype if flat.dtype.kind == "f" else None))
                values = flat.astype(float)
        ends = values.min(axis=1, where=odd, initial=np.inf), values.max(axis=1, where=odd, initial=-np.inf)
        column = (
            as_table(odd.reshape(stacked.shape)).any(axis=1).argmax(axis=1)
            if stacked.ndim in (2, 3)
            else [0] * len(flat)
        )
        return np.rec.fromarrays([odd.any(axis=1), *ends, column], self.columns)


def measures_for(expect: Mapping[Field, Expected]) -> dict[Field, Unexpected]:
    return {field: Unexpected(field, each.values) for field, each in expect.items() if each.values is not None}


def _suspects(evidence: Evidence, field: Field, measure: Unexpected) -> Suspects | None:
    """None where the samples have no values in this field."""
    if (column := evidence.scan.columns.get(field)) is None:
        return None
    rows, results = results_of(evidence.scan, field, measure)
    allowed = evidence.expect[field].values
    previews = set() if isinstance(allowed, range) else {each for each in allowed if isinstance(each, str)}
    texts = np.flatnonzero(evidence.scan.fine & column.where(lambda form: form.family == "text")).tolist()
    if max(map(len, previews), default=0) > MAX_TEXT or not len(rows) + len(texts):
        return None
    odd = np.union1d(rows[results["any"]], [row for row in texts if column.text_at(row) not in previews]).astype(int)

    def shows_in(reading: Mapping[Field, Any]) -> bool:
        result = reading[field].results.get(measure.name)
        return reading[field].form.family == "text" if result is None else bool(result["any"])

    return Suspects("unexpected", field, odd, len(rows) + len(texts), shows_in, (measure,))


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    found = (_suspects(evidence, *item) for item in measures_for(evidence.expect).items())
    return (suspects for suspects in found if suspects and len(suspects.rows))


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(measures := measures_for(evidence.expect), "No set or range of values was given in expect=.")
    evidence.require(evidence.scan.fine.any(), "No sample could be read.")
    for field, measure in measures.items():
        if (suspects := _suspects(evidence, field, measure)) is None:
            yield _unchecked(evidence, field)
        elif len(suspects.rows):
            yield _finding(evidence, suspects, measure)


def _finding(evidence: Evidence, suspects: Suspects, measure: Unexpected) -> Finding:
    field, row = suspects.field, int(suspects.rows[0])
    column, allowed = evidence.scan.columns[field], allowed_text(evidence.expect[field].values)
    remedy = "Correct the values at their source, or map them to expected ones as they are read."
    highlight: MarkValues | MarkFractions | None = None
    if column.form(row).family == "text":
        held = repr(column.text_at(row))
    else:
        results = column.by_measure[measure.name][suspects.rows]
        ends = np.unique([results["low"][0], results["high"][0]])
        held = words.listed([f"{end:.6g}" if end % 1 else f"{end:.0f}" for end in ends.tolist()])
        held += f", first in column {results['column'][0]}" * bool(table_of(evidence, field))
        whole = np.unique(results[["low", "high"]].tolist())
        if any(end % 1 > 0 for end in ends.tolist()):
            highlight, remedy = MarkFractions(), f"{remedy} A range holds whole numbers only."
        else:
            highlight = MarkValues(tuple(whole[np.isfinite(whole)][:32].tolist()))
    message = (
        f"In {suspects.share}, {words.named(field)} holds a value outside {allowed}. "
        f"At {evidence.index(row)}, it holds {held}."
        + " That is in the sample, before the collate function."
        * bool(evidence.setup.collate)
    )
    return suspects.finding(
        evidence, "warning", "holds an unexpected value", message, remedy, kind="expectation", highlight=highlight
    )


def _unchecked(evidence: Evidence, field: Field) -> Finding:
    names = [name for name in evidence.scan.leaves() if name is not None]
    close = [name for name in difflib.get_close_matches(field or "", names, 1) if name != field]
    made = bool(evidence.setup.collate) and any(
        part.field == field for each in evidence.scan.batches.anatomies for part in each
    )
    return Finding(
        "expectation",
        "note" if made else "warning",
        f"Values are checked in the samples, where {words.named(field)} holds no numbers or short texts. "
        + (f"Their fields are {words.quoted(names)}." if names else "They have no fields."),
        f"Did you mean {close[0]!r}?"
        if close
        else "Name a field of the samples. What the collate function makes is checked by the model itself, with step=.",
        field=field,
        headline=f"the values of {words.named(field)} could not be checked",
    )


CHECK = Check(
    "unexpected_values",
    "values that expect= does not allow",
    Stage.VALUES,
    find,
    kinds=("expectation",),
    measures_given=lambda given: list(measures_for(given.expect).values()),
    rereads=rereading(suspects_in),
    explains=dict.fromkeys(_LATER_CHECKS, in_same_field),
)
