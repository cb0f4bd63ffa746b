"""Looks up a sample: its name, its origin and the findings that blame it.

A row is a sample's place in the scan's table. `scan.index(row)` gives its index, and `row_of(index)` its row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbhelpers.checks.differences import differences_in, typical_rows
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Origin
from nbhelpers.report.html import MARKS
from nbhelpers.scan.table import Scan


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    scan: Scan
    findings: list[Finding]
    evidence: Evidence

    def row_of(self, index: Any) -> int:
        row = self.scan.plan.keys.row(index)
        if row is None:
            raise KeyError(f"Index {words.key(index)} is not among the samples that this loader draws.")
        return row

    def origin(self, row: int) -> Origin:
        """Of a culprit's files, it names the one at fault."""
        if not self.blamed[row] and row not in self.scan.faults:
            return self.evidence.origin(row)
        return self.evidence.culprit_origin(row, next((each.field for each in self.findings_on(row)), None))

    def name(self, row: int) -> str:
        return f"index {words.key(self.scan.index(row))}"

    @cached_property
    def _blamed_rows(self) -> list[tuple[Finding, np.ndarray]]:
        return [(each, self.scan.plan.keys.rows(each.indices)) for each in self.findings if each.fails]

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
    def typical(self) -> list[int]:
        """Up to two rows that are like most, and are no culprits."""
        rows = typical_rows(self.scan, differences_in(self.scan), int(self.blamed.sum()) + 2)
        unblamed = np.array(rows, np.intp)[~self.blamed[rows]]
        return (unblamed if len(unblamed) else np.flatnonzero(self.scan.fine & ~self.blamed))[:2].tolist()
