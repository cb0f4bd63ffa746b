"""Reads samples again when somebody looks at them, in a child that is kept for the next look."""

import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from nbhelpers.model.records import Fault
from nbhelpers.process import foreground
from nbhelpers.process.child import Child
from nbhelpers.process.executors import Children, Executor, close_all
from nbhelpers.process.jobs import Aborted, Access, Write, WriteAttempt
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.reader import Key, Reader, attempt
from nbhelpers.scan.reading import Reading, readings, results_of
from nbhelpers.scan.table import Scan

T = TypeVar("T")
Cancelled = Callable[[], bool]
"""Asked while waiting for a child that cannot write. If it says yes, the child ends and `CancelledError` is raised."""
_NOT_REPEATABLE = "It is not read again, since another pass over this stream could change what training gets."


def never() -> bool:
    return False


def _converted(convert: Callable[[Any], Any], draw: int, reader: Reader, key: Key) -> Any:
    reader.seed_draw(key, draw)
    sample, fault = reader.read(key)
    if fault:
        return fault
    converted, fault = attempt(convert, sample)
    return f"It was read, but nbhelpers could not show it ({fault})." if fault else converted


class Fetcher:
    def __init__(self, placement: Placement, timeout: float) -> None:
        self.placement, self._timeout = placement, timeout
        self._launcher = launcher_for(placement.spec)
        self._idle: list[Child] = []
        weakref.finalize(self, _close, self._idle, os.getpid())

    def move(self, placement: Placement) -> None:
        self.placement, self._launcher.may_fork = placement, not placement.spawned
        close_all(self._idle)

    def prepare_for_background(self) -> None:
        if not self.placement.in_process:
            self._launcher.start_server()

    def fetch(
        self, scan: Scan, rows: Sequence[int], convert: Callable[[Any], T], draw: int = 0, cancelled: Cancelled = never
    ) -> dict[int, T | Fault | str]:
        """For each row, what `convert` makes of its sample in the child, or its fault, or why there is neither."""
        # Do not wait for a known hang, or crash again.
        known = {row: scan.faults[row] for row in rows if row in scan.faults}
        left = [row for row in dict.fromkeys(rows) if row not in known]
        return known | self.apply(scan, left, partial(_converted, convert, draw), cancelled)

    def apply(
        self,
        scan: Scan,
        rows: Sequence[int],
        function: Callable[[Reader, Key], T],
        cancelled: Cancelled = never,
        keeps_child: bool = True,
    ) -> dict[int, T | Fault | str]:
        """For each row, the function's result, or the crash or hang that ended it, or why it was not run."""
        if not rows:
            return {}
        if scan.setup.stream:
            return self._from_stream(scan, readings(scan, sorted(rows), function), cancelled)
        return self._from_indexed(scan, readings(scan, rows, function), cancelled, keeps_child)

    def _from_indexed(self, scan: Scan, jobs: list[Reading], cancelled: Cancelled, keeps_child: bool) -> dict[int, Any]:
        if scan.side_effects.changes_data:  # a used child would show data that its earlier reads have changed
            jobs, keeps_child = [replace(job, tasks=[key]) for job in jobs for key in job.tasks], False
        if not (placement := self.placement).may_write:
            try:
                return self._results(self._read_only(cancelled, keeps_child), jobs)
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        return self._writing(placement, jobs)

    def _from_stream(self, scan: Scan, jobs: list[Reading], cancelled: Cancelled) -> dict[int, Any]:
        """A pass that writes has to be finished, which may take long, so a read-only one is always tried first."""
        if not (placement := self.placement).in_process:
            try:
                return self._results(self._read_only(cancelled), jobs)
            except WriteAttempt as attempt:
                placement = placement.after(attempt)
        write = placement.write and placement.write.write
        uses_up = scan.plan.single_use or placement.refusal or write in (Write.OPEN_PIPE, Write.SERVER)
        if uses_up or (write and not scan.is_whole):
            return {key.row: _NOT_REPEATABLE for job in jobs for key in job.tasks}
        return self._writing(placement, [replace(job, drains=scan.is_whole) for job in jobs])

    def _writing(self, placement: Placement, jobs: list[Reading]) -> dict[int, Any]:
        executor = replace(placement, cluster=None).executor(self._launcher, lambda: None)
        return foreground.call(partial(self._results, executor, jobs))

    def _read_only(self, cancelled: Cancelled, reuses: bool = False) -> Executor:
        def heartbeat() -> None:
            if cancelled():
                raise CancelledError

        return Children(self._launcher, Access.READ_ONLY, 1, heartbeat, idle=self._idle if reuses else None)

    def run_harmlessly(self, job: Reading) -> list[Any]:
        """In a fresh, read-only child. No results where the job cannot run there."""
        try:
            results = [] if self.placement.in_process else results_of(self._read_only(never), [job], self._timeout)
            return [result for _, result in results]
        except WriteAttempt:
            return []

    def _results(self, executor: Executor, jobs: list[Reading]) -> dict[int, Any]:
        found = {key.row: result for key, result in results_of(executor, jobs, self._timeout)}
        return {row: result.fault if isinstance(result, Aborted) else result for row, result in found.items()}

    def close(self) -> None:
        """End the waiting processes. The next fetch starts others."""
        _close(self._idle, os.getpid())
        self._launcher.close()


def _close(children: list[Child], owner: int) -> None:
    if os.getpid() == owner:  # and not a DataLoader worker that has inherited them
        close_all(children)
