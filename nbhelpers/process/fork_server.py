"""Forks children for a background thread.

A fork while another thread is inside a threaded matrix product freezes the process for good. So the main thread forks
this server once, at a safe moment, and the server, which has a single thread, forks the rest.
"""

import multiprocessing
import os
import threading
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any

from nbhelpers.process.jobs import Environment
from nbhelpers.process.serving import Orders, detach, serve

_FORK: Any = multiprocessing.get_context("fork") if hasattr(os, "fork") else None


class ForkServer:
    def __init__(self, environment: Environment) -> None:
        self._control, theirs = multiprocessing.Pipe()
        self._process = _FORK.Process(target=_fork_on_request, args=(theirs, os.getpid(), environment), daemon=True)
        self._process.start()
        theirs.close()
        self._lock = threading.Lock()

    def is_alive(self) -> bool:
        return not self._control.closed and self._process.is_alive()

    def start(self, connection: Connection, orders: Orders) -> "ServedProcess":
        with self._lock:
            self._control.send(orders)
            reduction.send_handle(self._control, connection.fileno(), self._process.pid)
            return ServedProcess(self, self._control.recv())

    def exit_code_of(self, pid: int) -> int | None:
        try:
            with self._lock:
                self._control.send(pid)
                return self._control.recv()
        except (EOFError, OSError):  # the server is gone, and has taken its children with it
            return -9

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        with self._lock:
            self._control.close()


class ServedProcess:
    """As much of `multiprocessing.Process` as a supervisor needs."""

    def __init__(self, server: ForkServer, pid: int) -> None:
        self._server, self.pid = server, pid
        self._exitcode: int | None = None

    @property
    def exitcode(self) -> int | None:
        if self._exitcode is None:
            self._exitcode = self._server.exit_code_of(self.pid)
        return self._exitcode

    def kill(self) -> None:
        if self.exitcode is None:
            os.kill(self.pid, 9)


def _fork_on_request(control: Connection, parent: int, environment: Environment) -> None:
    children: dict[int, Any] = {}
    try:
        detach(parent, forked=True)
        while True:
            request = control.recv()
            if isinstance(request, int):
                control.send(children[request].exitcode)
                continue
            with Connection(reduction.recv_handle(control)) as connection:
                child = _FORK.Process(target=serve, args=(connection, request, os.getpid(), environment, None))
                child.start()
            children[child.pid] = child
            control.send(child.pid)
    finally:
        os._exit(0)
