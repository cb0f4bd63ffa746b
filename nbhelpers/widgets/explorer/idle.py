"""Ends the child processes that read samples once the explorer is idle. The next read starts others."""

import threading
from collections.abc import Callable

from nbhelpers.report.results import Results

IDLE_SECONDS = 120


class IdleTimer:
    def __init__(self, is_reading: Callable[[], bool]) -> None:
        self.results: Results | None = None
        self._is_reading = is_reading
        self._timer: threading.Timer | None = None

    def restart(self, seconds: float = IDLE_SECONDS) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(seconds, self._expire, [seconds])
        self._timer.daemon = True
        self._timer.start()

    def _expire(self, seconds: float) -> None:
        if self._is_reading():
            self.restart(max(seconds, 0.1))
        elif self.results:
            self.results.close_readers()
