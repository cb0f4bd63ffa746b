"""Columns that the model can learn little from: constant ones, and all those that one far larger column dwarfs."""

import math
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.tables.columns import MIN_ROWS, finite_sorted, named, required_tables
from nbhelpers.checks.tables.missing_codes import coded_columns
from nbhelpers.measure.tables import COLUMNS
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.tables import Table

DWARFS = 100
MIN_PIXELS = 64
MIN_FEATURES = 5
"""A shorter row is mostly a size, a spacing or a place, of which a part is often the same."""


def _constant(evidence: Evidence, field: Field, table: Table) -> Iterator[Finding]:
    low, high = table.ends
    constant = (low == high) & (table.totals["missing"] == 0)
    if np.count_nonzero((low == 0) & (high == 1)) >= 2:  # one-hot columns, of which a rare one may be empty
        constant &= low != 0
    is_picture = table.width >= MIN_PIXELS and math.sqrt(table.width) % 1 == 0  # flattened, with a blank margin
    is_whole = evidence.scan.is_whole and evidence.scan.state.all()
    # A validation split is small, and may cover a single year.
    is_of_features = table.width >= MIN_FEATURES and not is_picture
    if is_whole and is_of_features and not evidence.given.against and 0 < constant.sum() <= table.width / 2:
        columns = np.flatnonzero(constant)
        yield Finding(
            "values",
            "note",
            f"All {words.count(evidence.read, 'sample')} have the same value in {named(columns)} of "
            f"{words.named(field)}. Column {columns[0]} is always {words.number(low[columns[0]])}.",
            "If that is not meant, look for a fill or a cast that has wiped it out. Else drop it: dividing it by its "
            "deviation gives NaN.",
            field=field,
            headline=f"{words.named(field)} is constant in {named(columns)}",
        )


def _dominant(field: Field, table: Table) -> Iterator[Finding]:
    """Its usual size is compared with the others' largest values, so that a heavy tail does not count."""
    usual = np.array([np.median(np.abs(each)) if len(each) else 0 for each in finite_sorted(table)])
    largest, column = np.abs(np.nan_to_num(table.ends, posinf=0, neginf=0)).max(axis=0), int(usual.argmax())
    others = np.delete(largest, column).max(initial=0)
    if table.width > 2 and 0 < DWARFS * others < usual[column] and column not in coded_columns(table):
        yield Finding(
            "values",
            "note",
            f"Column {column} of {words.named(field)} is usually about {words.number(usual[column])}, and no other "
            f"column exceeds {words.number(others)}. At first, a network sees little but that column.",
            "Standardise each column, with the mean and deviation of the training split. If it is an ID, drop it.",
            field=field,
            headline=f"column {column} of {words.named(field)} dwarfs the others",
        )


def find(evidence: Evidence) -> Iterator[Finding]:
    tables = required_tables(evidence)
    evidence.require(evidence.read >= MIN_ROWS, f"It needs {MIN_ROWS} samples.")
    for field, table in tables:
        yield from _constant(evidence, field, table)
        yield from _dominant(field, table)


CHECK = Check(
    "idle_columns",
    "constant columns, and one that dwarfs the rest",
    Stage.SURPRISES,
    find,
    [COLUMNS],
    kinds=("values",),
)
