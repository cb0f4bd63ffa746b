"""Where jobs run: in child processes, or in this process where no child can do the work."""

import contextlib
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.connection import wait
from types import FrameType
from typing import Any, Protocol

from nbhelpers.process import foreground
from nbhelpers.process.child import Child, ask_to_stop
from nbhelpers.process.faults import fault_of, hang_of
from nbhelpers.process.jobs import SLOT_SIZE, WRITE, Aborted, Access, Done, Job, Slot, Stall, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.process.launcher import Launcher

POLL_SECONDS = 0.05
Messages = Generator[tuple[Any, Any], None, None]
Heartbeat = Callable[[], None]
"""Called often while jobs run. It stops them by raising `KeyboardInterrupt`."""


class Executor(Protocol):
    width: int
    """How many jobs run at once."""
    stall: Stall | None
    """The longest read that is going on, or that an interrupt has ended."""

    @property
    def startup_seconds(self) -> float: ...

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        """Yield (job, message) until `jobs` is empty. A job that dies ends with `Aborted`; add its successor then."""


@dataclass
class Children:
    """A fresh child for each job, so that every job sees the environment as the user left it."""

    launcher: Launcher
    access: Access
    width: int
    heartbeat: Heartbeat
    journal: Journal | None = None
    idle: list[Child] | None = None
    """If given, read-only children wait there for a later job, which saves starting one."""
    leaves_to_launcher: bool = False
    """Whether to go on while the system frees a read-only child's memory. Closing the launcher waits for that."""
    stall: Stall | None = None

    @property
    def startup_seconds(self) -> float:
        return 0.03 if self.launcher.forks else 3.0

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        running: dict[Child, Job] = {}
        try:
            while jobs or running:
                while jobs and len(running) < self.width:
                    job = jobs.popleft()
                    running[self._child_for(job, timeout)] = job
                self.heartbeat()
                wait([child.connection for child in running], POLL_SECONDS)
                for child, job in list(running.items()):
                    message = child.poll()
                    if isinstance(message, Done | Aborted):
                        del running[child]
                        self._release(child, isinstance(message, Done) and message.reusable)
                    if message is not None and not isinstance(message, Done):
                        yield job, message
                self.stall = max(filter(None, (child.stall for child in running)), default=None)
        finally:
            try:
                ask_to_stop(running)
            finally:  # a second interrupt ends the waiting
                for child in running:
                    child.close()

    def _release(self, child: Child, reusable: bool) -> None:
        if reusable and self.idle is not None:
            self.idle.append(child)
        else:
            child.close(waits=not (reusable and self.leaves_to_launcher))

    def _child_for(self, job: Job, timeout: float) -> Child:
        while child := _take(self.idle or []):
            if child.is_alive():
                child.give(job)
                return child
            child.close()
        return Child(self.launcher, job, timeout, self.access, self.journal)


def _take(children: list[Child]) -> Child | None:
    """Needs no lock, for which the main thread might wait while a background thread waits for the main thread."""
    try:
        return children.pop()
    except IndexError:
        return None


def close_all(children: list[Child]) -> None:
    while child := _take(children):
        child.close()


class TimedOut(KeyboardInterrupt):
    """Raised into a job that hangs in this process. Like an interrupt, it passes `except Exception`."""


@dataclass
class InProcess:
    """It cannot survive a crash, or undo what a job changes."""

    prepare: Callable[[], AbstractContextManager[Any]]
    """Gives the argument for one job, and afterwards restores what can be restored."""
    heartbeat: Heartbeat
    width: int = 1
    startup_seconds: float = 0.0
    stall: Stall | None = None

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        while jobs:
            job = jobs.popleft()
            with contextlib.closing(self._messages(job, timeout)) as messages:
                for message in messages:
                    yield job, message
                    self.heartbeat()

    def _messages(self, job: Job, timeout: float) -> Generator[Any, None, None]:
        slot = [0] * SLOT_SIZE
        with self.prepare() as argument:
            messages: Any = job(argument, slot)
            try:
                while True:
                    with _alarm(slot, timeout, self):
                        message = next(messages, None)
                    self.stall = None
                    if message is None or slot[WRITE]:
                        break
                    yield message
            except TimedOut as timed_out:
                self.stall = None
                yield Aborted.at(hang_of(timeout, str(timed_out)), slot)
            except Exception as error:
                yield Aborted.at(fault_of(error), slot)
            finally:
                messages.close()
        if slot[WRITE]:
            raise WriteAttempt.at(slot[WRITE], "", slot)


def can_time_out() -> bool:
    return hasattr(signal, "setitimer") and foreground.is_main_thread()


@contextlib.contextmanager
def _alarm(slot: Slot, timeout: float, executor: Executor) -> Iterator[None]:
    if not can_time_out() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    seen, since = list(slot), time.monotonic()

    def check(_signal: int, frame: FrameType | None) -> None:
        nonlocal seen, since
        if slot != seen:
            seen, since = list(slot), time.monotonic()
        elif time.monotonic() - since > timeout:
            since = time.monotonic()
            raise TimedOut("".join(reversed(traceback.format_stack(frame))))
        executor.stall = Stall.at(time.monotonic() - since, slot)

    before = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def run_alone(executor: Executor, job: Job, timeout: float) -> list[Any]:
    return [message for _, message in executor.run(deque([job]), timeout)]
