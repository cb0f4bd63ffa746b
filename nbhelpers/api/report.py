"""`diagnose`, and the `Report` that it returns."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader, Dataset

from nbhelpers.api.diagnosis import Diagnosis, checked, other_split
from nbhelpers.api.given import given_of
from nbhelpers.api.members import diagnose_members
from nbhelpers.api.ranks import diagnose_ranks
from nbhelpers.api.repair import repair
from nbhelpers.api.target import as_loader
from nbhelpers.checks.steps import Trace
from nbhelpers.loaders.adapters import members_of
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import Field, Origin
from nbhelpers.model.summary import Timing
from nbhelpers.report import tables
from nbhelpers.report.as_json import report_json
from nbhelpers.report.columns import column_profiles
from nbhelpers.report.html import report_html
from nbhelpers.report.markdown import report_markdown
from nbhelpers.report.passages import Decoded, decoded
from nbhelpers.report.profile import fields_table
from nbhelpers.report.redaction import NOTICE, Redactor
from nbhelpers.report.results import BaseReport, Results
from nbhelpers.report.review import review_csv, review_table
from nbhelpers.report.storage import saved
from nbhelpers.report.storage.atomic import PathLike, write_text
from nbhelpers.report.text import report_text
from nbhelpers.report.tracing import trace_row
from nbhelpers.report.verdict import timing_of
from nbhelpers.scan.scanner import Options

if TYPE_CHECKING:
    import pandas as pd


def diagnose(
    loader: DataLoader | Dataset | str | os.PathLike | Any,
    *,
    batch_size: int | None = None,
    collate_fn: Callable[[Any], Any] | None = None,
    timeout: float = Options.timeout,
    workers: int | None = None,
    limit: int | None = None,
    progress: bool = True,
    expect: Any = None,
    client: Any = None,
    spread: int | None = None,
    resume: "Report | PathLike | None" = None,
    step: Callable[[Any], Any] | None = None,
    against: Any = None,
    consume: bool = False,
    ranks: int | None = None,
    embed: Callable[[Any], Any] | None = None,
    tokenizer: Any = None,
    group: str | int | Callable[[Any], Any] | None = None,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    checks: Sequence[Callable[[Any], str | None]] | None = None,
    baseline: "Report | PathLike | None" = None,
) -> "Report":
    """Read every sample that training will meet, and report what is wrong. An interrupt gives a partial report.

    Args:
        loader: A DataLoader, a dataset, or the path of a folder of scans. It is left as it was.
        batch_size, collate_fn: For a dataset or a folder, as in DataLoader.
        timeout: Seconds for one sample, after which it counts as hanging.
        workers: How many processes read. 0 reads in this one, which a crash then takes down.
        limit: The most samples to read. By default all, or 20,000 of a stream or sampler with no length.
        progress: Whether to show a progress bar.
        expect: What the model wants of a batch, by field: `{"image": ((None, 1, 64, 64), torch.float32)}`.
        client: A `dask.distributed.Client`, to read on its cluster.
        spread: How many samples to read from all over the dataset, for a quick answer.
        resume: A partial report to go on from, or the path of one, which is then also written as the scan goes.
        step: A function of one batch that runs the model and returns the loss. The model is left as it was.
        against: The training loader, its `Report` or the path of a saved one, to look for leaks and drift.
        consume: Whether a stream may be read although that takes its items away, as from a queue, a pipe or a server.
        ranks: How many ranks a distributed run has. `loader` is then a function that makes one, and `against` may be.
        embed: A function from a batch to one vector for each sample, to find wrong labels, outliers and drift.
        tokenizer: To decode token ids, if the collator and the dataset hold none. Or its folder, or its cached name.
        group: With `against`, a field or a function of one sample whose values must not be in both splits.
        select, ignore: Names of checks or kinds to run, or to leave out. What stops the loop is always reported.
        checks: Rules of your own. Each takes one sample, and returns None or a sentence on its fault.
        baseline: An earlier `Report`, or the path of a saved one. What it holds is shown as known, and does not fail.

    >>> import torch
    >>> diagnose([torch.ones(3), torch.ones(3), torch.ones(2), torch.ones(3)], batch_size=2, progress=False).verdict
    'Batch 1 will fail at position 0: index 2 has shape (2,).'
    """
    options = checked(Options(timeout, workers, limit, client, spread, consume=consume))
    given = given_of(loader, expect, step, embed, tokenizer, group, select, ignore, checks, baseline)
    if ranks is not None:
        others = {"batch_size": batch_size, "collate_fn": collate_fn, "client": client, "resume": resume}
        if unfit := [name for name, value in others.items() if value is not None]:
            raise ValueError(f"Leave out {unfit[0]}=, which does not go with ranks=.")
        return Report(diagnose_ranks(loader, ranks, options, given, against, progress))
    other = other_split(against, options, given, progress)

    def diagnosis_of(target: Any) -> Diagnosis:
        return Diagnosis(as_loader(target, batch_size, collate_fn), options, given, resume, other)

    if members := members_of(loader):
        if resume is not None or baseline is not None:
            option = "baseline" if resume is None else "resume"
            raise ValueError(f"{option}= is for one loader. Diagnose each of this {type(loader).__name__}'s by itself.")
        return Report(diagnose_members(members, diagnosis_of, progress))
    return Report(diagnosis_of(loader).run(progress))


class Report(BaseReport):
    """What `diagnose` found. It prints as text and shows as HTML in a notebook."""

    @property
    def ok(self) -> bool:
        """Whether every finding is a note, or is known from the baseline."""
        return self._results.summary.ok

    @property
    def partial(self) -> bool:
        """Whether the scan was stopped before it finished."""
        return self._results.summary.partial

    @property
    def verdict(self) -> str:
        return self._results.summary.verdict

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return list(self._results.summary.findings)

    @property
    def culprits(self) -> list[Any]:
        """Every index that an error or a warning blames, sorted. Those that the baseline holds are left out."""
        return self._results.scan.indices(self._results.samples.blamed.nonzero()[0])

    @property
    def first_failure(self) -> Failure | None:
        """Where the next plain epoch stops."""
        return self._results.first_failure

    @property
    def samples(self) -> "pd.DataFrame":
        """One row for each sample tried. It is built anew each time, so keep it in a variable."""
        return tables.samples_table(self._results.scan, self.findings)

    @property
    def batches(self) -> "pd.DataFrame":
        """One row for each batch of the next epoch."""
        return tables.batches_table(self._results.scan, self._results.batches.locator.locate)

    @property
    def fields(self) -> "pd.DataFrame":
        """One row for each field: its role, shapes, range, mean and deviation, and the counts of its classes."""
        return fields_table(self._results)

    @property
    def columns(self) -> "pd.DataFrame":
        """One row for each column of a table: its range, its median, its share of missing values and its drift."""
        return tables.columns_table(column_profiles(self._results))

    @property
    def checks(self) -> "pd.DataFrame":
        """One row for each check: whether it passed, found something or was not run, and why not."""
        return tables.checks_table(self._results.summary.outcomes)

    @property
    def review(self) -> "pd.DataFrame":
        """One row for each copy, leak, doubtful label and outlier, with its score and its match or neighbours."""
        return review_table(self._results)

    @property
    def timing(self) -> Timing:
        """Whether reading or collating takes the time, and which samples were slowest."""
        return timing_of(self._results.scan)

    def origin(self, index: Any) -> Origin:
        """An index followed through `Subset` and `ConcatDataset`, with the sample's file or name."""
        return self._results.samples.origin(self._results.samples.row_of(index))

    def trace(self, index: Any, field: Field = None) -> Trace:
        """A sample and a typical one after each step of the dataset's composed transforms."""
        return trace_row(self._results, self._results.samples.row_of(index), field)

    def decode(self, index: Any) -> Decoded:
        """A sample of tokens as its text, with targets, ignored tokens, padding and special tokens marked."""
        return decoded(self._results, self._results.samples.row_of(index))

    def fix(self, finding: Finding | None = None, *, quiet: bool = False) -> DataLoader:
        """A new loader without the errors and warnings, or without one finding, verified by a new diagnosis.

        Prints what changed and what that costs, unless `quiet`. Raises `NoFix` where there is no sound repair.
        """
        result = repair(self._results, finding, progress=not quiet)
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
        results = self._results
        saved.save(path, saved.Saved(results.scan, results.origins, results.summary, results.versions))

    @classmethod
    def load(cls, path: PathLike) -> "Report":
        """Open a saved report, without its dataset. It runs no code. A bad file raises `ValueError`."""
        return cls(Results(*saved.load(path)))

    def to_html(self, path: PathLike | None = None, *, pictures: bool = True, identifiers: bool = False) -> str | None:
        """One self-contained page: written to `path`, or else returned.

        `pictures=False` leaves the samples out. It names them by index alone, unless `identifiers` is true.
        """
        from nbhelpers.export.page import page_html  # imported here so that headless use does not load matplotlib

        return _written(path, page_html(self._results, pictures, identifiers))

    def to_markdown(self, identifiers: bool = False) -> str:
        """A short version for a forum post or an issue, with the loader's settings and the software's versions.

        It names samples by index alone, also in errors and code, unless `identifiers` is true.
        """
        results = self._results
        summary, notice = (results.summary, "") if identifiers else (Redactor(results).summary(), NOTICE)
        return report_markdown(summary, results.scan.setup, results.versions, notice)

    def to_json(self, path: PathLike | None = None) -> str | None:
        """The verdict, coverage, checks, findings and culprits for a script: written to `path`, or else returned."""
        return _written(path, report_json(self._results))

    def to_csv(self, path: PathLike | None = None, *, identifiers: bool = True) -> str | None:
        """The `review` table for whoever owns the data: written to `path`, or else returned.

        With `identifiers=False` it names samples by index alone.
        """
        mark = "" if path is None else "\ufeff"  # without it, Excel does not read a file as UTF-8
        return _written(path, mark + review_csv(self._results, identifiers))

    def __repr__(self) -> str:
        return report_text(self._results.summary)

    def _repr_html_(self) -> str:
        return report_html(self._results.summary)


def _written(path: PathLike | None, text: str) -> str | None:
    if path is None:
        return text
    write_text(path, text)
    return None
