"""The child's side: detach from the user's process, run jobs, and end without a trace."""

import contextlib
import ctypes
import faulthandler
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

import torch

from nbhelpers.process import closing, files, wire, write_guard
from nbhelpers.process.faults import fault_of
from nbhelpers.process.jobs import PHASE, STOP, WRITE, Aborted, Access, Done, Environment, Job, Phase, Slot, Write
from nbhelpers.process.status import Status

_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def serve(
    connection: Connection, path: str, access: Access, parent: int, environment: Environment | None, job: Job | None
) -> None:
    """The environment and the first job come through the connection where they are not inherited."""
    forked, status = environment is not None, Status(path)
    status.unlink()
    status.adopt()
    try:
        inherited = closing.forget_inherited() if access is Access.WRITE else []
        detach(parent, forked)
        has_private_maps = access is not Access.WRITE and files.unshare_maps(locks_too=access is Access.READ_ONLY)
        _report_stacks(status)
        environment = environment or pickle.loads(connection.recv_bytes())
        job = job or pickle.loads(connection.recv_bytes())
        torch.set_default_dtype(environment.default_dtype)
        _raise_when_stopped(status.slot)
        if access is Access.READ_ONLY:
            # A server could keep a "done" flag for data that went only into our private copy of a map.
            _guard(status, connection, connections_write=has_private_maps)
            while True:
                _run(job, environment, status.slot, connection)
                wire.send(connection, Done(reusable=not files.holds_file_locks()))
                job = pickle.loads(connection.recv_bytes())
        with _descendants_killed_with_us():
            gc.freeze()
            try:
                _run(job, environment, status.slot, connection)
            finally:
                if access is Access.WRITE:
                    _close(inherited, status.slot)
        wire.send(connection, Done(reusable=False))
    except BaseException as error:
        wire.send(connection, Aborted.at(fault_of(error), status.slot))
    finally:
        os._exit(0)  # the user's exit handlers belong to the user's process


def _run(job: Job, environment: Environment, slot: Slot, connection: Connection) -> None:
    environment.random_state.restore()  # Python reseeds `random` in a fork
    messages: Any = job(environment.argument, slot)
    with contextlib.closing(messages):
        for message in messages:
            wire.send(connection, message)
            if slot[STOP]:
                return


def _close(inherited: list[Any], slot: Slot) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    phase, slot[PHASE] = slot[PHASE], Phase.CLOSE
    closing.close_opened(inherited)
    slot[PHASE] = phase


def detach(parent: int, forked: bool) -> None:
    """Share no garbage, signal, file position or output with the parent, and die with it."""
    gc.freeze()  # inherited garbage, such as the iterator of a crashed epoch, is not ours to finalise
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.settrace(None)
    if hasattr(os, "setsid"):
        os.setsid()  # so that a signal to the group also reaches whatever this child starts
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    _die_with(parent)
    _reuse_memory()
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
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, status.file, all_threads=False)


def _raise_when_stopped(slot: Slot) -> None:
    """The dataset's `finally` and `except` blocks then run as after Ctrl-C."""

    def interrupt(*_: Any) -> None:
        if slot[STOP]:  # and not a Ctrl-C that Windows sends to every process of the console
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def _guard(status: Status, connection: Connection, connections_write: bool) -> None:
    def stop(write: Write) -> None:
        status.slot[WRITE] = write
        faulthandler.dump_traceback(status.file, all_threads=False)
        os._exit(0)

    write_guard.install(stop, (connection.fileno(), status.file.fileno()), connections_write)


def _reuse_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in again for each sample costs more than reading it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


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
def _descendants_killed_with_us() -> Any:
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
