"""The explorer's selection: a batch, a sample and a field."""

from dataclasses import dataclass, replace

import numpy as np

from nbhelpers.model.records import Field
from nbhelpers.report.results import Results

PAGE_ROWS = 8
"""Rows of the table on show at once."""


@dataclass(frozen=True)
class Cursor:
    results: Results
    batch: int | None = None
    """None for a sample that this epoch leaves out, and for an epoch with no batches."""
    row: int | None = None
    field: Field = None

    @classmethod
    def opening(cls, results: Results) -> "Cursor":
        """At the first failure, or else the first culprit, or else the start."""
        start, failure = cls(results, field=results.default_field()), results.summary.failure
        if failure and failure.batch < results.batch_count:
            return start.at_batch(failure.batch)
        if len(results.bad_batches):
            return start.at_batch(int(results.bad_batches[0]))
        if results.blamed.any():
            return start.at_row(int(results.blamed.argmax()))
        if results.batch_count:
            return start.at_batch(0)
        return start.at_row(0) if len(results.scan.state) else start

    @property
    def rows(self) -> np.ndarray:
        if self.batch is not None:
            return self.results.plan.rows_of(self.batch)
        return np.array([] if self.row is None else [self.row], np.intp)

    @property
    def position(self) -> int:
        return int((self.rows == self.row).argmax()) if len(self.rows) else 0

    def at_batch(self, batch: int) -> "Cursor":
        return self._at(batch, self.results.default_row(batch))

    def at_row(self, row: int) -> "Cursor":
        """A sampler may draw a row several times, so the batch stays if it can."""
        return self._at(self.batch if row in self.rows else self.results.batch_of(row), row)

    def _at(self, batch: int | None, row: int | None) -> "Cursor":
        blamed = row is not None and self.results.blamed[row]
        return replace(self, batch=batch, row=row, field=self.results.default_field(row) if blamed else self.field)

    def stepped(self, by: int) -> "Cursor":
        if not self.results.batch_count:
            return self
        batch = 0 if self.batch is None else min(max(self.batch + by, 0), self.results.batch_count - 1)
        return self if batch == self.batch else self.at_batch(batch)

    def nearest_bad_batch(self, direction: int) -> int | None:
        """The nearest batch in that direction that fails or holds a culprit."""
        bad, here = self.results.bad_batches, self.results.batch_count if self.batch is None else self.batch
        place = np.searchsorted(bad, here, "right") if direction > 0 else np.searchsorted(bad, here) - 1
        return int(bad[place]) if 0 <= place < len(bad) else None

    def to_bad_batch(self, direction: int) -> "Cursor":
        batch = self.nearest_bad_batch(direction)
        return self if batch is None else self.at_batch(batch)

    def carried_to(self, results: Results) -> "Cursor":
        """The same selection in later results of the same scan."""
        if self.row is None or self.row >= len(results.scan.state) or (self.batch or 0) >= results.batch_count:
            return self.opening(results)
        moved = replace(
            self, results=results, field=self.field if self.field in results.fields else results.default_field()
        )
        return moved if self.row in moved.rows else moved.at_row(self.row)
