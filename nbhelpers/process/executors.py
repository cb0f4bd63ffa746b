"""The places where jobs run: child processes, or this process where no child can read the dataset."""

import contextlib
import copy
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from multiprocessing.connection import wait
from types import FrameType
from typing import Any, Protocol

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process import files, randomness
from nbhelpers.process.child import Aborted, Child, Done, Job, Parcel, Slot, start_method
from nbhelpers.process.faults import fault_of, hang_of

POLL_SECONDS = 0.05
Messages = Generator[tuple[Any, Any], None, None]
Heartbeat = Callable[[], None]
"""Called often while jobs run. It stops them by raising `KeyboardInterrupt`."""


class Executor(Protocol):
    width: int
    """How many jobs are worth running at once."""
    startup_seconds: float

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        """Yield (job, message) until `jobs` is empty. A job that dies ends with a `Aborted`; add its successor then."""


class Children:
    """A fresh child for each job, so that every job sees the dataset as the user left it."""

    def __init__(self, spec: LoaderSpec, width: int, heartbeat: Heartbeat, method: str | None = None) -> None:
        """Raises whatever pickling the dataset raises, where children are spawned."""
        forks = (method or start_method()) == "fork"
        self.spec = spec if forks else Parcel.pack(spec)
        self.width, self.heartbeat = width, heartbeat
        self.startup_seconds = 0.03 if forks else 3.0

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        running: dict[Child, Job] = {}
        try:
            while jobs or running:
                while jobs and len(running) < self.width:
                    job = jobs.popleft()
                    running[Child(self.spec, job, timeout)] = job
                self.heartbeat()
                wait([child.connection for child in running], POLL_SECONDS)
                for child, job in list(running.items()):
                    message = child.poll()
                    if isinstance(message, Done | Aborted):
                        child.close()
                        del running[child]
                    if message is not None and not isinstance(message, Done):
                        yield job, message
        finally:
            for child in running:
                child.close()


class Overdue(KeyboardInterrupt):
    """Raised into a read that hangs in this process. Like an interrupt, it passes `except Exception`."""


class InProcess:
    """Restores random generators and file positions. It cannot survive a crash, or undo what a read changes."""

    width = 1
    startup_seconds = 0.0

    def __init__(self, spec: LoaderSpec, heartbeat: Heartbeat) -> None:
        self.spec, self.heartbeat = spec, heartbeat
        self.resources = resources_of(spec.dataset, spec.collate_fn)

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        while jobs:
            job = jobs.popleft()
            with contextlib.closing(self._messages(job, timeout)) as messages:
                for message in messages:
                    yield job, message
                    self.heartbeat()

    def _messages(self, job: Job, timeout: float) -> Generator[Any, None, None]:
        spec, slot = self.spec, [0, 0, 0]
        if spec.setup.num_workers and spec.worker_init_fn:  # it may set attributes on the dataset
            spec = replace(spec, dataset=copy.copy(spec.dataset))
        with randomness.preserved(self.resources.generators), files.positions_preserved(self.resources.files):
            spec.random_state.restore()
            messages: Any = job(spec, slot)
            try:
                while True:
                    with _alarm(slot, timeout):
                        message = next(messages, None)
                    if message is None:
                        return
                    yield message
            except Overdue as overdue:
                yield Aborted(hang_of(timeout, str(overdue)), *slot)
            except Exception as error:
                yield Aborted(fault_of(error), *slot)
            finally:
                messages.close()


def can_interrupt_reads() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def _alarm(slot: Slot, timeout: float) -> Iterator[None]:
    if not can_interrupt_reads() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    seen, since = list(slot), time.monotonic()

    def look(_signal: int, frame: FrameType | None) -> None:
        nonlocal seen, since
        if slot != seen:
            seen, since = list(slot), time.monotonic()
        elif time.monotonic() - since > timeout:
            since = time.monotonic()
            raise Overdue("".join(reversed(traceback.format_stack(frame))))

    before = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def run_alone(executor: Executor, job: Job, timeout: float) -> list[Any]:
    return [message for _, message in executor.run(deque([job]), timeout)]
