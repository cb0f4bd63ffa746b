"""NaN or infinity, which turns the loss into NaN without any error."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import Outliers, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.tables.columns import named, table_of
from nbhelpers.checks.values.intensities import are_finite, numeric_fields
from nbhelpers.measure.statistics import RANGE
from nbhelpers.measure.tables import COLUMNS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

CAUSES = "Look for a division by a zero range or deviation, the log of 0, or a missing value in a table."


def outliers_in(evidence: Evidence) -> Iterator[Outliers]:
    for field, rows, ranges in numeric_fields(evidence.scan):
        odd = ~are_finite(ranges)
        # An attention mask is meant to hold 0 and minus infinity.
        additive_mask = (ranges["high"] == 0).all() and odd.mean() > 0.5
        if odd.any() and not additive_mask:
            yield Outliers("nonfinite", field, rows[odd], rows[~odd], lambda value: not value.is_finite)


def _step_copes(evidence: Evidence, rows: np.ndarray) -> bool:
    """`unsteady` counts batches that fail after earlier ones, as when the gradients have made the weights NaN."""
    step, tried = evidence.scan.step, np.count_nonzero(evidence.scan.batches.made)
    if not step or not step.returns_loss or step.unsteady or step.tried < tried:
        return False
    failed = [evidence.plan.rows_of(number) for number in evidence.scan.batches.faults]
    return not np.isin(rows, np.concatenate([rows[:0], *failed])).any()


def _columns(evidence: Evidence, field: Field, samples: int) -> str:
    if (table := table_of(evidence, field)) is None:
        return ""
    columns = np.flatnonzero(table.totals["missing"])
    if len(columns) < table.width:
        return named(columns)
    return f"all {table.width:,} columns of that sample" if samples == 1 else "no column in particular"


def find(evidence: Evidence) -> Iterator[Finding]:
    for outliers in outliers_in(evidence):
        field, rows = outliers.field, evidence.blamed(outliers)
        nan = np.isnan(evidence.scan.columns[field].by_measure[RANGE.name]["low"][outliers.rows])
        what = "NaN" if nan.all() else "NaN or infinity" if nan.any() else "infinity"
        total = len(outliers.rows) + len(outliers.agreeing)
        place = "" if field is None else f"{words.named(field)} of "
        found = f"There is {what} in {place}{words.out_of(len(outliers.rows), total)}."
        columns = _columns(evidence, field, len(outliers.rows))
        found += f" It is in {columns}." * bool(columns)
        message = f"{found} One such value is enough to make the loss and the weights NaN."
        if _step_copes(evidence, outliers.rows):
            yield Finding(
                "values",
                "note",
                f"{found} The step gave a finite loss on every batch that holds one, so it masks or replaces them.",
                "All is well if it does so before the loss is computed. Masking the loss afterwards still makes the "
                "gradients NaN.",
                field=field,
                headline=f"{words.named(field)} holds {what}, which the step leaves out",
            )
        elif len(rows):
            remedy = f"{CAUSES} Or {words.skip(rows)}."
            predicate = f"holds {what}" + words.in_field(field)
            yield evidence.blame(
                "values", "warning", rows, predicate, message, remedy, field=field, repair=actions.Skip()
            )
        elif len(outliers.agreeing):
            yield evidence.by_chance(
                "values", "warning", outliers.rows, f"{words.named(field)} holds {what}", field=field
            )
        else:
            yield Finding(
                "values", "warning", message, CAUSES, field=field, headline=f"{words.named(field)} always holds {what}"
            )


CHECK = Check(
    "nonfinite_values",
    "NaN and infinity",
    Stage.VALUES,
    find,
    kinds=("values",),
    measures=[RANGE, COLUMNS],
    rereads=lambda evidence: suspicions(outliers_in(evidence)),
)
