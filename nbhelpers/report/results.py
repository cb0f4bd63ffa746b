"""A read-only view of what a diagnosis found, for `Report`, the plots, the HTML page and the explorer.

A row is a sample's place in the scan's table. `scan.index(row)` gives its index, and `row_of(index)` its row.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nbhelpers.checks.differences import typical_rows
from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.checks.failure import Locator, batch_in_loop
from nbhelpers.checks.steps import Trace, trace_of
from nbhelpers.loaders.spec import unchanged
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.highlights import Counterparts
from nbhelpers.model.records import Fault, Field, Form, Origin, State
from nbhelpers.model.roles import Roles
from nbhelpers.model.summary import Summary
from nbhelpers.report.html import MARKS
from nbhelpers.scan.fetch import Cancelled, Fetcher, never, reseed_for
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.reader import Key, Reader
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.steps import traced
from nbhelpers.scan.table import Scan

T = TypeVar("T")
NO_DATASET = "The report was loaded without its dataset, so there is no picture."


class BatchStatus(IntEnum):
    """In order of how much attention a batch needs."""

    FINE = 0
    UNREAD = 1
    SUSPECT = 2
    FAILS = 3


@dataclass(frozen=True)
class Source:
    """The loader that was diagnosed, and the means to read its samples again."""

    loader: Any
    options: Options
    given: Given
    fetcher: Fetcher
    put_back: Callable[[Any], Any] = unchanged
    """From a repaired `loader` to the whole object, where that has several loaders."""
    against: "Results | None" = None
    """The other split, if the loader was compared with one."""


class Reference(NamedTuple):
    """The sample that another is shown beside."""

    results: "Results"
    row: int | None
    """None for a sample of the other split, where that is not at hand."""
    caption: str


class BaseReport:
    """The base class of `Report`. It lets the plots accept a report without importing the layer above them."""

    def __init__(self, results: "Results") -> None:
        self._results = results


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    scan: Scan
    origins: Callable[[int], Origin]
    """Looks up a row's origin, whatever the findings."""
    summary: Summary
    versions: dict[str, str]
    """Of the software that made the scan."""
    source: Source | None = None
    """None for a report that was loaded from a file."""

    @staticmethod
    def of(report: "ReportLike") -> "Results":
        if isinstance(report, BaseReport):
            return report._results  # noqa: SLF001 (the one way in)
        if not isinstance(report, Results):
            raise TypeError(f"Expected the report from nbh.diagnose(loader), but got a {type(report).__name__}.")
        return report

    @property
    def plan(self) -> Plan:
        return self.scan.plan

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return self.summary.findings

    @property
    def first_failure(self) -> Failure | None:
        """With the batch as the loop counts it."""
        failure = self.summary.failure
        return failure and replace(failure, batch=batch_in_loop(self.scan, failure.batch))

    @property
    def evidence(self) -> Evidence:
        """Not cached, since its comparisons take memory for every row."""
        if self.source is None:
            return Evidence(self.scan, self.origins)
        return Evidence(self.scan, self.origins, self.source.given)

    # Samples

    def row_of(self, index: Any) -> int:
        row = self.plan.keys.row(index)
        if row is None:
            raise KeyError(f"Index {words.key(index)} is not among the samples that this loader draws.")
        return row

    def origin(self, row: int) -> Origin:
        """Of a culprit's files, it names the one at fault."""
        if not self.blamed[row] and row not in self.scan.faults:
            return self.origins(row)
        return self.locator.evidence.culprit_origin(row, next((each.field for each in self.findings_on(row)), None))

    def name(self, row: int) -> str:
        return f"index {words.key(self.scan.index(row))}"

    @cached_property
    def _blamed_rows(self) -> list[tuple[Finding, np.ndarray]]:
        return [(each, self.plan.keys.rows(each.indices)) for each in self.findings if each.severity != "note"]

    @cached_property
    def blamed(self) -> np.ndarray:
        """For each row, whether it is a culprit."""
        found = np.zeros(len(self.scan.state), bool)
        for _, rows in self._blamed_rows:
            found[rows] = True
        return found

    def findings_on(self, row: int) -> list[Finding]:
        """The errors and warnings that blame a row, worst first."""
        return [finding for finding, rows in self._blamed_rows if row in rows]

    def caption(self, row: int) -> str:
        """The row's name, with its worst fault if it has one."""
        worst = next(iter(self.findings_on(row)), None)
        return f"{MARKS[worst.severity]} {self.name(row)} {worst.predicate}" if worst else self.name(row)

    @cached_property
    def _typical_rows(self) -> list[int]:
        rows = typical_rows(self.scan, self.evidence.differences, int(self.blamed.sum()) + 2)
        unblamed = np.array(rows, np.intp)[~self.blamed[rows]]
        return (unblamed if len(unblamed) else np.flatnonzero(self.scan.fine & ~self.blamed))[:2].tolist()

    def reference_for(self, row: int, batch: int | None) -> Reference | None:
        """The sample to compare this one with: the one that it repeats, or else a typical one.

        Where the batch fails here with nobody to blame, as in a ragged field, it is the batch's first, since collating
        compares every sample with that one.
        """
        if counterpart := self._counterpart_of(row):
            return counterpart
        failure = None if batch is None else self.failure_of(batch)
        if failure and failure.position and self.scan.fine[row] and not self.blamed[row]:
            rows = self.plan.rows_of(failure.batch)
            if rows[failure.position] == row != rows[0]:
                return Reference(self, int(rows[0]), f"First of the batch: {self.name(int(rows[0]))}")
        other = next((other for other in self._typical_rows if other != row), None)
        return None if other is None else Reference(self, other, f"A typical one: {self.name(other)}")

    def _counterpart_of(self, row: int) -> Reference | None:
        index = self.scan.index(row)
        for counterparts in (each.highlight for each in self.findings if isinstance(each.highlight, Counterparts)):
            for pair in counterparts.pairs:
                if not counterparts.other_split and index in (pair.index, pair.other_index):
                    other = self.row_of(pair.other_index if index == pair.index else pair.index)
                    return Reference(self, other, f"Its match: {self.name(other)}")
                if index == pair.index:
                    caption = f"Its match in the other split: index {words.key(pair.other_index)}"
                    if against := self.source and self.source.against:
                        return Reference(against, against.plan.keys.row(pair.other_index), caption)
                    return Reference(self, None, ", ".join(filter(None, [caption, pair.other_origin])))
        return None

    def fetch(
        self, rows: Sequence[int], convert: Callable[[Any], T], draw: int = 0, cancelled: Cancelled = never
    ) -> dict[int, T | Fault | str]:
        """Read samples again, as `Fetcher.fetch` does. Without the dataset, only recorded faults are known."""
        if self.source is None:
            return {row: self.scan.faults.get(row, NO_DATASET) for row in rows}
        return self.source.fetcher.fetch(self.scan, rows, convert, draw, cancelled)

    def trace(self, row: int, field: Field = None, cancelled: Cancelled = never) -> Trace:
        """Read a sample and a typical one again, and compare them after each transform."""
        typical, index = self.evidence.typical, self.scan.index(row)
        if self.scan.setup.stream or typical is None:
            raise ValueError("Tracing needs a dataset that can be indexed, with at least one sample that loads.")
        if self.source is None:
            raise ValueError("This report was loaded without its dataset. Run nbh.diagnose(loader) to trace a sample.")
        steps: dict[int, Any] = self.source.fetcher.apply(self.scan, [typical, row], _first_trace, cancelled)
        if failed := [each for each in steps.values() if not isinstance(each, list)]:
            raise ValueError(f"Index {words.key(index)} cannot be traced: {failed[0]}.")
        if not steps[typical]:
            raise ValueError(
                "The dataset has no composed pipeline, such as torchvision's, MONAI's or TorchIO's Compose."
            )
        blaming = next((finding for finding in self.findings if index in finding.indices), None)
        field = blaming.field if field is None and blaming else field
        return trace_of(steps[row], steps[typical], field, blaming.kind if blaming else "")

    # Batches

    @property
    def batch_count(self) -> int:
        return self.plan.epoch_batches

    def check_batch(self, number: Any) -> int:
        """Validate a batch number from the user. A negative one counts from the end."""
        count = self.batch_count
        if not isinstance(number, numbers.Integral) or not -count <= int(number) < count:
            known = f"Choose a whole number from 0 to {count - 1:,}." if count else "There are none."
            raise IndexError(f"There is no batch {words.key(number)}. {known}")
        return int(number) % count

    @cached_property
    def batch_status(self) -> np.ndarray:
        state = self.scan.batch_state[: self.batch_count]
        status = np.where(state == State.UNREAD, BatchStatus.UNREAD, BatchStatus.FINE).astype(np.uint8)
        places = np.flatnonzero(self.blamed[self.plan.epoch_draws])
        status[np.searchsorted(self.plan.starts, places, side="right") - 1] = BatchStatus.SUSPECT
        status[state == State.FAILED] = BatchStatus.FAILS
        if (failure := self.summary.failure) and failure.batch < self.batch_count:
            status[failure.batch] = BatchStatus.FAILS
        return status

    @cached_property
    def bad_batches(self) -> np.ndarray:
        """The batches that fail or hold a culprit."""
        return np.flatnonzero(self.batch_status >= BatchStatus.SUSPECT)

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.evidence, self.findings)

    def failure_of(self, batch: int) -> Failure | None:
        first, fault = self.summary.failure, self.scan.batch_faults.get(batch)
        if first and first.batch == batch:
            return first
        return self.locator.locate(batch, fault) if fault else None

    def batch_of(self, row: int) -> int | None:
        """None for a sample that this epoch leaves out."""
        places = np.flatnonzero(self.plan.epoch_draws == row)
        return int(np.searchsorted(self.plan.starts, places[0], side="right")) - 1 if len(places) else None

    def default_row(self, batch: int) -> int | None:
        """The row to show first: the one that the batch fails on, or else a culprit, or else its first."""
        rows, failure = self.plan.rows_of(batch), self.failure_of(batch)
        if failure and failure.position is not None and failure.position < len(rows):
            return int(rows[failure.position])
        return int(rows[self.blamed[rows].argmax()]) if len(rows) else None

    # Fields

    @cached_property
    def fields(self) -> list[Field]:
        """The leaves, and any container that is at fault itself."""
        leaves, at_fault = set(self.scan.leaves()), {finding.field for finding in self.findings} - {None}
        return [field for field in self.scan.columns if field in leaves or field in at_fault]

    @cached_property
    def roles(self) -> Roles:
        """What each leaf is. A saved report has the measurements that decide it."""
        return self.evidence.roles

    def check_field(self, field: Any) -> Field:
        """Validate a field's name from the user."""
        name = None if field is None else str(field)
        if name not in self.scan.columns:
            raise ValueError(
                f"The samples have no field {field!r}. They have {words.listed([*map(repr, self.fields)])}."
            )
        return name

    @cached_property
    def usual_forms(self) -> dict[Field, Form]:
        """The commonest type and shape of each of `fields`."""
        return {field: self.scan.columns[field].commonest() for field in self.fields}

    @cached_property
    def largest_field(self) -> Field:
        forms = self.usual_forms
        return max(forms, key=lambda field: (bool(forms[field].dtype), math.prod(forms[field].shape)), default=None)

    def default_field(self, row: int | None = None) -> Field:
        """The field to show first: the one at fault (in this row, if it is a culprit), or else the largest."""
        findings = (self.findings_on(row) if row is not None else []) or self.findings
        return next((finding.field for finding in findings if finding.field in self.fields), self.largest_field)


def _first_trace(reader: Reader, key: Key) -> list[Any]:
    reseed_for(reader, key, 0)
    return traced(reader, key)


ReportLike = BaseReport | Results
