"""Runs jobs on a dask.distributed cluster. Each task supervises a child, so a bad sample costs no worker."""

import os
import pickle
import socket
import time
import uuid
from collections import deque
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import cloudpickle

from nbhelpers.process import launcher
from nbhelpers.process.executors import POLL_SECONDS, Children, Heartbeat, Messages, run_alone
from nbhelpers.process.jobs import Access

JOBS_PER_THREAD = 4
"""Short tasks keep the progress bar moving, and a lost worker takes little work with it."""
MAX_LOSSES = 5


class ClusterData:
    """A pickled environment. It is sent once, and again only if every worker that held it is gone."""

    def __init__(self, client: Any, data: bytes) -> None:
        self.client, self._data = client, data
        self.width = JOBS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        self._future: Any = None

    def future(self) -> Any:
        if self._future is None or self._future.status != "finished":
            [self._future] = self.client.scatter([self._data], broadcast=True, hash=False)
        return self._future


@dataclass
class Cluster:
    data: ClusterData
    access: Access
    width: int
    heartbeat: Heartbeat
    startup_seconds: float = 0.0

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        import distributed

        client = self.data.client
        running: dict[Any, Any] = {}
        stop, losses = f"nbhelpers-stop-{uuid.uuid4().hex}", 0
        try:
            while jobs or running:
                while jobs and len(running) < self.width:
                    job = jobs.popleft()
                    task = (_supervise, self.data.future(), cloudpickle.dumps(job), timeout, self.access, stop, _here())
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


def _supervise(data: bytes, job: bytes, timeout: float, access: Access, stop: str, caller: str) -> bytes:
    import distributed

    stopped, beats = distributed.Event(stop), iter(range(1, 2**62))

    def heartbeat() -> None:
        if next(beats) % 20 == 0 and stopped.is_set():
            raise CancelledError

    with launcher.starting:  # unpickling runs the user's code, and another task may be about to fork
        environment, loaded_job = pickle.loads(data), pickle.loads(job)
    # With processes=False, the workers are threads of the user's kernel.
    starter = launcher.Launcher(environment, lambda: launcher.Pickled(data), any_thread_forks=caller != _here())
    return pickle.dumps(run_alone(Children(starter, access, 1, heartbeat), loaded_job, timeout))
