"""The explorer's selection: a batch or a listing, a sample and a field."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbhelpers.model.highlights import ShowDraws
from nbhelpers.model.records import Field
from nbhelpers.plots.fields import Layout, layout_of
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.listing import Listing

PAGE_ROWS = 8
"""Rows of the table on show at once."""


@dataclass(frozen=True)
class Cursor:
    results: Results
    batch: int | None = None
    """None for a sample that this epoch leaves out, and for an epoch with no batches."""
    row: int | None = None
    field: Field = None
    listing: Listing | None = None
    """What the table shows in place of the batch."""
    last_position: int = 0
    """Tells apart the places of a row that a batch holds several times."""

    @classmethod
    def opening(cls, results: Results) -> "Cursor":
        """At the first failure, or else the worst culprit or a faulty pipeline's example, or else the start."""
        start, failure = cls(results, field=results.fields.default()), results.summary.failure
        if failure and failure.batch < results.batches.count:
            return start.at_batch(failure.batch)
        if results.samples.blamed.any():
            return start.at_row(int(Listing.whole(results, "culprits").rows[0]))
        for finding in results.findings:
            if isinstance(finding.highlight, ShowDraws):
                return replace(start, field=finding.field).at_row(finding.highlight.row)
        if results.batches.count:
            return start.at_batch(0)
        return start.at_row(0) if len(results.scan.state) else start

    @property
    def rows(self) -> np.ndarray:
        if self.listing:
            return self.listing.rows
        if self.batch is not None:
            return self.results.plan.rows_of(self.batch)
        return np.array([] if self.row is None else [self.row], np.intp)

    @cached_property
    def position(self) -> int:
        places = np.flatnonzero(self.rows == self.row)
        return self.last_position if self.last_position in places else int(places[0]) if len(places) else 0

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.results, self.field)

    def page(self, size: int) -> slice:
        """The positions on the selected sample's page."""
        start = self.position // size * size
        return slice(start, min(start + size, len(self.rows)))

    def at_batch(self, batch: int) -> "Cursor":
        return self._at(batch, self.results.batches.default_row(batch), None)

    def at_row(self, row: int) -> "Cursor":
        """The listing stays if it has the row. So does the batch, since a sampler may draw a row several times."""
        if row not in self.rows:
            return self._at(self.results.batches.of_row(row), row, None)
        return self._at(self.results.batches.of_row(row) if self.listing else self.batch, row, self.listing)

    def listed(self, listing: Listing | None) -> "Cursor":
        """At the listing's first sample. Without one, at the selected sample's batch."""
        moved = replace(self, listing=listing)
        return moved.at_row(int(listing.rows[0])) if listing and len(listing.rows) else moved

    def _at(self, batch: int | None, row: int | None, listing: Listing | None) -> "Cursor":
        field = self.results.fields.default(row) if row is not None and self.results.samples.blamed[row] else self.field
        return replace(self, batch=batch, row=row, field=field, listing=listing)

    def stepped(self, by: int) -> "Cursor":
        if not self.results.batches.count:
            return self
        batch = 0 if self.batch is None else min(max(self.batch + by, 0), self.results.batches.count - 1)
        return self if batch == self.batch else self.at_batch(batch)

    def stepped_in_table(self, by: int) -> "Cursor":
        return self._at_position(self.position + by) if 0 <= self.position + by < len(self.rows) else self

    def _at_position(self, position: int) -> "Cursor":
        return replace(self.at_row(int(self.rows[position])), last_position=position)

    def paged(self, by: int) -> "Cursor":
        """At the top of the next or the previous page. `by` is the page's size, negative for the previous one."""
        position = self.page(abs(by)).start + by
        return self._at_position(position) if 0 <= position < len(self.rows) else self

    def nearest_bad_batch(self, direction: int) -> int | None:
        """The nearest batch in that direction that fails or holds a culprit."""
        bad, here = self.results.batches.bad, self.results.batches.count if self.batch is None else self.batch
        place = np.searchsorted(bad, here, "right") if direction > 0 else np.searchsorted(bad, here) - 1
        return int(bad[place]) if 0 <= place < len(bad) else None

    def to_bad_batch(self, direction: int) -> "Cursor":
        batch = self.nearest_bad_batch(direction)
        return self if batch is None else self.at_batch(batch)

    def carried_to(self, results: Results) -> "Cursor":
        """The same selection in later results of the same scan."""
        if self.row is None or self.row >= len(results.scan.state) or (self.batch or 0) >= results.batches.count:
            return self.opening(results)
        field = self.field if self.field in results.fields.names else results.fields.default()
        moved = replace(self, results=results, field=field, listing=self.listing and self.listing.carried_to(results))
        return moved if self.row in moved.rows else moved.at_row(self.row)
