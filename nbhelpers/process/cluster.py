"""Runs jobs on a dask.distributed cluster. Each task supervises a child, so a bad sample costs no worker."""

import contextlib
import os
import pickle
import socket
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle

from nbhelpers.process import launcher
from nbhelpers.process.executors import POLL_SECONDS, Children, Heartbeat, Messages, run_alone
from nbhelpers.process.jobs import Access, Job, Slot, Stall

JOBS_PER_THREAD = 4
"""Short tasks keep the progress bar moving, and a lost worker takes little work with it."""
MAX_LOSSES = 5
WORKER_WAIT_SECONDS = 120
"""For a cluster with no worker, unless the timeout for a sample is longer."""
LACKS = ("FileNotFoundError", "PermissionError", "ModuleNotFoundError", "ImportError")
"""What a read raises on a machine that lacks a file or a module."""


class UnfitCluster(OSError):
    """The cluster's workers lack something that the user's own process has."""


def cannot_read(what: object) -> UnfitCluster:
    return UnfitCluster(
        f"The cluster's workers cannot read a sample that loads on this machine ({what}). They need the same "
        f"modules, and the data at the same paths. Relative paths start from {os.getcwd()}, so that folder must exist "
        "there too. Or leave out client=, to read on this machine."
    )


class ClusterData:
    """A pickled environment. It is sent once, and again only if every worker that held it is gone."""

    def __init__(self, client: Any, data: bytes) -> None:
        if client.status != "running":
            raise ValueError(
                "The Dask client is closed. Pass a running one, as in client=Client(), or leave out client= to read "
                "on this machine."
            )
        self.client, self._data = client, data
        self.width = JOBS_PER_THREAD * max(self._threads(), 1)
        self._future: Any = None

    def future(self, heartbeat: Heartbeat, timeout: float) -> Any:
        if self._future is None or self._future.status != "finished":
            with self._workers(heartbeat, max(timeout, WORKER_WAIT_SECONDS)):
                [self._future] = self.client.scatter([self._data], broadcast=True, hash=False)
        return self._future

    def _threads(self) -> int:
        return sum(self.client.nthreads().values())

    @contextlib.contextmanager
    def _workers(self, heartbeat: Heartbeat, seconds: float) -> Iterator[None]:
        """An adaptive cluster starts a worker only when a task waits, and keeps it while it holds the result."""
        demand, deadline = self.client.submit(int, pure=False), time.monotonic() + seconds
        try:
            while not (threads := self._threads()):
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        f"The Dask cluster has had no worker for {seconds:g} s. Start one, or if they are still "
                        "queueing, pass a longer timeout=."
                    )
                heartbeat()
                time.sleep(POLL_SECONDS)
            self.width = JOBS_PER_THREAD * threads
            yield
        finally:
            demand.cancel()


@dataclass
class Cluster:
    data: ClusterData
    access: Access
    width: int
    heartbeat: Heartbeat
    startup_seconds: float = 0.0
    stall: Stall | None = None

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        import distributed

        client = self.data.client
        running: dict[Any, Any] = {}
        stop, losses = f"nbhelpers-stop-{uuid.uuid4().hex}", 0
        try:
            while jobs or running:
                while jobs and len(running) < self.width:
                    data, job = self.data.future(self.heartbeat, timeout), jobs.popleft()
                    sent = cloudpickle.dumps(partial(_in_folder, os.getcwd(), job))
                    task = (_supervise, data, sent, timeout, self.access, stop, _here())
                    running[client.submit(*task, pure=False)] = job
                self.heartbeat()
                time.sleep(POLL_SECONDS)  # distributed.wait needs the client to be the default one
                for future in [future for future in running if future.done()]:
                    job = running.pop(future)
                    try:
                        messages = pickle.loads(future.result())
                    except (CancelledError, distributed.KilledWorker):
                        losses += 1
                        if losses > MAX_LOSSES * self.width:
                            raise
                        jobs.append(job)
                        continue
                    yield from ((job, message) for message in messages)
        finally:
            if running:  # cancelling does not stop a task that has begun
                distributed.Event(stop, client).set()
                client.cancel(list(running))


def _here() -> str:
    return f"{socket.gethostname()} {os.getpid()}"


def _in_folder(folder: str, job: Job, argument: Any, slot: Slot) -> Iterator[Any]:
    """Relative paths mean what they do to the user. This runs in the child, so the worker keeps its own folder."""
    if os.path.isdir(folder):
        os.chdir(folder)
    return job(argument, slot)


def _supervise(data: bytes, job: bytes, timeout: float, access: Access, stop: str, caller: str) -> bytes:
    import distributed

    stopped, beats = distributed.Event(stop), iter(range(1, 2**62))

    def heartbeat() -> None:
        if next(beats) % 20 == 0 and stopped.is_set():
            raise CancelledError

    with launcher.starting:  # unpickling runs the user's code, and another task may be about to fork
        try:
            environment, loaded_job = pickle.loads(data), pickle.loads(job)
        except Exception as error:
            raise UnfitCluster(
                f"The cluster's worker on {socket.gethostname()} cannot unpickle the dataset or the collate function "
                f"({type(error).__name__}: {error}). Every worker needs the modules that define them, and the files "
                'that they open. To send a file of your own: client.upload_file("my_module.py").'
            ) from error
    # With processes=False, the workers are threads of the user's kernel.
    starter = launcher.Launcher(environment, lambda: launcher.Pickled(data), any_thread_forks=caller != _here())
    return pickle.dumps(run_alone(Children(starter, access, 1, heartbeat), loaded_job, timeout))
