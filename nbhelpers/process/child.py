"""One supervised child process. It says what it is about to do in a shared slot, so its death names the sample."""

import contextlib
import ctypes
import faulthandler
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import types
import warnings
from collections.abc import Callable, Iterator
from enum import IntEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import torch

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault
from nbhelpers.process import files, wire
from nbhelpers.process.faults import crash_of, fault_of, hang_of

START_METHOD_VARIABLE = "NBHELPERS_START_METHOD"
BOOT_SECONDS = 600
PHASE, TASK, POSITION = range(3)
_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


class Phase(IntEnum):
    BOOT = 0
    START = 1
    READ = 2
    FETCH = 3
    MEASURE = 4
    COLLATE = 5


Slot = Any
"""Integers at PHASE, TASK and POSITION."""
Job = Callable[[LoaderSpec, Slot], Iterator[Any]]
"""Runs in a child and yields plain data."""


class Aborted(NamedTuple):
    """The last message of a job that did not finish."""

    fault: Fault
    phase: int
    task: int
    position: int


class Done:
    """The last message of a job that did."""


def start_method() -> str:
    method = os.environ.get(START_METHOD_VARIABLE, "fork" if sys.platform == "linux" else "spawn")
    if method not in ("fork", "spawn"):
        raise ValueError(f"{START_METHOD_VARIABLE} is {method!r}. Set it to 'fork' or 'spawn', or unset it.")
    return method


class Parcel(NamedTuple):
    """A spec, pickled for spawned children."""

    data: bytes
    imports_main: bool

    @classmethod
    def pack(cls, spec: LoaderSpec) -> "Parcel":
        # The real workers of a script import its classes from the script, so a faithful trial must do the same.
        if spec.setup.num_workers and hasattr(sys.modules["__main__"], "__file__"):
            with contextlib.suppress(Exception):
                return cls(pickle.dumps(spec.portable()), True)
        return cls(cloudpickle.dumps(spec.portable()), False)


class Child:
    """Runs the jobs that it is given, one after the other, until it is closed."""

    def __init__(self, spec: LoaderSpec | Parcel, job: Job, timeout: float) -> None:
        self.timeout = timeout
        parcel = spec if isinstance(spec, Parcel) else None
        context: Any = multiprocessing.get_context("spawn" if parcel else "fork")
        self._slot = context.RawArray("q", 3)
        self.connection, theirs = context.Pipe()
        descriptor, self._dump = tempfile.mkstemp(prefix="nbhelpers-stack-")
        os.close(descriptor)
        inherited = None if parcel else (spec, job)
        arguments = (theirs, self._slot, self._dump, os.getpid(), inherited)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._seen: tuple[int, ...] = ()
        self._since = time.monotonic()
        try:
            with _allowed_to_start(hide_main=parcel is not None and not parcel.imports_main):
                self._process.start()
            theirs.close()
            if parcel:
                # Sending blocks until the child has imported torch, and other children should start meanwhile.
                threading.Thread(target=self._deliver, args=(parcel, job), daemon=True).start()
        except BaseException:
            self.close()
            raise

    def _deliver(self, parcel: Parcel, job: Job) -> None:
        with contextlib.suppress(OSError):  # it died, which poll() reports
            self.connection.send_bytes(parcel.data)
            self.give(job)

    def give(self, job: Job) -> None:
        self._since = time.monotonic()
        self.connection.send_bytes(cloudpickle.dumps(job))

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def poll(self) -> Any | None:
        """The next message, a `Aborted`, or None if there is nothing yet."""
        alive = self.is_alive()
        try:
            if self.connection.poll():
                message = wire.receive(self.connection)
                self._since = time.monotonic()
                return message
        except (EOFError, OSError):
            self._process.join(5)
            alive = False
        # Read the slot before asking for the stack: the signal can wake a blocked call.
        slot = tuple(self._slot)
        if not alive:
            return Aborted(crash_of(self._process.exitcode, self._read_dump()), *slot)
        if slot != self._seen:
            self._seen, self._since = slot, time.monotonic()
        allowed = BOOT_SECONDS if slot[PHASE] == Phase.BOOT else self.timeout
        if time.monotonic() - self._since > allowed:
            return Aborted(hang_of(allowed, self._stack()), *slot)
        return None

    def _stack(self) -> str:
        if hasattr(signal, "SIGUSR1"):
            os.kill(self._process.pid, signal.SIGUSR1)
            time.sleep(0.1)
        return self._read_dump()

    def _read_dump(self) -> str:
        return Path(self._dump).read_text(errors="replace")

    def close(self) -> None:
        if self._process.pid is not None:
            with contextlib.suppress(OSError, AttributeError):  # no group yet, or not POSIX
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
        self.connection.close()
        Path(self._dump).unlink(missing_ok=True)


_starting = threading.Lock()


@contextlib.contextmanager
def _allowed_to_start(hide_main: bool) -> Iterator[None]:
    """Start a child even from a daemon, such as a Dask worker, or from a script with no `__main__` guard."""
    with _starting, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        process, main = multiprocessing.current_process(), sys.modules["__main__"]
        daemon, process.daemon = process.daemon, False
        if hide_main:
            sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            yield
        finally:
            process.daemon, sys.modules["__main__"] = daemon, main


def _serve(
    connection: Connection, shared: Any, dump: str, parent: int, inherited: tuple[LoaderSpec, Job] | None
) -> None:
    global _starting
    _starting = threading.Lock()
    slot = memoryview(shared).cast("B").cast("q")
    try:
        _isolate(dump, parent, forked=inherited is not None)
        spec, job = inherited or (pickle.loads(connection.recv_bytes()), pickle.loads(connection.recv_bytes()))
        torch.set_default_dtype(spec.default_dtype)
        while True:
            spec.random_state.restore()  # Python reseeds `random` in a fork
            for message in job(spec, slot):
                wire.send(connection, message)
            wire.send(connection, Done())
            job = pickle.loads(connection.recv_bytes())
    except BaseException as error:
        with contextlib.suppress(OSError):
            wire.send(connection, Aborted(fault_of(error), *slot))
    finally:
        os._exit(0)  # the user's exit handlers belong to the user's process


def _isolate(dump: str, parent: int, forked: bool) -> None:
    gc.freeze()  # inherited garbage, such as the iterator of a crashed epoch, is not ours to finalise
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.settrace(None)
    if hasattr(os, "setsid"):
        os.setsid()  # so that close() also ends whatever this child starts
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    _die_with(parent)
    _reuse_memory()
    torch.set_num_threads(1)  # OpenMP deadlocks after a fork
    multiprocessing.current_process().daemon = False  # may start DataLoader workers
    if forked:
        files.reopen_inherited()
        files.unshare_maps()
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    sys.stdout = sys.stderr = os.fdopen(quiet, "w", errors="replace")
    stacks = os.open(dump, os.O_WRONLY)
    faulthandler.enable(stacks, all_threads=False)
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, stacks, all_threads=False)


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
