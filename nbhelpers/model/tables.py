"""What is known of each column of a field that holds a row of features, or steps of such rows."""

from dataclasses import dataclass, replace

import numpy as np

TOTALS = np.dtype(
    [("count", "i8"), ("missing", "i8"), ("low", "f8"), ("high", "f8"), ("code_low", "f8"), ("code_high", "f8")]
)
"""`missing` counts NaN and infinity. `low` and `high` leave those out, and also the numbers that may be codes."""
MOST_ROWS, MOST_VALUES = 1024, 2**17
SAVED_QUANTILES = 128
NO_ROW = -1


def priorities_of(rows: np.ndarray) -> np.ndarray:
    """The rows with the lowest are kept. They are spread evenly, whoever reads them, and row 0 is among them."""
    return rows * 0.6180339887498949 % 1


def chosen_among(rows: np.ndarray, width: int) -> np.ndarray:
    most = min(MOST_ROWS, MOST_VALUES // max(width, 1))
    return np.arange(len(rows)) if len(rows) <= most else np.argpartition(priorities_of(rows), most)[:most]


@dataclass(frozen=True)
class Table:
    totals: np.ndarray
    """For each column, of all samples. Empty if the samples differ in their number of columns."""
    rows: np.ndarray
    values: np.ndarray
    """A line for each of `rows`: the sample, or its last step."""

    @property
    def width(self) -> int:
        return len(self.totals)

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each column's finite values."""
        totals = self.totals
        return np.minimum(totals["low"], totals["code_low"]), np.maximum(totals["high"], totals["code_high"])

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and their values. A saved report has none."""
        order = np.argsort(self.rows)[np.count_nonzero(self.rows == NO_ROW) :]
        return self.rows[order], self.values[order]

    def __add__(self, other: "Table") -> "Table":
        if self.width != other.width:
            return Table(self.totals[:0], self.rows[:0], self.values[:0, :0])
        totals = self.totals.copy()
        for name, join in zip(TOTALS.names or (), (np.add, np.add, *(np.minimum, np.maximum) * 2), strict=True):
            totals[name] = join(totals[name], other.totals[name])
        older = ~np.isin(self.rows, other.rows)
        rows = np.concatenate([self.rows[older], other.rows])
        chosen = chosen_among(rows, self.width)
        return Table(totals, rows[chosen], np.concatenate([self.values[older], other.values])[chosen])

    def selected(self, kept: np.ndarray) -> "Table":
        """For a scan that keeps these sorted rows, and numbers them anew."""
        return replace(self, rows=np.where(np.isin(self.rows, kept), np.searchsorted(kept, self.rows), NO_ROW))

    def quantiles(self) -> np.ndarray:
        """All that is saved of the values. Each column is sorted by itself, so no line is a sample."""
        places = np.linspace(0, len(self.values) - 1, min(len(self.values), SAVED_QUANTILES)).round().astype(int)
        return np.sort(self.values, axis=0)[places]


def joined(first: Table | None, second: Table | None) -> Table | None:
    return first + second if first and second else first or second
