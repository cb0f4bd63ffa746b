"""A report arranged for looking things up: what each batch holds and who is blamed. Figures and explorer share it."""

import math
import numbers
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.api.report import Report
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import Fault, Field, Form, State
from nbhelpers.scan.differences import typical_rows
from nbhelpers.scan.fetch import Sample


class Status(IntEnum):
    """Of a batch. Where batches share a cell of the strip, the highest shows."""

    FINE = 0
    UNREAD = 1
    SUSPECT = 2
    FAILS = 3


STATUS_WORDS = {
    Status.FINE: "fine",
    Status.UNREAD: "not read",
    Status.SUSPECT: "runs, but holds a culprit",
    Status.FAILS: "fails",
}


class Cell(NamedTuple):
    """The batches from `start` up to `end`, and the first of the worst among them."""

    start: int
    end: int
    status: Status
    worst: int


class Atlas:
    def __init__(self, report: Report) -> None:
        if not isinstance(report, Report):
            raise TypeError(f"Expected the report from nbh.diagnose(loader), but got a {type(report).__name__}.")
        self.report, self.scan, self.plan = report, report._scan, report._scan.plan
        self.batches = self.plan.epoch_batches
        self._usual: dict[Field, Form] = {}
        self._named = [(finding, np.sort(self.plan.keys.rows(finding.indices))) for finding in report.findings]

    @cached_property
    def blamed(self) -> np.ndarray:
        """For each row, whether it is a culprit."""
        found = np.zeros(len(self.scan.state), bool)
        for finding, rows in self._named:
            found[rows] |= finding.severity != "note"
        return found

    def findings_on(self, row: int) -> list[Finding]:
        """The errors and warnings that blame a row, worst first."""
        return [finding for finding, rows in self._named if finding.severity != "note" and row in rows]

    @cached_property
    def status(self) -> np.ndarray:
        state = self.scan.batch_state[: self.batches]
        status = np.where(state == State.UNREAD, Status.UNREAD, Status.FINE).astype(np.uint8)
        places = np.flatnonzero(self.blamed[self.plan.epoch_draws])
        status[np.searchsorted(self.plan.starts, places, side="right") - 1] = Status.SUSPECT
        status[state == State.FAILED] = Status.FAILS
        if (failure := self.report.first_failure) and failure.batch < self.batches:
            status[failure.batch] = Status.FAILS
        return status

    @cached_property
    def troubled(self) -> np.ndarray:
        """The batches that fail or hold a culprit."""
        return np.flatnonzero(self.status >= Status.SUSPECT)

    def cells(self, most: int) -> list[Cell]:
        width = max(math.ceil(self.batches / most), 1)
        cells = []
        for start in range(0, self.batches, width):
            worst = start + int(self.status[start : start + width].argmax())
            cells.append(Cell(start, min(start + width, self.batches), Status(self.status[worst]), worst))
        return cells

    def failure_of(self, batch: int) -> Failure | None:
        first, fault = self.report.first_failure, self.scan.batch_faults.get(batch)
        if first and first.batch == batch:
            return first
        return self.report._locator.locate(batch, fault) if fault else None

    def batch_of(self, row: int) -> int | None:
        """None for a sample that this epoch leaves out."""
        places = np.flatnonzero(self.plan.epoch_draws == row)
        return int(np.searchsorted(self.plan.starts, places[0], side="right")) - 1 if len(places) else None

    def focus_of(self, batch: int) -> int | None:
        """The row to look at first: the one that the batch fails on, or a culprit, or its first."""
        rows, failure = self.plan.rows_of(batch), self.failure_of(batch)
        if failure and failure.position is not None and failure.position < len(rows):
            return int(rows[failure.position])
        return int(rows[self.blamed[rows].argmax()]) if len(rows) else None

    def check_batch(self, number: Any) -> int:
        if not isinstance(number, numbers.Integral) or not -self.batches <= int(number) < self.batches:
            known = f"Choose a whole number from 0 to {self.batches - 1:,}." if self.batches else "There are none."
            raise IndexError(f"There is no batch {words.key(number)}. {known}")
        return int(number) % self.batches

    @cached_property
    def _typical(self) -> list[int]:
        rows = typical_rows(self.scan, self.report._evidence.differences, int(self.blamed.sum()) + 2)
        innocent = np.array(rows, np.intp)[~self.blamed[rows]]
        return (innocent if len(innocent) else np.flatnonzero(self.scan.fine & ~self.blamed))[:2].tolist()

    def partner_of(self, row: int, batch: int | None) -> tuple[int, str] | None:
        """The row to show beside this one, and why. Where sizes vary by nature, it is the one that it clashes with."""
        failure = None if batch is None else self.failure_of(batch)
        if failure and failure.position and self.scan.fine[row] and not self.blamed[row]:
            rows = self.plan.rows_of(failure.batch)
            if rows[failure.position] == row != rows[0]:
                return int(rows[0]), "First of the batch"
        return next(((other, "A typical one") for other in self._typical if other != row), None)

    @cached_property
    def fields(self) -> list[Field]:
        """The leaves, and any container that is at fault itself."""
        leaves, at_fault = set(self.scan.leaves()), {finding.field for finding in self.report.findings} - {None}
        return [field for field in self.scan.columns if field in leaves or field in at_fault]

    @cached_property
    def largest_field(self) -> Field:
        def weight(field: Field) -> tuple[bool, int]:
            form = self.usual_form(field)
            return bool(form.dtype), math.prod(form.shape)

        return max(self.fields, key=weight, default=None)

    def usual_form(self, field: Field) -> Form:
        if field not in self._usual:
            self._usual[field] = self.scan.columns[field].commonest()
        return self._usual[field]

    def field_for(self, row: int | None = None) -> Field:
        """The field at fault, in this row if it is a culprit; else the largest."""
        findings = (self.findings_on(row) if row is not None else []) or self.report.findings
        at_fault = [finding.field for finding in findings if finding.field in self.fields]
        return at_fault[0] if at_fault else self.largest_field

    def check_field(self, field: Any) -> Field:
        name = None if field is None else str(field)
        if name not in self.scan.columns:
            raise ValueError(
                f"The samples have no field {field!r}. They have {words.listed([*map(repr, self.fields)])}."
            )
        return name

    def name(self, row: int) -> str:
        return f"index {words.key(self.scan.index(row))}"

    def charge(self, row: int) -> str:
        """What is wrong with a culprit, for views that show the field anyway; empty for other rows."""
        worst = next(iter(self.findings_on(row)), None)
        return worst.predicate.replace(f" in {words.named(worst.field)}", "") if worst else ""

    def fetch(self, row: int) -> Sample | Fault | None:
        """None where the report was loaded without its dataset."""
        source = self.report._source
        return source.fetcher.fetch(self.scan, row) if source else self.scan.faults.get(row)
