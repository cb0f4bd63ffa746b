"""Repairs a copy of the loader, and shows before and after."""

import threading
from collections.abc import Callable

from nbhelpers.api.repair import NoFix, Repair, repair
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.background import BackgroundJobs
from nbhelpers.widgets.explorer.page import Page
from nbhelpers.widgets.explorer.panels.remedies import ALL, repair_html, repairing_html


class Repairs:
    """A repair is named by its finding's number, or `ALL`. It is kept, so `Explorer.fix` gives the loader on show."""

    def __init__(self, page: Page, lock: threading.RLock, on_error: Callable[[BaseException], None]) -> None:
        self._page, self._lock, self._on_error = page, lock, on_error
        self.jobs: BackgroundJobs[int, Repair | NoFix] = BackgroundJobs(1, lock, self._draw, self._fail)
        self._done: dict[int, Repair] = {}

    def start(self, results: Results, number: int) -> None:
        self._page.show(repair=repairing_html())
        self.jobs.want({number: lambda _: self._attempt(results, number)})
        self._draw()

    def run(self, results: Results, number: int) -> Repair:
        """On the caller's thread."""
        outcome = self._attempt(results, number)
        self._page.show(repair=repair_html(outcome, number))
        if isinstance(outcome, NoFix):
            raise outcome
        return outcome

    def _attempt(self, results: Results, number: int) -> Repair | NoFix:
        try:
            if number not in self._done:
                self._done[number] = repair(results, None if number == ALL else results.findings[number])
        except NoFix as refusal:
            return refusal
        return self._done[number]

    def _draw(self) -> None:
        for number, outcome in self.jobs.results.items():
            self._page.show(repair=repair_html(outcome, number))

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            self.jobs.want({})  # so that another click tries again
        self._page.show(repair="")
        self._on_error(error)

    def close(self) -> None:
        self.jobs.close()
