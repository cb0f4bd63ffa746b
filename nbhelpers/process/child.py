"""The supervisor's side of one child. The child's slot says what it was doing when it crashed or hung."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Collection
from typing import Any

import cloudpickle

from nbhelpers.process import deadlock, wire
from nbhelpers.process.faults import crash_of, deadlock_of, hang_of, users_line_in
from nbhelpers.process.jobs import (
    FINISH,
    INTERRUPT,
    PHASE,
    STOP,
    WRITE,
    Aborted,
    Access,
    Job,
    Phase,
    Stall,
    Write,
    WriteAttempt,
)
from nbhelpers.process.journal import Journal
from nbhelpers.process.launcher import Launcher
from nbhelpers.process.serving import Orders
from nbhelpers.process.status import Status

BOOT_SECONDS = 600
"""Importing torch says nothing about a sample, so it has a timeout of its own."""
DEADLOCK_SECONDS = 0.5
"""Of silence, before looking whether the child can ever go on."""
FINISH_SECONDS = 1.0
"""For a child that writes to finish its sample, before it is interrupted."""
CLEANUP_SECONDS = {Access.READ_ONLY: 0.3, Access.WORKERS: 0.3, Access.WRITE: 5.0}
"""From the interrupt to the kill."""


class Child:
    """Runs one job, and further ones if it is read-only, until it is closed."""

    def __init__(
        self, launcher: Launcher, job: Job, timeout: float, access: Access, journal: Journal | None = None
    ) -> None:
        self.timeout, self.access, self._launcher = timeout, access, launcher
        self._status = Status.create()
        self.connection, theirs = multiprocessing.Pipe()
        self._process: Any = None
        self._seen: list[int] = []
        self._waiting: tuple[str, ...] = ()
        try:
            with theirs:
                orders = Orders(self._status.path, access, hasattr(os, "killpg"), journal)
                self._process, lacks_job, lacks = launcher.start(theirs, orders, job)
            self._since = time.monotonic()
            if lacks:
                # Sending blocks until the child has imported torch, and other children should start meanwhile.
                threading.Thread(target=self._send, args=(lacks.data, cloudpickle.dumps(job)), daemon=True).start()
            elif lacks_job:
                self.give(job)
        except BaseException:
            self.close()
            raise

    def give(self, job: Job) -> None:
        self._since = time.monotonic()
        self._send(cloudpickle.dumps(job))

    def _send(self, *pieces: bytes) -> None:
        with contextlib.suppress(OSError):  # it has died, which poll() reports
            for piece in pieces:
                self.connection.send_bytes(piece)

    def is_alive(self) -> bool:
        return self._process is not None and self._process.exitcode is None

    @property
    def stall(self) -> Stall | None:
        """As of the last `poll`."""
        return Stall.at(time.monotonic() - self._since, self._seen)

    def poll(self) -> Any | None:
        """The next message, or None if there is none yet. Raises `WriteAttempt` if the guard ended the job."""
        alive = self.is_alive()
        self._raise_if_it_wrote()
        try:
            if self.connection.poll():
                message = wire.receive(self.connection)
                self._since = time.monotonic()
                return message
        except (EOFError, OSError):
            _wait_for_exit([self], 5)
            alive = False
        # Read the slot before asking for the stack: the signal can wake a blocked call.
        slot, file = self._status.slot.tolist(), self._status.noted_file()
        if not alive:
            self._raise_if_it_wrote()
            return Aborted.at(crash_of(self._process.exitcode, self._status.stack())._replace(file=file), slot)
        if slot != self._seen:
            self._seen, self._since = slot, time.monotonic()
        allowed = max(self.timeout, BOOT_SECONDS * (slot[PHASE] == Phase.BOOT))
        silence = time.monotonic() - self._since
        if silence > DEADLOCK_SECONDS and self._is_deadlocked():
            fault = deadlock_of(self._ask_for_stack())
        elif silence > allowed:
            fault = hang_of(allowed, self._ask_for_stack())
        else:
            return None
        ask_to_stop([self], finish_seconds=0)
        self._raise_if_it_wrote()
        return Aborted.at(fault._replace(file=file), slot)

    def _is_deadlocked(self) -> bool:
        before, self._waiting = self._waiting, deadlock.waiting_state(self._process.pid)
        return bool(before) and before == self._waiting

    def _raise_if_it_wrote(self) -> None:
        slot, filtered = self._status.slot, self._process.exitcode == -getattr(signal, "SIGSYS", 256)
        if slot[WRITE] or filtered:
            stack = self._status.stack()  # seccomp lets the child dump it, except where that used a pipe
            write = slot[WRITE] or (Write.NATIVE if stack else Write.OPEN_PIPE)
            raise WriteAttempt.at(write, users_line_in(stack), slot)

    def _ask_for_stack(self) -> str:
        if hasattr(signal, "SIGUSR1"):
            os.kill(self._process.pid, signal.SIGUSR1)
            time.sleep(0.1)
        return self._status.stack()

    def request_stop(self, how: int) -> None:
        self._status.slot[STOP] = how

    def signal_group(self, name: str) -> None:
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):  # it has no group yet, or has ended
                os.killpg(self._process.pid, getattr(signal, name))

    def close(self, waits: bool = True) -> None:
        """Kill the child and all that it has started. If it is still at work, call `ask_to_stop` first."""
        if self._process is not None:
            self.signal_group("SIGKILL")
            self._process.kill()
            self._launcher.killed.append(self._process)
            if waits:
                self._launcher.wait_for_killed()
        self.connection.close()
        self._status.close()


def ask_to_stop(children: Collection[Child], finish_seconds: float = FINISH_SECONDS) -> None:
    """Let those that write finish their sample, then interrupt the rest and give their `finally` blocks time to run."""
    for child in children:
        child.request_stop(FINISH)
    _wait_for_exit([child for child in children if child.access is Access.WRITE], finish_seconds)
    for child in filter(Child.is_alive, children):
        child.request_stop(INTERRUPT)
        child.signal_group("SIGINT")
    _wait_for_exit(children, max((CLEANUP_SECONDS[child.access] for child in children), default=0))


def _wait_for_exit(children: Collection[Child], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(Child.is_alive, children)) and time.monotonic() < deadline:
        for child in children:  # one that is sending a message would wait for us to take it
            with contextlib.suppress(EOFError, OSError):
                if child.connection.poll():
                    child.connection.recv_bytes()
        time.sleep(0.001)
