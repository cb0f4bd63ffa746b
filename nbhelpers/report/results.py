"""A read-only view of what a diagnosis found, for `Report`, the plots, the HTML page and the explorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.checks.failure import batch_in_loop
from nbhelpers.loaders.spec import unchanged
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.highlights import Counterparts, Doubts
from nbhelpers.model.records import Fault, Field, Origin
from nbhelpers.model.roles import Roles
from nbhelpers.model.summary import Summary
from nbhelpers.report.batches import Batches
from nbhelpers.report.fields import Fields
from nbhelpers.report.samples import Samples
from nbhelpers.scan.fetch import Cancelled, Fetcher, never
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.table import Scan

T = TypeVar("T")
NEIGHBOURS_SHOWN = 5
NO_DATASET = "The report was loaded without its dataset, so there is no picture."
ON_RANKS = "The dataset existed only in the ranks' processes. For pictures, explore one rank's loader by itself."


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


class Doubted(NamedTuple):
    """What the vectors of `embed=` say against a sample."""

    verdict: str
    field: Field
    """Of the label in doubt. None for an outlier."""
    neighbours: list[int]
    """Rows, nearest first."""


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
        return failure and replace(
            failure, batch=batch_in_loop(self.scan, failure.batch), rank=self.scan.rank_of(failure.batch)[0]
        )

    @property
    def evidence(self) -> Evidence:
        """Not cached, since its comparisons take memory for every row."""
        if self.source is None:
            return Evidence(self.scan, self.origins)
        return Evidence(self.scan, self.origins, self.source.given)

    @cached_property
    def samples(self) -> Samples:
        return Samples(self.scan, self.findings, self.evidence)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.samples, self.summary.failure)

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.samples)

    @cached_property
    def roles(self) -> Roles:
        """What each leaf is. A saved report has the measurements that decide it."""
        return self.evidence.roles

    def doubt_of(self, row: int) -> Doubted | None:
        index = self.scan.index(row)
        for finding in self.findings:
            for doubt in finding.highlight.samples if isinstance(finding.highlight, Doubts) else ():
                if doubt.index == index:
                    labels = f"Labelled {words.key(doubt.label)}, likelier {words.key(doubt.likelier)}"
                    verdict = f"{'An outlier' if doubt.label is None else labels} (score {doubt.score:.2f})"
                    neighbours = [*map(self.samples.row_of, doubt.neighbours[:NEIGHBOURS_SHOWN])]
                    return Doubted(verdict, finding.field, neighbours)
        return None

    def side_by_side(self, row: int, batch: int | None) -> list[Reference]:
        """The sample itself, then the one to compare it with if there is one."""
        other = self.reference_for(row, batch)
        return [Reference(self, row, self.samples.caption(row)), *([other] if other else [])]

    def reference_for(self, row: int, batch: int | None) -> Reference | None:
        """The sample to compare this one with: the one that it repeats, or else a typical one.

        Where the batch fails here with nobody to blame, as in a ragged field, it is the batch's first, since collating
        compares every sample with that one.
        """
        if counterpart := self._counterpart_of(row):
            return counterpart
        if (doubt := self.doubt_of(row)) and doubt.neighbours:
            nearest = doubt.neighbours[0]
            return Reference(self, nearest, f"Its nearest neighbour: {self.samples.name(nearest)}")
        failure = None if batch is None else self.batches.failure_of(batch)
        if failure and failure.position and self.scan.fine[row] and not self.samples.blamed[row]:
            rows = self.plan.rows_of(failure.batch)
            if rows[failure.position] == row != rows[0]:
                return Reference(self, int(rows[0]), f"First of the batch: {self.samples.name(int(rows[0]))}")
        other = next((other for other in self.samples.typical if other != row), None)
        return None if other is None else Reference(self, other, f"A typical one: {self.samples.name(other)}")

    def _counterpart_of(self, row: int) -> Reference | None:
        index = self.scan.index(row)
        for counterparts in (each.highlight for each in self.findings if isinstance(each.highlight, Counterparts)):
            for pair in counterparts.pairs:
                if not counterparts.other_split and index in (pair.index, pair.other_index):
                    other = self.samples.row_of(pair.other_index if index == pair.index else pair.index)
                    return Reference(self, other, f"Its match: {self.samples.name(other)}")
                if index == pair.index:
                    caption = f"Its match in the other split: index {words.key(pair.other_index)}"
                    if against := self.source and self.source.against:
                        return Reference(against, against.plan.keys.row(pair.other_index), caption)
                    return Reference(self, None, ", ".join(filter(None, [caption, pair.other_origin])))
        return None

    def close_readers(self) -> None:
        """End the child processes that wait to read samples, those of the other split too."""
        if self.source:
            self.source.fetcher.close()
            if self.source.against:
                self.source.against.close_readers()

    def fetch(
        self, rows: Sequence[int], convert: Callable[[Any], T], draw: int = 0, cancelled: Cancelled = never
    ) -> dict[int, T | Fault | str]:
        """Read samples again, as `Fetcher.fetch` does. Without the dataset, only recorded faults are known."""
        if self.source is None:
            return {row: self.scan.faults.get(row, ON_RANKS if self.scan.ranks else NO_DATASET) for row in rows}
        return self.source.fetcher.fetch(self.scan, rows, convert, draw, cancelled)


ReportLike = BaseReport | Results
