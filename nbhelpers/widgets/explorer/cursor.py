"""Where the user stands in an epoch: the batch, the sample and the field."""

from dataclasses import dataclass, replace

import numpy as np

from nbhelpers.model.records import Field
from nbhelpers.plots.atlas import Atlas

PAGE = 8
"""Rows of the table on show at once."""


@dataclass(frozen=True)
class Cursor:
    atlas: Atlas
    batch: int | None = None
    """None for a sample that this epoch leaves out, and for an epoch with no batches."""
    row: int | None = None
    field: Field = None

    @classmethod
    def opening(cls, atlas: Atlas) -> "Cursor":
        """On the first failure; without one, on the first culprit; without one, at the start."""
        start, failure = cls(atlas, field=atlas.field_for()), atlas.report.first_failure
        if failure and failure.batch < atlas.batches:
            return start.at_batch(failure.batch)
        if len(atlas.troubled):
            return start.at_batch(int(atlas.troubled[0]))
        if atlas.blamed.any():
            return start.at_row(int(atlas.blamed.argmax()))
        if atlas.batches:
            return start.at_batch(0)
        return start.at_row(0) if len(atlas.scan.state) else start

    @property
    def rows(self) -> np.ndarray:
        if self.batch is not None:
            return self.atlas.plan.rows_of(self.batch)
        return np.array([] if self.row is None else [self.row], np.intp)

    @property
    def position(self) -> int:
        return int((self.rows == self.row).argmax()) if len(self.rows) else 0

    def at_batch(self, batch: int) -> "Cursor":
        return self._at(batch, self.atlas.focus_of(batch))

    def at_row(self, row: int) -> "Cursor":
        """A sampler may draw a row several times, so the batch stays if it can."""
        return self._at(self.batch if row in self.rows else self.atlas.batch_of(row), row)

    def _at(self, batch: int | None, row: int | None) -> "Cursor":
        blamed = row is not None and self.atlas.blamed[row]
        return replace(self, batch=batch, row=row, field=self.atlas.field_for(row) if blamed else self.field)

    def stepped(self, by: int) -> "Cursor":
        if not self.atlas.batches:
            return self
        batch = 0 if self.batch is None else min(max(self.batch + by, 0), self.atlas.batches - 1)
        return self if batch == self.batch else self.at_batch(batch)

    def trouble(self, direction: int) -> int | None:
        """The nearest batch in that direction that fails or holds a culprit."""
        troubled, here = self.atlas.troubled, self.atlas.batches if self.batch is None else self.batch
        place = np.searchsorted(troubled, here, "right") if direction > 0 else np.searchsorted(troubled, here) - 1
        return int(troubled[place]) if 0 <= place < len(troubled) else None

    def to_trouble(self, direction: int) -> "Cursor":
        batch = self.trouble(direction)
        return self if batch is None else self.at_batch(batch)

    def within(self, atlas: Atlas) -> "Cursor":
        """The same place in a later report of the same scan."""
        if self.row is None or self.row >= len(atlas.scan.state) or (self.batch or 0) >= atlas.batches:
            return self.opening(atlas)
        moved = replace(self, atlas=atlas, field=self.field if self.field in atlas.fields else atlas.field_for())
        return moved if self.row in moved.rows else moved.at_row(self.row)
