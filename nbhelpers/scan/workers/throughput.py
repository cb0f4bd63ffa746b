"""Times the loader's real workers under one setting."""

import itertools
import math
import multiprocessing
import multiprocessing.util
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.hashes import digests_of
from nbhelpers.model.records import Field
from nbhelpers.process import write_guard
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.scan.workers.trial import loader_over


class Setting(NamedTuple):
    """As DataLoader's arguments."""

    num_workers: int
    prefetch_factor: int | None = None
    persistent_workers: bool = False


class Throughput(NamedTuple):
    batches: int
    """How many were timed."""
    batch_seconds: float
    start_seconds: float
    """What each epoch takes beside its batches."""
    worker_bytes: float
    """The workers' own memory, together. NaN where the system does not tell."""
    first_batch: dict[Field, int]
    """A hash of each field."""


@dataclass(frozen=True)
class Timing:
    """A job that yields a `Throughput`."""

    setting: Setting
    batches: list[list[Any]]
    """The keys of each. They are gone through again if they do not fill the time."""
    seconds: float

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Throughput]:
        slot[PHASE] = Phase.BOOT  # a whole batch may take longer than the timeout for one sample
        if self.setting.num_workers:  # each would make a folder for its socket, and its guard stops it from removing it
            multiprocessing.util.get_temp_dir()
        settings: dict[str, Any] = self.setting._asdict() | {"worker_init_fn": _ReadOnlyWorker(spec.worker_init_fn)}
        loader = loader_over(spec, itertools.cycle(self.batches), **settings)
        processes, start = max(self.setting.num_workers, 1), time.perf_counter()
        arrivals: list[float] = []
        first_batch: dict[Field, int] = {}
        for batch in (_epoch := iter(loader)):  # the name keeps the workers alive, for their memory to be read
            arrivals.append(time.perf_counter() - start)
            first_batch, slot[TASK] = first_batch or digests_of(batch), len(arrivals)
            # The workers deliver in rounds, and the first round also pays for their start.
            rounds, rest = divmod(len(arrivals), processes)
            if rounds >= 2 and not rest and arrivals[-1] - arrivals[processes - 1] > self.seconds:
                break
        warm_up = processes if len(arrivals) > processes else 0
        each = (arrivals[-1] - [0, *arrivals][warm_up]) / (len(arrivals) - warm_up)
        to_start = max([0, *arrivals][warm_up] - warm_up * each, 0)
        yield Throughput(len(arrivals), each, to_start, _memory_of_workers(), first_batch)


@dataclass(frozen=True)
class _ReadOnlyWorker:
    """A `worker_init_fn` that ends its worker before a write, since more workers than the user's could race."""

    users: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        def stop(_write: object) -> None:
            if threading.current_thread() is threading.main_thread():  # torch sends batches from another thread
                os._exit(1)

        write_guard.stop_python_writes(stop)
        if self.users:
            self.users(worker)


def _memory_of_workers() -> float:
    total = 0.0
    for worker in multiprocessing.active_children():
        summary = Path(f"/proc/{worker.pid}/smaps_rollup")
        found = summary.exists() and re.search(r"Private_Dirty:\s+(\d+) kB", summary.read_text())
        total += 1024 * int(found[1]) if found else math.nan
    return total
