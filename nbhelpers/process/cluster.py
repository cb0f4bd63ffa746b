"""Runs jobs on a dask.distributed cluster. Each task supervises a child, so a bad sample costs no worker."""

import pickle
import time
import uuid
from collections import deque
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process.executors import POLL_SECONDS, Children, Heartbeat, Messages, run_alone

JOBS_PER_THREAD = 4
"""Short tasks keep the progress bar moving, and a lost worker takes little work with it."""
MAX_LOSSES = 5


class Cluster:
    startup_seconds = 0.0

    def __init__(self, spec: LoaderSpec, client: Any, heartbeat: Heartbeat) -> None:
        try:
            self._data = cloudpickle.dumps(spec.portable())
        except Exception as error:
            raise TypeError(
                f"The dataset or collate function cannot be pickled, so it cannot be sent to a cluster ({error}). "
                "Open files and connections on first use instead of in __init__, or leave out client=."
            ) from error
        self.client, self.heartbeat = client, heartbeat
        self.width = JOBS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        self._shipped: Any = None

    def _shipment(self) -> Any:
        """Sent once, and again only if every worker that held it is gone."""
        if self._shipped is None or self._shipped.status != "finished":
            [self._shipped] = self.client.scatter([self._data], broadcast=True, hash=False)
        return self._shipped

    def run(self, jobs: deque[Any], timeout: float) -> Messages:
        import distributed

        running: dict[Any, Any] = {}
        stop, losses = f"nbhelpers-stop-{uuid.uuid4().hex}", 0
        try:
            while jobs or running:
                while jobs:
                    job = jobs.popleft()
                    task = (_supervise, self._shipment(), cloudpickle.dumps(job), timeout, stop)
                    running[self.client.submit(*task, pure=False)] = job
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
                distributed.Event(stop, self.client).set()
                self.client.cancel(list(running))


def _supervise(data: bytes, job: bytes, timeout: float, stop: str) -> bytes:
    import distributed

    stopped, beats = distributed.Event(stop), iter(range(1, 2**62))

    def heartbeat() -> None:
        if next(beats) % 20 == 0 and stopped.is_set():
            raise CancelledError

    return pickle.dumps(run_alone(Children(pickle.loads(data), 1, heartbeat), pickle.loads(job), timeout))
