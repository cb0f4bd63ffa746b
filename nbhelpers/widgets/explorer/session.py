"""Keeps the page in step with the results and the cursor, and answers clicks."""

import ast
import contextlib
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nbhelpers.api.repair import NoFix, Repair, repair
from nbhelpers.plots.histograms import Histogram, histograms_of
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.results import BatchStatus, Results
from nbhelpers.scan.scanner import Scanner
from nbhelpers.widgets.explorer import header, remedies
from nbhelpers.widgets.explorer.background import BackgroundJobs
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.outcome import outcome_html
from nbhelpers.widgets.explorer.page import Page, fill, show
from nbhelpers.widgets.explorer.panel import button
from nbhelpers.widgets.explorer.sample_pane import SamplePane
from nbhelpers.widgets.explorer.shapes import shapes_html
from nbhelpers.widgets.explorer.table import table_html

Move = Callable[[Cursor], Cursor]
_MOVES: dict[str, Callable[[Cursor, Any], Cursor]] = {
    "batch": Cursor.at_batch,
    "row": Cursor.at_row,
    "field": lambda cursor, number: replace(cursor, field=cursor.results.fields[number]),
    "first": lambda cursor, _: cursor.stepped(-cursor.results.batch_count),
    "previous": lambda cursor, _: cursor.stepped(-1),
    "next": lambda cursor, _: cursor.stepped(1),
    "last": lambda cursor, _: cursor.at_batch(cursor.results.batch_count - 1),
    "previous_failure": lambda cursor, _: cursor.to_bad_batch(-1),
    "next_failure": lambda cursor, _: cursor.to_bad_batch(1),
}


