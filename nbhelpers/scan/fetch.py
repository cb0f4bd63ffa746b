"""Fetches one sample when somebody looks at it, in a child that is kept for the next look."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Fault, Field, Form
from nbhelpers.process import foreground
from nbhelpers.process.child import Child
from nbhelpers.process.executors import POLL_SECONDS, run_alone
from nbhelpers.process.jobs import PHASE, TASK, Aborted, Access, Done, Job, Phase, Slot, Write, WriteAttempt
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader
from nbhelpers.scan.stream import drain, opened
from nbhelpers.scan.table import Scan

MAX_BYTES = 2**30
MAX_TEXT = 5000
_NOT_REPEATABLE = Fault("raise", "Not read again", "another pass over this stream could change what training gets")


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
    finishes_pass: bool = False

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Sample | Fault]:
        with self.context.entered(spec, slot):
            slot[PHASE] = Phase.READ
            if not spec.setup.stream:
                yield _plain(*attempt(sample_reader(spec), self.key))
                return
            with opened(spec.dataset) as stream:
                for _ in range(self.key + 1):
                    slot[TASK] += 1
                    result = attempt(next, stream)
                yield _plain(*result)
                if self.finishes_pass:
                    drain(stream, slot)


def _plain(sample: Any, fault: Fault | None) -> Sample | Fault:
    leaves, fault = ({}, fault) if fault else attempt(_leaves_of, sample)
    return fault or leaves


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
    def __init__(self, placement: Placement, timeout: float) -> None:
        self.placement, self._timeout = placement, timeout
        self._launcher = launcher_for(placement.spec)
        self._idle: list[Child] = []
        weakref.finalize(self, _close, self._idle, os.getpid())

    def move(self, placement: Placement) -> None:
        self.placement, self._launcher.may_fork = placement, not placement.spawned
        _close(self._idle, os.getpid())

    def prepare_for_background(self) -> None:
        if not self.placement.in_process:
            self._launcher.start_server()

    def fetch(self, scan: Scan, row: int) -> Sample | Fault:
        if row in scan.faults:  # do not wait for a known hang, or crash again
            return scan.faults[row]
        if scan.stream_places is None:
            job = Fetching(WorkerContext.of(scan.plan), scan.plan.keys.to_read([row])[0])
            # A used child would show data that its earlier reads have changed.
            result = self.run(job, fresh=bool(scan.probe.drifting or scan.probe.second_read))[0]
        else:
            result = self._from_stream(scan, *scan.stream_places[row].tolist())
        return result.fault if isinstance(result, Aborted) else result

    def run(self, job: Job, fresh: bool = False) -> list[Any]:
        """Read-only if that works, and else as the user's loop would."""
        placement = self.placement
        if not placement.may_write:
            try:
                return self._read_only(job, fresh)
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        return self._with_writes(placement, job)

    def run_harmlessly(self, job: Job) -> list[Any]:
        """In a fresh, read-only child. No messages where the job cannot run there."""
        try:
            return [] if self.placement.in_process else self._read_only(job, fresh=True)
        except WriteAttempt:
            return []

    def _from_stream(self, scan: Scan, worker: int, position: int) -> Any:
        """A pass that writes has to be finished, which may take long, so a read-only one is tried first."""
        job, placement = Fetching(WorkerContext.of(scan.plan, worker), position), self.placement
        whole = scan.finished and not (scan.plan.cut or scan.faults)
        if scan.plan.single_use and placement.may_write:
            return _NOT_REPEATABLE
        if not placement.in_process:
            try:
                return self._read_only(job, fresh=True)[0]
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        if placement.write and (not whole or placement.write.write == Write.OPEN_PIPE):
            return _NOT_REPEATABLE
        return self._with_writes(placement, replace(job, finishes_pass=whole))[0]

    def _with_writes(self, placement: Placement, job: Job) -> list[Any]:
        executor = replace(placement, cluster=None).executor(self._launcher, lambda: None)
        return foreground.call(lambda: run_alone(executor, job, self._timeout))

    def _read_only(self, job: Job, fresh: bool) -> list[Any]:
        child, messages, reusable = self._child_for(job, fresh), [], False
        try:
            while not isinstance(message := child.poll(), Done):
                if message is None:
                    wait([child.connection], POLL_SECONDS)
                    continue
                messages.append(message)
                if isinstance(message, Aborted):
                    return messages
            reusable = message.reusable and not fresh
            return messages
        finally:
            if reusable:
                self._idle.append(child)
            else:
                child.close()

    def _child_for(self, job: Job, fresh: bool) -> Child:
        while not fresh and (child := _take(self._idle)):
            if child.is_alive():
                child.give(job)
                return child
            child.close()
        return Child(self._launcher, job, self._timeout, Access.READ_ONLY)

    def close(self) -> None:
        """End the waiting processes. The next fetch starts others."""
        _close(self._idle, os.getpid())
        self._launcher.close()


def _take(children: list[Child]) -> Child | None:
    """Needs no lock, for which the main thread might wait while a background thread waits for the main thread."""
    try:
        return children.pop()
    except IndexError:
        return None


def _close(children: list[Child], owner: int) -> None:
    while os.getpid() == owner and (child := _take(children)):
        child.close()
