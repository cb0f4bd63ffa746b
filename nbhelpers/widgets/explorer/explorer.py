"""`explore`, and the Python interface of the explorer that it returns."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets
from torch.utils.data import DataLoader

from nbhelpers.api.diagnosis import Diagnosis, checked, other_split
from nbhelpers.api.given import given_of
from nbhelpers.api.report import Report, diagnose
from nbhelpers.api.target import as_loader
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.process import foreground
from nbhelpers.report.results import Results
from nbhelpers.report.text import printable
from nbhelpers.scan.scanner import Options
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.moves import Move
from nbhelpers.widgets.explorer.panels.remedies import ALL
from nbhelpers.widgets.explorer.scanning import Scanning
from nbhelpers.widgets.explorer.session import Session
from nbhelpers.widgets.viewer import VolumeViewer

PICTURE_SECONDS = 2
"""How long showing a finished scan waits for its picture, so that a notebook run without a browser saves it."""


def explore(
    target: Any,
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
    resume: Any = None,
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
    baseline: Any = None,
) -> "Explorer":
    """Step through a loader's batches. The explorer appears at once, and opens on the first failure when it is found.

    `target` is a DataLoader, a dataset, the path of a folder of scans, or a `Report`. The options are those of
    `diagnose`; progress shows in the explorer, whatever `progress` is. A loader in `against` is read first, and
    with `ranks` the explorer appears once the scan has ended.
    """
    if ranks is not None:  # the ranks are forked, which only the cell's own thread may do
        arguments = dict(locals())
        return Explorer(diagnose(arguments.pop("target"), **arguments))
    options = checked(Options(timeout, workers, limit, client, spread, consume=consume))
    beside = (expect, step, embed, tokenizer, group, select, ignore, checks, baseline)
    if not isinstance(target, Report):
        loader, given = as_loader(target, batch_size, collate_fn), given_of(target, *beside)
        return Explorer(Diagnosis(loader, options, given, resume, other_split(against, options, given, progress)))
    if options != Options() or any(option is not None for option in (batch_size, collate_fn, resume, against, *beside)):
        raise TypeError("A report's scan is already done. Leave the options out, or pass the loader with them.")
    return Explorer(target)


class Explorer:
    """Made by `explore`. Each control is also an attribute or a method; these wait until the scan has ended."""

    def __init__(self, target: Diagnosis | Report) -> None:
        self._scanning: Scanning | None = None
        self._waited = isinstance(target, Report)
        self._report = target if isinstance(target, Report) else None
        foreground.find_kernel_loop()
        if isinstance(target, Report):
            results = Results.of(target)
            if results.source:
                results.source.fetcher.prepare_for_background()
            self._session = Session(None)
            self._session.show_results(results, True)
        else:
            self._session = session = Session(target.scanner)
            self._scanning = Scanning(target, session.show_progress, session.show_results, session.show_error)
            self._scanning.start()

    def wait(self) -> "Explorer":
        """Return this explorer once the scan has ended and the pictures are in. An interrupt stops the scan."""
        self._cursor()
        foreground.wait_until(lambda: not self._session.is_busy())
        self._session.copy.refresh_soon()
        return self

    def stop(self) -> None:
        """End the scan, and keep what it has found."""
        self._session.act("stop", "")

    @property
    def report(self) -> Report:
        results = self._cursor().results
        self._report = self._report or Report(results)
        return self._report

    @property
    def batch(self) -> int | None:
        """The batch on show. None while it shows a sample that this epoch leaves out."""
        return self._cursor().batch

    @batch.setter
    def batch(self, number: int) -> None:
        self._move(lambda cursor: cursor.at_batch(cursor.results.batches.checked(number)))

    @property
    def index(self) -> Any:
        """The selected sample. Setting it goes to its batch."""
        cursor = self._cursor()
        return None if cursor.row is None else cursor.results.scan.index(cursor.row)

    @index.setter
    def index(self, index: Any) -> None:
        self._move(lambda cursor: cursor.at_row(cursor.results.samples.row_of(index)))

    @property
    def field(self) -> Field:
        """The field that the histograms and pictures show."""
        return self._cursor().field

    @field.setter
    def field(self, field: Field) -> None:
        self._move(lambda cursor: replace(cursor, field=cursor.results.fields.checked(field)))

    @property
    def viewer(self) -> VolumeViewer:
        """The slice viewer inside, as in `explorer.viewer.window = "brain"`."""
        self.wait()
        return self._session.page.viewer

    @property
    def widget(self) -> ipywidgets.Widget:
        """For a layout of your own."""
        return self._session.page

    def next(self) -> None:
        self._move(lambda cursor: cursor.stepped(1))

    def previous(self) -> None:
        self._move(lambda cursor: cursor.stepped(-1))

    def next_failure(self) -> None:
        """Go to the next batch that fails or holds a culprit, if there is one."""
        self._move(lambda cursor: cursor.to_bad_batch(1))

    def previous_failure(self) -> None:
        self._move(lambda cursor: cursor.to_bad_batch(-1))

    def fix(self, finding: Finding | None = None) -> DataLoader:
        """As `Report.fix`, with before and after shown in the explorer."""
        findings = self.wait().report.findings
        if finding is not None and finding not in findings:
            raise ValueError("fix() takes one of this report's findings, such as explorer.report.findings[0].")
        return self._session.repairs.run(
            self._cursor().results, ALL if finding is None else findings.index(finding)
        ).loader

    def close(self) -> None:
        """Stop the scan, take the explorer off the page, and let go of its samples and processes."""
        self.stop()
        self._session.close()

    def _cursor(self) -> Cursor:
        if self._scanning:
            self._scanning.wait()
            if self._scanning.error:
                raise self._scanning.error
        if self._session.cursor is None:
            raise ValueError("This explorer was closed before its scan had found anything.")
        self._waited = True
        return self._session.cursor

    def _move(self, move: Move) -> None:
        self._cursor()
        self._session.move(move)

    def __repr__(self) -> str:
        """Leaves the scan's state out until it has been waited for, so that notebook outputs are reproducible."""
        cursor = self._session.cursor
        if not self._waited or cursor is None:
            return "Explorer(call .wait() for the verdict as text)"
        place = "in no batch" if cursor.batch is None else f"batch {cursor.batch} of {cursor.results.batches.count}"
        sample = "" if cursor.row is None else f", {cursor.results.samples.name(cursor.row)}"
        return printable(f"Explorer({place}{sample})")

    def _ipython_display_(self) -> None:
        session, deadline = self._session, time.monotonic() + PICTURE_SECONDS
        if self._waited:
            foreground.wait_until(lambda: not session.sample.jobs.busy or time.monotonic() > deadline)
        session.display()
        if self._scanning:
            self._scanning.run_if_pending()
