"""The base of the explorer's parts that read samples again."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.background import BackgroundJobs, Job
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.page import Page

T = TypeVar("T")


class Pane(ABC, Generic[T]):
    """Says which reads a cursor needs, and is drawn again whenever one of them arrives."""

    threads = 2

    def __init__(
        self, page: Page, lock: threading.RLock, on_drawn: Callable[[], None], on_error: Callable[[BaseException], None]
    ) -> None:
        self.page, self._on_drawn = page, on_drawn
        self.jobs: BackgroundJobs[Hashable, T] = BackgroundJobs(self.threads, lock, self.redraw, on_error)
        self._cursor: Cursor | None = None

    @abstractmethod
    def jobs_for(self, cursor: Cursor) -> dict[Hashable, Job[T]]: ...

    @abstractmethod
    def draw(self, cursor: Cursor) -> None:
        """With those of `jobs.results` that are there."""

    def show(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.jobs.want(self.jobs_for(cursor))
        self.redraw()

    def redraw(self) -> None:
        if self._cursor:
            self.draw(self._cursor)
            self._on_drawn()

    def close(self) -> None:
        self._cursor = None
        self.jobs.close()


def read_key(results: Results, row: int | None) -> Hashable:
    """Later results of a scan give the same key, so a slow read goes on, unless they know more about the row."""
    scan = results.scan
    return id(results.source), row, row in scan.faults, scan.setup.stream and scan.finished
