"""The stages for an indexed dataset, whose samples can be read in any order, and again."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from nbhelpers.model.records import BatchFault, Fault, State, Trial
from nbhelpers.process import files, foreground
from nbhelpers.process.cluster import LACKS, cannot_read
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import WriteAttempt
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.confirm import confirm, read_values
from nbhelpers.scan.first_write import FirstWrite, first_write
from nbhelpers.scan.pilot import MAX_DEATHS, indexed_pilot
from nbhelpers.scan.placement import NO_WORKERS, Placement
from nbhelpers.scan.reader import WorkerContext
from nbhelpers.scan.reading import Reading, readings, results_of
from nbhelpers.scan.stages import resume, sharding
from nbhelpers.scan.stages.common import Stages, StartAgain
from nbhelpers.scan.stages.spread import spread_over
from nbhelpers.scan.stages.stepping import IndexedStepper
from nbhelpers.scan.table import Scan
from nbhelpers.scan.workers.trial import MAX_WORKERS, fine_batches, try_workers

QUICK_SECONDS, SPREAD_SECONDS, LEAST_SPREAD = 8.0, 3.0, 12
"""`why` reads every sample if that takes under `QUICK_SECONDS`, and else a spread for `SPREAD_SECONDS`."""


class IndexedStages(Stages):
    stepper = IndexedStepper

    def read_samples(self) -> None:
        pilot = self.pilot(indexed_pilot)
        if not pilot.readable and len(pilot.deaths) >= MAX_DEATHS:
            return self._give_up(pilot.deaths)
        if not pilot.readable and not pilot.deaths:
            self._move_here_if_readable(pilot.faults)
        # The sweep does not wait again for a sample that hung in the pilot. Confirming reads it once more.
        self._hangs = {row: fault for row, fault in pilot.deaths.items() if fault.kind == "hang"}
        if self.earlier:
            self.stage = "comparing with the report"
            self.scan = resume.carried_over(self.earlier, self.scan, self.needs, self._read_batches)
        if count := self._spread():
            self._sweep(self._spread_batches(count))
        else:
            self._sweep()
            if self._may_mix_hits_and_misses() or (not self.scan.sweep.exact and self._needs_an_exact_sweep()):
                self.scan = self.new_scan()
                pilot.copy_to(self.scan)
                self.launcher.wait_for_killed()  # their descriptors would count against the limit on open files
                self._sweep(exact=True)
        if self.placement.cluster or not (self.placement.forks or self.placement.starts_as_the_loop_does):
            self._move_here_if_readable(self._one_of_each_cause())

    def try_real_workers(self, executor: Executor) -> Trial:
        scan, workers = self.scan, min(self.spec.setup.num_workers, MAX_WORKERS)
        return try_workers(scan, executor, self.options.timeout, fine_batches(scan), workers, may_compare=True)

    def after_write(self, attempt: WriteAttempt | None) -> Placement:
        placement = super().after_write(attempt)
        rows = [attempt.item] if attempt and attempt.item is not None else self.plan.draws[:1]
        executor = placement.executor(self.launcher, lambda: None)
        results = results_of(executor, readings(self.scan, rows, first_write), self.options.timeout)
        found = foreground.call(lambda: [each for _, each in results if isinstance(each, FirstWrite)])
        keeps_state, hits_differ = found[0] if found else FirstWrite()
        if placement.in_process == NO_WORKERS and not keeps_state:
            placement = replace(placement, in_process="")
        return replace(placement, fills_cache=hits_differ)

    def snapshot(self) -> Scan:
        scan = self.scan
        return scan if scan.finished else scan.selected(np.arange(len(scan.state)), np.arange(len(scan.batches)))

    @cached_property
    def _width(self) -> int:
        samples = self.options.spread or len(self.plan.draws)
        return sharding.width_for(self.placement, self.scan.cost, samples, self.executor().startup_seconds)

    def _spread(self) -> int | None:
        """How many samples to read, if not all."""
        seconds = self.scan.cost.seconds / self._width
        if self.placement.fills_cache:
            return None
        if self.options.quick and seconds * len(self.plan.draws) > QUICK_SECONDS:
            return max(int(SPREAD_SECONDS / seconds), LEAST_SPREAD)
        return self.options.spread

    def _spread_batches(self, count: int) -> np.ndarray:
        plan, batches = spread_over(self.scan.plan, self.spec.setup, count)
        self.scan.extend(plan)
        failed = self.failed_batch.batches if self.failed_batch else ()
        return np.union1d(batches, [number for number in failed if number < plan.epoch_batches]).astype(int)

    def _sweep(self, batches: np.ndarray | None = None, exact: bool = False) -> None:
        scan, wanted = self.scan, np.full(len(self.scan.batches), batches is None)
        wanted[[] if batches is None else batches] = True
        if batches is None and not self.options.limit and not (wanted := scan.plan.worth_reading()).all():
            self.limits.add(
                "The sampler draws each sample many times, so its later batches were not made; limit= sets how many "
                "draws are read."
            )
        planned = scan.state != State.UNREAD
        planned[scan.plan.draws[np.repeat(wanted, np.diff(scan.plan.starts))]] = True
        self.stage, self.planned = "reading", int(planned.sum())
        self._read_batches(scan, wanted, exact)
        if (failed := self.failed_batch) and not self.failed_sending:
            [scan.failed_batch] = failed.batches
            if len(failed.rows) or scan.failed_batch not in scan.batches.faults:
                scan.absorb(failed)
        scan.columns = {field: scan.columns[field] for field in scan.fields()}
        self.stage = "confirming"
        confirm(scan, self.spec, self.executor(), self.options.timeout, self.needs.rereads(scan))

    def _read_batches(self, scan: Scan, wanted: np.ndarray | bool = True, exact: bool = False) -> None:
        own, unread = self.placement.loader_processes, wanted & (scan.batches.state == State.UNREAD)
        samples, startup = int(np.diff(scan.plan.starts)[unread].sum()), self.executor().startup_seconds
        count = own if exact else sharding.shard_count(self.placement, self.scan, samples, self._width, startup)
        scan.sweep.exact &= count == own
        shards = sharding.shards_of(scan, unread, count, self._hangs, self.measures)
        self.read(scan, shards, self._width, Scan.absorb)

    def _may_mix_hits_and_misses(self) -> bool:
        """A cache hit may have another type than a miss, as in MONAI. The next epoch will get only hits."""
        kinds = ({(form.type, form.dtype) for form in column.forms[1:]} for column in self.scan.columns.values())
        return self.placement.may_write and any(len(each) > 1 for each in kinds)

    def _needs_an_exact_sweep(self) -> bool:
        """Whether a fault depends on random draws or open files, so that only the loader's own sharding locates it."""
        scan = self.scan
        left_open = scan.sweep.files_left_open // self.placement.loader_processes
        if scan.confirmation.chance or (left_open and left_open + len(files.open_paths()) >= files.open_file_limit()):
            return True
        # Batches failed with no suspect to read again, as when a field's size is random. That may be chance too.
        return scan.sweep.other_draws and bool(scan.epoch_faults()) and not self.needs.rereads(scan).suspicions

    def _one_of_each_cause(self) -> dict[int, Fault]:
        faults = self.scan.faults
        raising = np.array([row for row, fault in faults.items() if fault.kind == "raise"], int)
        confirmed = self.scan.confirmed(("raise", None, None), raising).tolist()
        return {row: faults[row] for row in {(faults[row].type, faults[row].where): row for row in confirmed}.values()}

    def _move_here_if_readable(self, faults: dict[int, Fault]) -> None:
        """The faults may be our own: a spawned child lacks settings such as PIL's LOAD_TRUNCATED_IMAGES."""
        if self.placement.cluster:
            faults = {row: fault for row, fault in faults.items() if fault.type in LACKS}
        if not faults or self.placement.in_process:
            return
        first = next(iter(faults.values()))
        in_process = "" if self.placement.cluster else f"a child process cannot read the dataset ({first})"
        here = replace(self.placement, cluster=None, in_process=in_process)
        rows = [max(row, 0) for row in faults]  # -1 stands for a child that could not start
        job = Reading(WorkerContext.of(self.plan), partial(read_values, ()), list(enumerate(self.scan.keys(rows))))
        results = results_of(here.executor(self.launcher, self.heartbeat), [job], self.options.timeout)
        if any(isinstance(values, dict) for _, values in foreground.call(lambda: list(results))):
            raise cannot_read(first) if self.placement.cluster else StartAgain(here)

    def _give_up(self, deaths: dict[int, Fault]) -> None:
        rows, first = list(deaths), int(self.plan.draws[0])
        batches: dict = {0: BatchFault("read", deaths[first], 0)} if first in deaths else {}
        self.scan.absorb(Chunk(rows=rows, seconds=[0] * len(rows), faults=deaths, batches=batches))
        self.limits.add(f"Reading stopped after {len(rows)} samples, since each of them crashed or hung.")
