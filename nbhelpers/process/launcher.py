"""Starts each child in the way that is safe for the thread that asks."""

import contextlib
import multiprocessing
import os
import sys
import threading
import time
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from nbhelpers.process import foreground
from nbhelpers.process.fork_server import ForkServer
from nbhelpers.process.jobs import Environment, Job
from nbhelpers.process.serving import Orders, serve

START_METHOD_VARIABLE = "NBHELPERS_START_METHOD"
EXIT_SECONDS = 60

starting = threading.RLock()
"""Held while a child starts. Hold it to run the user's code on a thread beside one that may fork."""


def start_method() -> str:
    method = os.environ.get(START_METHOD_VARIABLE, "fork" if sys.platform == "linux" else "spawn")
    if method not in ("fork", "spawn"):
        raise ValueError(f"{START_METHOD_VARIABLE} is {method!r}. Set it to 'fork' or 'spawn', or unset it.")
    return method


class Pickled(NamedTuple):
    """An environment for a child that is not forked."""

    data: bytes
    imports_main: bool = False


class Started(NamedTuple):
    process: Any
    lacks_job: bool
    lacks: Pickled | None = None
    """The environment, if that has to be sent too."""


class Launcher:
    """The main thread forks, our background threads ask a fork server, and other threads spawn.

    On a thread of the user's, such as a widget callback's, a cell may be running and cannot be waited for.
    """

    def __init__(self, environment: Environment, pickle: Callable[[], Pickled], any_thread_forks: bool = False) -> None:
        self._environment, self._pickle, self._any_thread_forks = environment, pickle, any_thread_forks
        self.may_fork = True
        self._servers: list[ForkServer] = []
        self.killed: list[Any] = []
        self._pid = os.getpid()
        weakref.finalize(self, _close, self._servers, self._pid)

    @property
    def forks(self) -> bool:
        safe = self._any_thread_forks or foreground.is_main_thread() or foreground.is_background_thread()
        return self.may_fork and start_method() == "fork" and safe

    @cached_property
    def pickled(self) -> Pickled:
        return self._pickle()

    @cached_property
    def pickling_error(self) -> str:
        try:
            self.pickled  # noqa: B018
        except Exception as error:
            return str(error) or type(error).__name__
        return ""

    @property
    def refusal(self) -> str:
        """Why no child can start, where children have to be spawned."""
        return "" if self.forks else self.pickling_error

    def start_server(self) -> None:
        """Background threads then need not wait for the cells that follow."""
        if self.forks and foreground.is_main_thread() and not self._server:
            self.close()
            with _allowed_to_start():
                self._servers.append(ForkServer(self._environment))

    def start(self, connection: Connection, orders: Orders, job: Job) -> Started:
        if self.forks and not foreground.is_background_thread():
            return Started(_start("fork", connection, orders, self._environment, job), lacks_job=False)
        if self.forks and not self._server:
            foreground.call(self.start_server)
        if self.forks and (server := self._server):
            return Started(server.start(connection, orders), lacks_job=True)
        pickled = self.pickled
        process = _start("spawn", connection, orders, None, None, hide_main=not pickled.imports_main)
        return Started(process, lacks_job=True, lacks=pickled)

    def wait_for_killed(self) -> None:
        """The system takes a while to free a child's memory and locks."""
        deadline = time.monotonic() + EXIT_SECONDS
        for process in list(self.killed) if os.getpid() == self._pid else ():
            while process.exitcode is None and time.monotonic() < deadline:
                time.sleep(0.001)
            with contextlib.suppress(ValueError):  # another thread has waited for it too
                self.killed.remove(process)

    def close(self) -> None:
        self.wait_for_killed()
        _close(self._servers, self._pid)

    @property
    def _server(self) -> ForkServer | None:
        return next((server for server in self._servers if server.is_alive()), None)


def _close(servers: list[ForkServer], owner: int) -> None:
    while servers and os.getpid() == owner:  # and not a DataLoader worker that has inherited them
        servers.pop().close()


def _start(method: str, connection: Connection, orders: Orders, *given: Any, hide_main: bool = False) -> Any:
    context: Any = multiprocessing.get_context(method)
    process = context.Process(target=serve, args=(connection, orders, os.getpid(), *given), daemon=True)
    with _allowed_to_start(hide_main):
        process.start()
    return process


@contextlib.contextmanager
def _allowed_to_start(hide_main: bool = False) -> Iterator[None]:
    """Start a child even from a daemon, such as a Dask worker, or from a script with no `__main__` guard."""
    with starting, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        process, main = multiprocessing.current_process(), sys.modules["__main__"]
        daemon, process.daemon = process.daemon, False
        if hide_main:
            sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            yield
        finally:
            process.daemon, sys.modules["__main__"] = daemon, main
