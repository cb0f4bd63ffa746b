"""Each column of the fields that are tables: its range, its share of missing values and its drift."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.tables.column_drift import table_pairs
from nbhelpers.checks.tables.columns import distance, finite_sorted, input_tables
from nbhelpers.model import words
from nbhelpers.report.results import Results

HEADS = ("field", "column", "range", "median", "missing", "drift")


class ColumnProfile(NamedTuple):
    field: str
    column: int
    min: float
    max: float
    median: float
    missing: float
    """The share of NaN and infinity."""
    drift: float
    """From 0 to 1, the distance from the other split's column. NaN without one."""

    def cells(self) -> tuple[str, ...]:
        """Under `HEADS`."""
        has_values = self.min <= self.max
        span, median = (words.span(self.min, self.max), words.number(self.median)) if has_values else ("", "")
        drift = "" if np.isnan(self.drift) else f"{self.drift:.2f}"
        return self.field, str(self.column), span, median, f"{100 * self.missing:.3g}%", drift


def column_profiles(results: Results) -> Iterator[ColumnProfile]:
    evidence = results.evidence
    against = evidence.given.against
    others = {field: finite_sorted(other) for field, _, other in table_pairs(evidence, against)} if against else {}
    for field, table in input_tables(evidence):
        missing, (low, high) = table.totals["missing"] / table.totals["count"], table.ends
        for column, values in enumerate(finite_sorted(table)):
            least, most = (low[column], high[column]) if low[column] <= high[column] else (np.nan, np.nan)
            median = values[len(values) // 2] if len(values) else np.nan
            drift = distance(values, others[field][column]) if field in others else np.nan
            yield ColumnProfile(
                "sample" if field is None else field, column, least, most, median, missing[column], drift
            )


def worst_columns(results: Results, most: int) -> tuple[list[ColumnProfile], int]:
    """Those that drift or lack the most, in their own order, and the number of all."""
    found = list(column_profiles(results))
    worst = sorted(range(len(found)), key=lambda place: -(np.nan_to_num(found[place].drift) + 2 * found[place].missing))
    return [found[place] for place in sorted(worst[:most])], len(found)
