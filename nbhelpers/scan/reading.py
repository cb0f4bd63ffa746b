"""The job that reads some samples again and applies a function to them, and the loop that runs it."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import TASK, Aborted, Phase, Slot
from nbhelpers.scan.reader import Key, Reader, StreamReader, WorkerContext
from nbhelpers.scan.table import Scan


@dataclass(frozen=True)
class Reading:
    """A job that yields, for each task, its number and what the function makes of it."""

    context: WorkerContext
    function: Callable[[Reader, Any], Any]
    """It runs in the reading process, and returns plain data."""
    tasks: Sequence[Any]
    """Most often a `Key` each."""
    drains: bool = False
    """Whether to read a stream to its end afterwards, since half a pass could leave half a cache."""

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, Any]]:
        with self.context.entered(spec, slot) as reader:
            for number, task in enumerate(self.tasks):
                slot[TASK] = number
                yield number, self.function(reader, task)
            if self.drains and isinstance(reader, StreamReader):
                reader.drain()


def readings(scan: Scan, rows: Iterable[int], function: Callable[[Reader, Key], Any]) -> list[Reading]:
    """The jobs that apply the function to these rows: one, or for a stream one for each worker's pass."""
    by_worker = itertools.groupby(sorted(rows, key=scan.worker_of), scan.worker_of)
    return [Reading(WorkerContext.of(scan.plan, worker), function, scan.keys([*own])) for worker, own in by_worker]


def results_of(executor: Executor, jobs: Iterable[Reading], timeout: float) -> Iterator[tuple[Any, Any]]:
    """Yield (task, result). A task that crashes or hangs gives `Aborted`, and a new process does the rest."""
    waiting = deque(job for job in jobs if job.tasks)
    with contextlib.closing(executor.run(waiting, timeout)) as messages:
        for job, message in messages:
            if not isinstance(message, Aborted):
                yield job.tasks[message[0]], message[1]
            elif message.phase < Phase.READ:  # it could not start
                yield from ((task, message) for task in job.tasks)
            else:
                yield job.tasks[message.task], message
                if rest := job.tasks[message.task + 1 :]:
                    waiting.append(replace(job, tasks=rest))
