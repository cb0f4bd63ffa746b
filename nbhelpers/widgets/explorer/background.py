"""Slow work, such as fetching a sample, done off the thread that answers clicks."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from nbhelpers.process import foreground


class BackgroundJobs:
    """Does one job at a time. A job that is still waiting gives way to a newer one.

    The thread is kept between jobs, because a child that it has spawned lives only as long as it does.
    """

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._pool = ThreadPoolExecutor(1, "nbhelpers explorer", foreground.enter_background)
        self._last: Future[None] | None = None

    def submit(self, job: Callable[[], object]) -> None:
        if self._last:
            self._last.cancel()
        self._last = self._pool.submit(self._do, job)

    def _do(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)

    def wait(self) -> None:
        foreground.wait_until(lambda: self._last is None or self._last.done())

    def close(self) -> None:
        self._pool.shutdown(wait=False)
