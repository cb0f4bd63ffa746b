"""A column writes "missing" as a number such as -999, which the model takes for a measurement."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.tables.columns import MIN_ROWS, named, required_tables
from nbhelpers.measure.tables import COLUMNS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.tables import Table

FAR = 3
"""Times the span of the column's other values. A price of 999 among prices up to 500 is a price."""


def coded_columns(table: Table) -> np.ndarray:
    totals = table.totals
    low, high, codes = totals["low"], totals["high"], np.array([totals["code_low"], totals["code_high"]])
    with np.errstate(invalid="ignore"):
        is_apart = (np.maximum(low - codes, codes - high) > FAR * (high - low)) | ((codes < 0) & (low >= 0))
        # 999 is no code beside a single value of 1000, or beside values from 1100 to 1110.
        is_apart &= np.abs(codes - np.where(codes < low, low, high)) > np.abs(codes) / 2
    return np.flatnonzero(is_apart.all(axis=0) & (codes[0] <= codes[1]) & (low <= high))


def find(evidence: Evidence) -> Iterator[Finding]:
    tables = required_tables(evidence)
    evidence.require(evidence.read >= MIN_ROWS, f"It needs {MIN_ROWS} samples.")
    for field, table in tables:
        coded, column = coded_columns(table), evidence.scan.columns[field]
        held = column.by_measure[COLUMNS.name]["coded"]
        if len(rows := np.flatnonzero(np.isin(held, coded + 1).any(axis=1) & column.measured(COLUMNS))):
            first = table.totals[coded[0]]
            codes = words.listed(
                sorted({f"{table.totals[end][each]:g}" for each in coded for end in ("code_low", "code_high")})
            )
            yield evidence.blame(
                "values",
                "warning",
                rows,
                f"has a code for a missing value in {named(coded)} of {words.named(field)}",
                f"In {words.out_of(len(rows), evidence.read)}, {words.named(field)} holds {codes} in "
                f"{named(coded)}. The other values of column {coded[0]} are {words.span(first['low'], first['high'])}, "
                "so that most likely stands for a missing value. The model takes it for a measurement.",
                "Read it as missing, as with pd.read_csv(na_values=...), and fill it in before you scale the column. "
                f"Or {words.skip(rows)}.",
                field=field,
                repair=actions.Skip(),
            )


CHECK = Check(
    "missing_codes", "a number that stands for a missing value", Stage.VALUES, find, [COLUMNS], kinds=("values",)
)
