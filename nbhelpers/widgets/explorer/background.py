"""Slow work, such as reading a sample, done off the thread that answers clicks."""

import queue
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import CancelledError
from typing import Generic, TypeVar

from nbhelpers.process import foreground
from nbhelpers.scan.fetch import Cancelled

Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T")
Job = Callable[[Cancelled], T]
GRACE_SECONDS = 1.0
"""A job that is no longer wanted may run this long in all, since cancelling it costs its child process."""


class BackgroundJobs(Generic[Key, T]):
    """Does the jobs whose results are wanted now, and cancels the others, so that one that hangs holds nothing up.

    The threads are kept between jobs, because a child that one has spawned lives only as long as it does. They are
    daemons, unlike a ThreadPoolExecutor's, so that Python does not wait at its exit for pictures that nobody will see.
    """

    def __init__(
        self,
        threads: int,
        lock: threading.RLock,
        on_result: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        """`lock` guards `results`: hold it to call `want`. It is held while `on_result` is called."""
        self._most, self._lock, self._on_result, self._on_error = threads, lock, on_result, on_error
        self._queue: queue.Queue[tuple[Key, Job[T]] | None] = queue.Queue()
        self._threads = 0
        self._wanted: set[Key] = set()
        self._pending: dict[Key, Job[T]] = {}
        self.results: dict[Key, T] = {}

    def want(self, jobs: Mapping[Key, Job[T]]) -> None:
        """A job whose key was wanted before is not done again."""
        self.results = {key: result for key, result in self.results.items() if key in jobs}
        self._pending = {key: job for key, job in self._pending.items() if key in jobs}
        for key in (key for key in jobs if key not in self._wanted):
            self._pending[key] = jobs[key]
            self._queue.put((key, jobs[key]))
        self._wanted = set(jobs)
        while self._threads < min(self._most, self._queue.unfinished_tasks):
            self._threads += 1
            threading.Thread(target=self._work, name="nbhelpers explorer", daemon=True).start()

    def _work(self) -> None:
        foreground.enter_background()
        while item := self._queue.get():
            self._do(*item)
            del item  # it holds the report
            self._queue.task_done()
        self._queue.task_done()

    def _do(self, key: Key, job: Job[T]) -> None:
        def is_wanted() -> bool:
            return self._pending.get(key) is job

        deadline = time.monotonic() + GRACE_SECONDS
        try:
            if is_wanted():
                result = job(lambda: not is_wanted() and time.monotonic() > deadline)
                with self._lock:
                    if is_wanted():
                        self.results[key] = result
                        self._on_result()
        except CancelledError:
            return  # at our own request
        except BaseException as error:  # an interrupt arrives here too, if the job ran on the main thread
            self._on_error(error)
        with self._lock:
            if is_wanted():
                del self._pending[key]

    @property
    def busy(self) -> bool:
        """Whether a result that is wanted has yet to come."""
        return bool(self._pending)

    @property
    def running(self) -> bool:
        """Whether any job is still at work, even one that is no longer wanted."""
        return bool(self._queue.unfinished_tasks)

    def close(self) -> None:
        self.want({})
        for _ in range(self._threads):
            self._queue.put(None)
