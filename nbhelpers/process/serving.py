"""The child's side: detach from the user's process, run jobs, and end without a trace."""

import contextlib
import ctypes
import faulthandler
import gc
import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.process import files, private_maps, seccomp, wire, write_guard
from nbhelpers.process.faults import fault_of
from nbhelpers.process.jobs import (
    INTERRUPT,
    PHASE,
    STOP,
    TASK,
    WRITE,
    Aborted,
    Access,
    Done,
    Environment,
    Job,
    Slot,
    Write,
)
from nbhelpers.process.journal import Journal
from nbhelpers.process.status import Status

_PR_SET_PDEATHSIG = 1
POLL_SECONDS = 0.05


class Orders(NamedTuple):
    status_path: str
    access: Access
    gets_signals: bool
    """Whether the supervisor can interrupt the child with one. On Windows it cannot."""
    journal: Journal | None


def serve(
    connection: Connection, orders: Orders, parent: int, environment: Environment | None, job: Job | None
) -> None:
    """The environment and the first job come through the connection where they are not inherited."""
    forked, status, access = environment is not None, Status(orders.status_path), orders.access
    status.unlink()
    status.adopt()
    try:
        detach(parent, forked)
        has_maps = access is not Access.WRITE and private_maps.unshare_maps(locks_too=access is Access.READ_ONLY)
        _report_stacks(status)
        environment = environment or pickle.loads(connection.recv_bytes())
        job = job or pickle.loads(connection.recv_bytes())
        torch.set_default_dtype(environment.default_dtype)
        _raise_when_stopped(status.slot, orders.gets_signals)
        if access is Access.READ_ONLY:
            # A server could keep a "done" flag for data that went only into our private copy of a map.
            seccomp.forbid_writes((connection.fileno(), status.file.fileno()), connections_too=has_maps)
            write_guard.stop_python_writes(partial(_stop, status))
            while True:
                _run(job, environment, status.slot, connection)
                wire.send(connection, Done(reusable=not files.holds_file_locks()))
                job = pickle.loads(connection.recv_bytes())
        with _descendants_killed_with_us():
            if orders.journal:
                orders.journal.record(refuse=partial(_stop, status, Write.LARGE_FILE))
            try:
                _run(job, environment, status.slot, connection)
            finally:
                # All that a DataLoader worker does as it ends: its queues are flushed, and nothing is closed.
                multiprocessing.util._exit_function()  # type: ignore[attr-defined]  # noqa: SLF001
        wire.send(connection, Done(reusable=False))
    except BaseException as error:
        wire.send(connection, Aborted.at(fault_of(error), status.slot))
    finally:
        os._exit(0)  # the user's exit handlers belong to the user's process


def _run(job: Job, environment: Environment, slot: Slot, connection: Connection) -> None:
    environment.random_state.restore()  # Python reseeds `random` in a fork
    slot[PHASE] = slot[TASK] = 0  # an earlier job may have set them
    messages: Any = job(environment.argument, slot)
    with contextlib.closing(messages):
        for message in messages:
            wire.send(connection, message)
            if slot[STOP]:
                return


def detach(parent: int, forked: bool) -> None:
    """Share no garbage, signal, file position or output with the parent, and die with it."""
    gc.freeze()  # inherited garbage, such as the iterator of a crashed epoch, is not ours to finalise
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.settrace(None)
    sys.setprofile(None)
    if hasattr(os, "setsid"):
        os.setsid()  # so that a signal to the group also reaches whatever this child starts
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    _die_with(parent)
    # glibc hands large blocks back to the system until it has seen one freed, and faulting them in again is slow.
    np.empty(2**25 - 2**16, np.uint8)
    torch.set_num_threads(1)  # OpenMP deadlocks after a fork
    multiprocessing.current_process().daemon = False  # may start DataLoader workers
    if forked:
        files.reopen_inherited()
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    sys.stdout = sys.stderr = os.fdopen(quiet, "w", errors="replace")


def _report_stacks(status: Status) -> None:
    faulthandler.enable(status.file, all_threads=False)
    if os.name == "posix":
        import resource

        faulthandler.register(signal.SIGUSR1, status.file, all_threads=False)
        faulthandler.register(signal.SIGSYS, status.file, all_threads=False, chain=True)
        # No core dump. Linux ignores a limit of 0 where a program collects the dumps, but not one of 1.
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (int(most != 0), most))


def _raise_when_stopped(slot: Slot, gets_signals: bool) -> None:
    """The dataset's `finally` and `except` blocks then run as after Ctrl-C."""

    def interrupt(*_: Any) -> None:
        if slot[STOP]:  # and not a Ctrl-C that Windows sends to every process of the console
            raise KeyboardInterrupt

    def interrupt_when_asked(main_thread: int) -> None:
        while slot[STOP] != INTERRUPT:
            time.sleep(POLL_SECONDS)
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(main_thread, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    if not gets_signals:
        threading.Thread(target=interrupt_when_asked, args=(threading.get_ident(),), daemon=True).start()


def _stop(status: Status, write: Write) -> None:
    faulthandler.dump_traceback(status.file, all_threads=False)
    status.slot[WRITE] = write
    os._exit(0)


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(0)
    elif (supervisor := multiprocessing.parent_process()) is not None:

        def wait_and_exit() -> None:
            supervisor.join()
            os._exit(0)

        threading.Thread(target=wait_and_exit, daemon=True).start()


@contextlib.contextmanager
def _descendants_killed_with_us() -> Iterator[None]:
    """A killed process runs no code, so a shell waits for its end of a pipe to close, and then kills its group."""
    if os.name != "posix":
        yield
        return
    with subprocess.Popen(["/bin/sh", "-c", "trap '' INT; read _; kill -KILL 0"], stdin=subprocess.PIPE) as shell:
        assert shell.stdin
        os.register_at_fork(after_in_child=shell.stdin.close)
        try:
            yield
        finally:
            shell.kill()