class Session:
    """Clicks, the scan and the user's cells may each run on a different thread, so every change takes the lock."""

    def __init__(self, scanner: Scanner | None) -> None:
        self._scanner, self.scanning = scanner, scanner is not None
        self._lock = threading.RLock()
        self.page = Page(self.act)
        self._repairs = BackgroundJobs(self.show_error)
        self._pane = SamplePane(self.page, BackgroundJobs(self.show_error))
        self.cursor: Cursor | None = None
        self.closed = self._moved = False
        self._histograms: list[Histogram] = []
        self._open_bar: int | None = None
        self._repaired: dict[int, Repair] = {}
        self._listed_from = 0
        self.page.verdict.html = header.verdict_html(None, True)
        self.show_progress()

    def show_progress(self) -> None:
        if self._scanner:
            self.page.progress.html = header.progress_html(self._scanner)

    def show_results(self, results: Results | None, final: bool) -> None:
        with self._lock:
            self.scanning, before = not final, self.cursor
            if results:
                self.cursor = before.carried_to(results) if before and self._moved else Cursor.opening(results)
            try:
                if not self.closed:
                    self._draw_results(results, before)
            except Exception as error:  # a drawing error must not cost the scan's results
                self.show_error(error)

    def _draw_results(self, results: Results | None, before: Cursor | None) -> None:
        page = self.page
        show(page.running, self.scanning)
        page.verdict.html = header.verdict_html(results, self.scanning)
        if results:
            self._draw_cursor(before)
            page.findings.html = remedies.findings_html(results, self.scanning)
            page.coverage.html = remedies.coverage_html(results, self.scanning)
            page.root.remove_class("nbx-waiting")

    def show_error(self, error: BaseException) -> None:
        """Jupyter shows nothing on the page when a callback or a thread raises."""
        self._alert(f"{type(error).__name__}: {error}")

    def _alert(self, message: str) -> None:
        close = button("Dismiss", "dismiss", 0, "nbx-chip")
        self.page.error.html = (
            f'<div class="nbx-fault nbx-error" role="alert"><span>{MARKS["error"]} {text(message)}</span>{close}</div>'
        )

    def move(self, move: Move) -> None:
        with self._lock:
            if (before := self.cursor) and not self.closed:
                self.cursor = move(before)
                self._moved, self.page.error.html = True, ""
                self._draw_cursor(before)

    def _draw_cursor(self, before: Cursor | None) -> None:
        assert self.cursor
        page, cursor, results = self.page, self.cursor, self.cursor.results
        if before is None or before.field != cursor.field or before.results is not results:
            self._histograms, self._open_bar = histograms_of(results, cursor.field), None
        page.table.html, page.outcome.html = table_html(cursor), outcome_html(cursor)
        page.strip.html = header.strip_html(results, cursor.batch)
        self._draw_shapes()
        fill(page.batch, "" if cursor.batch is None else str(cursor.batch))
        fill(page.index, "" if cursor.row is None else str(results.scan.index(cursor.row)))
        at_start, at_end = (not results.batch_count or cursor.batch == end for end in (0, results.batch_count - 1))
        disabled = {"first": at_start, "previous": at_start, "next": at_end, "last": at_end}
        disabled["previous_failure"] = cursor.nearest_bad_batch(-1) is None
        disabled["next_failure"] = cursor.nearest_bad_batch(1) is None
        for name, value in disabled.items():
            page.buttons[name].disabled = value
        if cursor != before:
            self._pane.show(cursor)

    def _draw_shapes(self) -> None:
        assert self.cursor
        self.page.shapes.html = shapes_html(self.cursor, self._histograms, self._open_bar, self._listed_from)

    def act(self, name: str, argument: Any) -> None:
        try:
            if name in _MOVES:
                self.move(lambda cursor: _MOVES[name](cursor, argument))
            else:
                getattr(self, f"_on_{name}")(argument)
        except Exception as error:
            self.show_error(error)

    def _on_typed_batch(self, typed: str) -> None:
        self._move_as_typed(lambda cursor: cursor.at_batch(cursor.results.check_batch(_parsed(typed))))

    def _on_typed_index(self, typed: str) -> None:
        self._move_as_typed(lambda cursor: cursor.at_row(_typed_row(cursor.results, typed)))

    def _move_as_typed(self, move: Move) -> None:
        try:
            self.move(move)
        except LookupError as no_such_place:
            self._alert(no_such_place.args[0])

    def _on_bar(self, bar: int) -> None:
        with self._lock:
            self._open_bar, self._listed_from = None if bar == self._open_bar else bar, 0
            self._draw_shapes()

    def _on_list(self, first: int) -> None:
        with self._lock:
            self._listed_from = first
            self._draw_shapes()

    def _on_tick(self, _: int) -> None:
        """Play stops at the first batch that fails, as the training loop would."""
        if self.page.play.playing and self.cursor:
            self.move(lambda cursor: cursor.stepped(1))
            results, batch = self.cursor.results, self.cursor.batch
            if batch is None or batch == results.batch_count - 1 or results.batch_status[batch] == BatchStatus.FAILS:
                self.page.play.playing = False

    def _on_stop(self, _: int) -> None:
        if self._scanner:
            self.page.buttons["stop"].disabled = True
            self._scanner.stop()

    def _on_dismiss(self, _: int) -> None:
        self.page.error.html = ""

    def _on_trace(self, _: int) -> None:
        self._pane.trace()

    def _on_fix(self, number: int) -> None:
        self.page.repair.html = remedies.repairing_html()
        self._repairs.submit(partial(self._fix_on_click, number))

    def _fix_on_click(self, number: int) -> None:
        with contextlib.suppress(NoFix):  # fix() has shown the refusal on the page
            self.fix(number)

    def fix(self, number: int) -> Repair:
        assert self.cursor
        results, html = self.cursor.results, ""
        self.page.repair.html = remedies.repairing_html()
        try:
            if number not in self._repaired:
                only = None if number == remedies.ALL else results.findings[number]
                self._repaired[number] = repair(results, only)
            html = remedies.repair_html(results, self._repaired[number], number)
        except NoFix as refusal:
            html = remedies.refusal_html(refusal)
            raise
        finally:
            self.page.repair.html = html
        return self._repaired[number]

    def wait(self) -> None:
        self._pane.jobs.wait()
        self._repairs.wait()

    def close(self) -> None:
        with self._lock:
            if self.closed:
                return
            self.closed = True
            self._pane.close()
            self._repairs.close()
            self.page.close()


def _parsed(typed: str) -> Any:
    if re.fullmatch(r"\d{1,3}(,\d{3}){1,5}|\d{1,18}", typed.strip()):  # as the page writes numbers
        return int(typed.replace(",", ""))
    try:
        return ast.literal_eval(typed.strip()[:1000])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return typed


def _typed_row(results: Results, typed: str) -> int:
    """The text itself is tried first, since a key may be a string that looks like a number."""
    row = results.plan.keys.row(typed)
    return results.row_of(_parsed(typed)) if row is None else row
