"""Fetches one sample when somebody looks at it, in a child that is kept for the next look."""

import itertools
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Fault, Field, Form
from nbhelpers.process.child import PHASE, TASK, Aborted, Child, Done, Job, Phase, Slot
from nbhelpers.process.executors import POLL_SECONDS, Children, Executor, run_alone
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader
from nbhelpers.scan.table import Scan

MAX_BYTES = 2**30
MAX_TEXT = 5000


class Leaf(NamedTuple):
    form: Form
    data: np.ndarray | str | None
    """The numbers, a text, or None for an array over `MAX_BYTES`. A PIL image is (height, width, channels)."""


Sample = dict[Field, Leaf]


@dataclass(frozen=True)
class Fetching:
    """A job that yields a sample as plain data, or a fault. For a stream, the key is the position in it."""

    context: WorkerContext
    key: Any

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Sample | Fault]:
        with self.context.entered(spec, slot):
            slot[PHASE] = Phase.READ
            if spec.setup.stream:
                stream = iter(spec.dataset)
                for _ in itertools.repeat(None, self.key + 1):
                    slot[TASK] += 1
                    sample, fault = attempt(next, stream)
            else:
                sample, fault = attempt(sample_reader(spec), self.key)
            leaves, fault = ({}, fault) if fault else attempt(_leaves_of, sample)
            yield fault or leaves


def _leaves_of(sample: Any) -> Sample:
    leaves = {}
    for part, value in walk(sample):
        if part.form.is_container and len(part.form.shape) + sum(part.form.shape) != 1:
            continue
        numbers = numbers_of(value, part.form)
        if numbers is None:
            leaves[part.field] = Leaf(part.form, (str(value) if isinstance(value, str) else repr(value))[:MAX_TEXT])
        elif numbers.nbytes > MAX_BYTES:
            leaves[part.field] = Leaf(part.form, None)
        else:
            leaves[part.field] = Leaf(part.form, np.array(numbers, numbers.dtype.newbyteorder("="), order="C"))
    return leaves


class Fetcher:
    def __init__(self, executor: Executor, timeout: float) -> None:
        self.executor, self._timeout = executor, timeout
        self._kept: list[Child] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _close, self._kept)

    def fetch(self, scan: Scan, row: int) -> Sample | Fault:
        if row in scan.faults:  # do not wait for a known hang, or crash again
            return scan.faults[row]
        if scan.stream_places is not None:
            worker, key = scan.stream_places[row].tolist()
        else:
            worker, key = 0, scan.plan.keys.to_read([row])[0]
        # A used child would show a stream's later samples, or data that its earlier reads have changed.
        fresh = scan.setup.stream or bool(scan.probe.drifting or scan.probe.second_read)
        result = self.run(Fetching(WorkerContext.of(scan.plan, worker), key), fresh)[-1]
        return result.fault if isinstance(result, Aborted) else result

    def run(self, job: Job, fresh: bool = False) -> list[Any]:
        with self._lock:
            if fresh or not isinstance(self.executor, Children):
                return run_alone(self.executor, job, self._timeout)
            try:
                return list(self._in_kept_child(self.executor, job))
            except BaseException:
                _close(self._kept)
                raise

    def _in_kept_child(self, executor: Children, job: Job) -> Iterator[Any]:
        if self._kept and self._kept[0].is_alive():
            self._kept[0].give(job)
        else:
            _close(self._kept)
            self._kept.append(Child(executor.spec, job, self._timeout))
        while not isinstance(message := self._kept[0].poll(), Done):
            if message is None:
                wait([self._kept[0].connection], POLL_SECONDS)
                continue
            yield message
            if isinstance(message, Aborted):
                return _close(self._kept)

    def close(self) -> None:
        with self._lock:
            _close(self._kept)


def _close(children: list[Child]) -> None:
    while children:
        children.pop().close()
