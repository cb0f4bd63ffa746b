"""Slow work, such as fetching a sample, done off the thread that answers clicks."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait


class BackgroundJobs:
    """Does one job at a time. A job that is still waiting gives way to a newer one.

    The thread is kept between jobs, because the child that fetches samples lives only as long as it does.
    """

    def __init__(self, on_error: Callable[[BaseException], None], inline: Callable[[], bool]) -> None:
        self._on_error, self._inline = on_error, inline
        self._pool = ThreadPoolExecutor(1, "nbhelpers explorer")
        self._last: Future[None] | None = None

    def submit(self, job: Callable[[], object]) -> None:
        if self._inline():
            return self._do(job)
        if self._last:
            self._last.cancel()
        self._last = self._pool.submit(self._do, job)

    def _do(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)

    def wait(self) -> None:
        while (last := self._last) and not last.done():
            wait([last])

    def close(self) -> None:
        self._pool.shutdown(wait=False)
