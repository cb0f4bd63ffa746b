"""Reads samples again when somebody looks at them, in a child that is kept for the next look."""

import itertools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any, TypeVar

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault
from nbhelpers.process import foreground
from nbhelpers.process.child import Child
from nbhelpers.process.executors import POLL_SECONDS, run_alone
from nbhelpers.process.jobs import PHASE, TASK, Aborted, Access, Done, Job, Phase, Slot, Write, WriteAttempt
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader
from nbhelpers.scan.stream import drain, opened
from nbhelpers.scan.table import Scan

T = TypeVar("T")
Cancelled = Callable[[], bool]
"""Asked while waiting for a child that cannot write. If it says yes, the child ends and `CancelledError` is raised."""
_NOT_REPEATABLE = "It is not read again, since another pass over this stream could change what training gets."


def never() -> bool:
    return False


@dataclass(frozen=True)
class Fetching:
    """A job that yields one result for each key. For a stream, the keys are rising positions in it."""

    context: WorkerContext
    keys: Sequence[Any]
    convert: Callable[[Any], Any]
    finishes_pass: bool = False

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Any]:
        with self.context.entered(spec, slot):
            slot[PHASE] = Phase.READ
            if not spec.setup.stream:
                yield from (self._converted(*attempt(sample_reader(spec), key)) for key in self.keys)
                return
            with opened(spec.dataset) as stream:
                for position in range(self.keys[-1] + 1):
                    slot[TASK] += 1
                    result = attempt(next, stream)
                    if position in self.keys:
                        yield self._converted(*result)
                if self.finishes_pass:
                    drain(stream, slot)

    def _converted(self, sample: Any, fault: Fault | None) -> Any:
        if fault:
            return fault
        converted, fault = attempt(self.convert, sample)
        return f"It was read, but nbhelpers could not show it ({fault})." if fault else converted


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

    def fetch(
        self, scan: Scan, rows: Sequence[int], convert: Callable[[Any], T], draw: int = 0, cancelled: Cancelled = never
    ) -> dict[int, T | Fault | str]:
        """For each row, what `convert` makes of its sample in the child, or its fault, or why there is neither."""
        # Do not wait for a known hang, or crash again.
        found: dict[int, Any] = {row: scan.faults[row] for row in rows if row in scan.faults}
        left = [row for row in dict.fromkeys(rows) if row not in found]
        if scan.stream_places is None:
            for row in left:
                job = Fetching(WorkerContext.for_draw(scan.plan, row, draw), scan.plan.keys.to_read([row]), convert)
                # A used child would show data that its earlier reads have changed.
                found[row] = self.run(job, bool(scan.probe.drifting or scan.probe.second_read), cancelled)[0]
        else:
            places = sorted((*scan.stream_places[row].tolist(), row) for row in left)
            for worker, own in itertools.groupby(places, key=lambda place: place[0]):
                _, positions, own_rows = zip(*own, strict=True)
                job = Fetching(WorkerContext.of(scan.plan, worker), positions, convert)
                results = self._from_stream(scan, job, cancelled)
                found |= zip(own_rows, itertools.chain(results, itertools.repeat(results[-1])), strict=False)
        return {row: result.fault if isinstance(result, Aborted) else result for row, result in found.items()}

    def run(self, job: Job, fresh: bool = False, cancelled: Cancelled = never) -> list[Any]:
        """Read-only if that works, and else as the user's loop would."""
        placement = self.placement
        if not placement.may_write:
            try:
                return self._read_only(job, fresh, cancelled)
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        return self._with_writes(placement, job)

    def run_harmlessly(self, job: Job) -> list[Any]:
        """In a fresh, read-only child. No messages where the job cannot run there."""
        try:
            return [] if self.placement.in_process else self._read_only(job, fresh=True)
        except WriteAttempt:
            return []

    def _from_stream(self, scan: Scan, job: Fetching, cancelled: Cancelled) -> list[Any]:
        """A pass that writes has to be finished, which may take long, so a read-only one is tried first."""
        placement, whole = self.placement, scan.finished and not (scan.plan.cut or scan.faults)
        if scan.plan.single_use and placement.may_write:
            return [_NOT_REPEATABLE]
        if not placement.in_process:
            try:
                return self._read_only(job, True, cancelled)
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        if placement.write and (not whole or placement.write.write == Write.OPEN_PIPE):
            return [_NOT_REPEATABLE]
        return self._with_writes(placement, replace(job, finishes_pass=whole))

    def _with_writes(self, placement: Placement, job: Job) -> list[Any]:
        executor = replace(placement, cluster=None).executor(self._launcher, lambda: None)
        return foreground.call(lambda: run_alone(executor, job, self._timeout))

    def _read_only(self, job: Job, fresh: bool, cancelled: Cancelled = never) -> list[Any]:
        child, messages, reusable = self._child_for(job, fresh), [], False
        try:
            while not isinstance(message := child.poll(), Done):
                if message is None:
                    if cancelled():
                        raise CancelledError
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
