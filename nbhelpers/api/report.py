"""The result of a diagnosis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nbhelpers.checks import run_checks
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.failure import Locator, first_stop
from nbhelpers.checks.steps import Trace, trace_of
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import Field, Origin
from nbhelpers.model.summary import Summary, Timing
from nbhelpers.process.child import Aborted
from nbhelpers.report import tables
from nbhelpers.report.html import report_html
from nbhelpers.report.markdown import report_markdown
from nbhelpers.report.storage import saved
from nbhelpers.report.storage.atomic import PathLike, write_text
from nbhelpers.report.text import report_text
from nbhelpers.report.verdict import summarize, timing_of
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.pipeline import Tracing
from nbhelpers.scan.reader import WorkerContext
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.table import Scan

if TYPE_CHECKING:
    import pandas as pd
    from torch.utils.data import DataLoader


@dataclass(frozen=True)
class Source:
    """The link from a report back to the loader. A report from a file has none."""

    loader: Any
    options: Options
    expect: Mapping[Field, Any]
    fetcher: Fetcher


class Report:
    """What `diagnose` found. It prints as text and shows as HTML in a notebook."""

    def __init__(self, scan: Scan, origin: Callable[[int], Origin], summary: Summary, source: Source | None) -> None:
        self._scan, self._origin, self._summary, self._source = scan, origin, summary, source
        self._versions = saved.current_versions()

    @property
    def ok(self) -> bool:
        """Whether no finding is an error or a warning."""
        return all(finding.severity == "note" for finding in self.findings)

    @property
    def partial(self) -> bool:
        """Whether the scan was stopped before it finished."""
        return self._summary.partial

    @property
    def verdict(self) -> str:
        return self._summary.verdict

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return list(self._summary.findings)

    @property
    def culprits(self) -> list[Any]:
        """Every index that an error or a warning blames, sorted."""
        blamed = {index for finding in self.findings if finding.severity != "note" for index in finding.indices}
        return self._scan.indices(self._scan.plan.keys.rows(list(blamed)))

    @property
    def first_failure(self) -> Failure | None:
        """Where the next plain epoch stops."""
        return self._summary.failure

    @property
    def samples(self) -> "pd.DataFrame":
        """One row for each sample tried. It is built anew each time, so keep it in a variable."""
        return tables.samples_table(self._scan, self.findings)

    @property
    def batches(self) -> "pd.DataFrame":
        """One row for each batch of the next epoch."""
        return tables.batches_table(self._scan, self._locator.locate)

    @property
    def timing(self) -> Timing:
        """Whether reading or collating takes the time, and which samples were slowest."""
        return timing_of(self._scan)

    def origin(self, index: Any) -> Origin:
        """An index followed through `Subset` and `ConcatDataset`, with the sample's file or name."""
        return self._origin(self._row(index))

    def trace(self, index: Any, field: Field = None) -> Trace:
        """A sample and a typical one after each step of the dataset's composed transforms."""
        row, typical, scan = self._row(index), self._evidence.typical, self._scan
        if scan.setup.stream or typical is None:
            raise ValueError("Tracing needs a dataset that can be indexed, with at least one sample that loads.")
        rows = [typical, row]
        job = Tracing(WorkerContext.of(scan.plan), dict(zip(rows, scan.plan.keys.to_read(rows), strict=True)))
        messages = self._live("trace a sample").fetcher.run(job, fresh=True)
        if isinstance(messages[-1], Aborted):
            raise ValueError(f"Index {words.key(index)} cannot be traced: {messages[-1].fault}.")
        steps = dict(messages)
        if not steps[typical]:
            raise ValueError(
                "The dataset has no composed pipeline, such as torchvision's, MONAI's or TorchIO's Compose."
            )
        blaming = next((finding for finding in self.findings if scan.index(row) in finding.indices), None)
        field = blaming.field if field is None and blaming else field
        return trace_of(steps[row], steps[typical], field, blaming.kind if blaming else "")

    def fix(self, finding: Finding | None = None, *, quiet: bool = False) -> "DataLoader":
        """A new loader without the errors and warnings, or without one finding, verified by a new diagnosis.

        Prints what changed and what that costs, unless `quiet`. Raises `NoFix` where there is no sound repair.
        """
        from nbhelpers.api.repair import repair  # it diagnoses, and so makes reports

        result = repair(self, finding)
        if not quiet:
            print(result)
        return result.loader

    def assert_ok(self) -> None:
        """Raise `AssertionError`, with the report as its message, unless the scan finished and is `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.partial or not self.ok:
            raise AssertionError(repr(self))

    def save(self, path: PathLike) -> None:
        """Write the conclusions and measurements, but no samples, to a file that `Report.load` opens."""
        saved.save(path, saved.Saved(self._scan, self._origin, self._summary, self._versions))

    @classmethod
    def load(cls, path: PathLike) -> "Report":
        """Open a saved report, without its dataset. It runs no code. A bad file raises `ValueError`."""
        scan, origin, summary, versions = saved.load(path)
        report = cls(scan, origin, summary, None)
        report._versions = versions
        return report

    def to_html(self, path: PathLike | None = None, *, pictures: bool = True) -> str | None:
        """One self-contained page: written to `path`, or else returned. `pictures=False` leaves the samples out."""
        from nbhelpers.export.page import page_html  # it draws with matplotlib

        page = page_html(self, pictures)
        if path is None:
            return page
        write_text(path, page)
        return None

    def to_markdown(self) -> str:
        """A short version for a forum post or an issue, with the loader's settings and the software's versions."""
        return report_markdown(self._summary, self._scan.setup, self._versions)

    def __repr__(self) -> str:
        return report_text(self._summary)

    def _repr_html_(self) -> str:
        return report_html(self._summary)

    @property
    def _evidence(self) -> Evidence:
        """Not kept, since its comparisons take memory for every row."""
        return Evidence(self._scan, self._origin, self._source.expect if self._source else {})

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._evidence, self.findings)

    def _row(self, index: Any) -> int:
        row = self._scan.plan.keys.row(index)
        if row is None:
            raise KeyError(f"Index {words.key(index)} is not among the samples that this loader draws.")
        return row

    def _live(self, purpose: str) -> Source:
        if self._source is None:
            raise ValueError(f"This report was loaded without its dataset. Run nbh.diagnose(loader) to {purpose}.")
        return self._source


def judge(scan: Scan, origin: Callable[[int], Origin], source: Source) -> Report:
    evidence = Evidence(scan, origin, source.expect)
    findings = run_checks(evidence)
    stop = first_stop(evidence)
    failure = Locator(evidence, findings).locate(*stop) if stop else None
    return Report(scan, origin, summarize(evidence, findings, failure), source)
