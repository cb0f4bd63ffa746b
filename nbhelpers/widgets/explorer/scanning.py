"""Runs a diagnosis behind an explorer, and passes on what is known as it goes."""

import threading
import time
import weakref
from collections.abc import Callable

from IPython import get_ipython

from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.process import foreground
from nbhelpers.report.results import Results
from nbhelpers.scan.scanner import Scanner

PROGRESS_SECONDS = 0.2
REPORT_SECONDS = 0.6
SHARE_FOR_REPORTS = 0.1
"""Of the scan's time, at most. Judging a million samples takes a while."""

_STARTED_BY: weakref.WeakKeyDictionary[Scanner, tuple[str, str]] = weakref.WeakKeyDictionary()


class Scanning:
    def __init__(
        self,
        diagnosis: Diagnosis,
        on_progress: Callable[[], None],
        on_report: Callable[[Results | None, bool], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.diagnosis, self.scanner = diagnosis, diagnosis.scanner
        self._on_progress, self._on_report, self._on_error = on_progress, on_report, on_error
        self.error: BaseException | None = None
        self.ended = threading.Event()
        self._thread: threading.Thread | None = None
        self._progress_due = self._report_due = 0.0

    def start(self) -> None:
        """In the background if the dataset allows it. Otherwise nothing is read until `run_if_pending`."""
        if not self.scanner.placement.in_process:
            self.scanner.prepare_for_background()
            self._thread = threading.Thread(target=self._run_in_background, name="nbhelpers scan", daemon=True)
            self._thread.start()
            self._supersede()

    def _supersede(self) -> None:
        """Running a cell again clears its explorer, Stop button and all, so the scans of its last run must end."""
        request = getattr(get_ipython(), "parent_header", None) or {}
        if cell := request.get("metadata", {}).get("cellId"):
            run = request["header"]["msg_id"]
            for other, (other_cell, other_run) in list(_STARTED_BY.items()):
                if other_cell == cell and other_run != run:
                    other.stop()
                    other.fetcher.close()
            _STARTED_BY[self.scanner] = cell, run

    def run_if_pending(self) -> None:
        if self._thread is None:
            self._thread = threading.current_thread()
            self._run()

    def wait(self) -> None:
        """An interrupt stops the scan and keeps what it has, as in `diagnose`."""
        self.run_if_pending()
        try:
            foreground.wait_until(self.ended.is_set)
        except KeyboardInterrupt:
            self.scanner.stop()
            foreground.wait_until(self.ended.is_set)

    def _run_in_background(self) -> None:
        foreground.enter_background()
        self._run()

    def _run(self) -> None:
        self._report_due = time.monotonic() + REPORT_SECONDS
        try:
            self._on_report(self.diagnosis.run(progress=False, follow=self._follow), True)
        except BaseException as error:
            self.error = error
            self._on_report(None, True)
            self._on_error(error)
        finally:
            self.ended.set()

    def _follow(self) -> None:
        now, scanner = time.monotonic(), self.scanner
        if now < self._progress_due and scanner.stage != "waiting":
            return
        self._progress_due = now + PROGRESS_SECONDS
        self._on_progress()
        if now >= self._report_due and scanner.progress[0]:
            self._on_report(self.diagnosis.so_far(), False)
            self._report_due = time.monotonic() + max(REPORT_SECONDS, (time.monotonic() - now) / SHARE_FOR_REPORTS)
