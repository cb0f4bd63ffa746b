"""Repairs a copy of the loader, and shows before and after."""

import threading
import time
from collections.abc import Callable

from nbhelpers.api.repair import NoFix, Repair, repair
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Cancelled, never
from nbhelpers.scan.scanner import Scanner
from nbhelpers.widgets.explorer.background import BackgroundJobs
from nbhelpers.widgets.explorer.page import Page
from nbhelpers.widgets.explorer.panels.header import progress_html
from nbhelpers.widgets.explorer.panels.remedies import ALL, repair_html
from nbhelpers.widgets.explorer.scanning import PROGRESS_SECONDS

_STOP = "stop_repair"


class Repairs:
    """A repair is named by its finding's number, or `ALL`. It is kept, so `Explorer.fix` gives the loader on show."""

    def __init__(self, page: Page, lock: threading.RLock, on_error: Callable[[BaseException], None]) -> None:
        self._page, self._lock, self._on_error = page, lock, on_error
        self.jobs: BackgroundJobs[int, Repair | NoFix] = BackgroundJobs(1, lock, self._draw, self._fail)
        self._done: dict[int, Repair] = {}
        self._progress_due = 0.0

    def start(self, results: Results, number: int) -> None:
        self._page.show(repair=progress_html(None, "Repairing. ", _STOP))
        self.jobs.want({number: lambda cancelled: self._attempt(results, number, cancelled)})
        self._draw()

    def stop(self) -> None:
        """Another click on Repair starts anew."""
        with self._lock:
            self.jobs.want({})
            self._page.show(repair="")

    def run(self, results: Results, number: int) -> Repair:
        """On the caller's thread."""
        outcome = self._attempt(results, number, never)
        self._page.show(repair=repair_html(outcome, number))
        if isinstance(outcome, NoFix):
            raise outcome
        return outcome

    def _attempt(self, results: Results, number: int, cancelled: Cancelled) -> Repair | NoFix:
        def follow(scanner: Scanner) -> None:
            if cancelled():
                scanner.stop()
            elif time.monotonic() > self._progress_due:
                self._progress_due = time.monotonic() + PROGRESS_SECONDS
                with self._lock:
                    if self.jobs.busy:
                        self._page.show(repair=progress_html(scanner, "Checking the repaired loader. ", _STOP))

        try:
            if number not in self._done:
                self._done[number] = repair(results, None if number == ALL else results.findings[number], follow=follow)
        except NoFix as refusal:
            return refusal
        return self._done[number]

    def _draw(self) -> None:
        for number, outcome in self.jobs.results.items():
            self._page.show(repair=repair_html(outcome, number))

    def _fail(self, error: BaseException) -> None:
        self.stop()
        self._on_error(error)

    def close(self) -> None:
        self.jobs.close()
