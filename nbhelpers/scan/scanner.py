"""A whole scan, stage by stage: plan, probe, sweep, confirm, and try the real workers."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.loaders.resources import Resources
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import BatchFault, Fault, Probe
from nbhelpers.process import files, foreground
from nbhelpers.process.executors import Children, Executor, run_alone
from nbhelpers.process.jobs import Aborted, Access, Phase, Write, WriteAttempt
from nbhelpers.scan import stream, trial
from nbhelpers.scan.confirm import Rereading, confirm
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.placement import Placement, in_this_process, launcher_for
from nbhelpers.scan.plan import Plan, default_limit, empty_plan
from nbhelpers.scan.planner import plan_epoch
from nbhelpers.scan.probe import MAX_DEATHS, ProbeResult, run_probe
from nbhelpers.scan.reader import WorkerContext
from nbhelpers.scan.sweep import shards_of
from nbhelpers.scan.table import Chunk, Scan


@dataclass(frozen=True)
class Options:
    timeout: float = 60.0
    workers: int | None = None
    limit: int | None = None
    client: Any = None


@dataclass
class _StartAgain(Exception):
    placement: Placement


class Scanner:
    """Call `run` once. `stop`, or an interrupt, ends it early and keeps what it has."""

    def __init__(self, spec: LoaderSpec, options: Options, needs: Needs) -> None:
        self.spec, self.options, self.needs = spec, options, needs
        self.on_progress: Callable[[Scanner], None] | None = None
        self.limit = options.limit or default_limit(spec)
        self.stage = "planning"
        self.limits = set(spec.limits)
        self._scan = Scan(spec.setup, empty_plan())
        self._settled = False
        self._stop = threading.Event()
        self._launcher = launcher_for(spec)
        placement = Placement.choose(spec, options.workers, options.client, self._launcher)
        self.fetcher = Fetcher(placement, options.timeout)

    @property
    def placement(self) -> Placement:
        return self.fetcher.placement

    @property
    def progress(self) -> tuple[int, int | None]:
        """Samples read, and planned."""
        setup, scan = self.spec.setup, self._scan
        planned = setup.length and min(setup.length, self.limit) if setup.stream else len(scan.state)
        return int(np.count_nonzero(scan.state)), planned or None

    def prepare_for_background(self) -> None:
        """Call this from the user's cell, before `run` is called on a background thread."""
        self._launcher.start_server()
        self.fetcher.prepare_for_background()

    def stop(self) -> None:
        self._stop.set()

    def snapshot(self) -> Scan:
        """What is known so far, as a copy that no longer changes. Call it from `on_progress` or after `run`."""
        scan = self._scan
        if scan.setup.stream and not self._settled:
            scan = stream.settled(scan)
        elif not scan.finished:
            scan = scan.selected(np.arange(len(scan.state)), np.arange(len(scan.batch_state)))
        scan.limits |= {*self.limits, *self.placement.notes()}
        return scan

    def run(self, plan: Plan | None = None, witnessed: Chunk | None = None) -> Scan:
        """`plan` and `witnessed` are for an epoch that has already failed: its order, and what its last batch held."""
        try:
            timeout = self.options.timeout
            plan = plan or plan_epoch(self.spec, self.limit, timeout, self._heartbeat, self.limits, self._launcher)
            while not self._scan.finished:
                try:
                    self._when_safe(partial(self._run_stages, plan, witnessed))
                except WriteAttempt as attempt:
                    self._move(self.placement.after(attempt))
                except _StartAgain as again:
                    self._move(again.placement)
        except KeyboardInterrupt:
            pass
        finally:
            self._launcher.close()
        return self.snapshot()

    def _when_safe(self, stages: Callable[[], None]) -> None:
        """Reads that may write must not run beside the user's cells."""
        if not self.placement.may_write:
            return stages()
        self.stage = "waiting"
        self._heartbeat()
        foreground.call(stages)

    def _move(self, placement: Placement) -> None:
        self._launcher.may_fork = not placement.spawned
        self.fetcher.move(placement)

    def _heartbeat(self) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt
        if self.on_progress:
            self.on_progress(self)

    def _executor(self, sweeping: bool = False) -> Executor:
        """Other stages read one sample in two processes, which a dataset that writes would not meet in an epoch."""
        width = self.placement.width if sweeping or not self.placement.may_write else 1
        return self.placement.executor(self._launcher, self._heartbeat, width)

    def _run_stages(self, plan: Plan, witnessed: Chunk | None) -> None:
        self._scan, self._settled = Scan(self.spec.setup, plan), False
        if self.spec.setup.stream and self.placement.may_write:
            self._read_stream_once(witnessed)
        else:
            probed = self._probe()
            self._sweep(probed, self._shard_count(probed.probe), witnessed)
            if not self._scan.exact and (self._scan.confirmation.chance or self._may_run_out_of_files()):
                # Only the loader's own way of reading gives its first failure, or shows that it has none.
                self._sweep(probed, self.placement.loader_processes, witnessed)
            if not self.placement.forks:  # a spawned child lacks settings such as PIL's LOAD_TRUNCATED_IMAGES
                self._move_here_if_readable(_one_of_each_cause(self._scan))
        self._try_workers()
        self._scan.finished = True

    def _probe(self) -> ProbeResult:
        self.stage = "probing"
        probed = run_probe(self._executor(), self.spec.setup, self._scan.plan, self.options.timeout)
        if elsewhere := self.placement.without_fork(probed.faults.values(), self._launcher):
            raise _StartAgain(elsewhere)
        if not probed.readable and not probed.deaths:
            self._move_here_if_readable(probed.faults, even_with_workers=True)
        return probed

    def _move_here_if_readable(self, faults: dict[int, Fault], even_with_workers: bool = False) -> None:
        """A sample that fails in a child and loads in the user's process is not to blame."""
        placement, keys = self.placement, self._scan.plan.keys
        if not faults or placement.in_process or placement.cluster or self.spec.setup.stream:
            return
        if placement.starts_as_the_loop_does and not even_with_workers:
            return
        here = replace(placement, in_process=f"a child process cannot read the dataset ({next(iter(faults.values()))})")
        rows = [max(row, 0) for row in faults]  # -1 stands for a child that could not start
        job = Rereading(WorkerContext.of(self._scan.plan), list(enumerate(keys.to_read(rows))))
        read = partial(run_alone, here.executor(self._launcher, self._heartbeat), job, self.options.timeout)
        if any(not isinstance(message, Aborted) and message[1] is not None for message in foreground.call(read)):
            raise _StartAgain(here)

    def _may_run_out_of_files(self) -> bool:
        left_open = self._scan.files_left_open // self.placement.loader_processes
        return bool(left_open) and left_open + len(files.open_paths()) >= files.open_file_limit()

    def _shard_count(self, probe: Probe) -> int:
        """The loader's own number reproduces its random transforms. Other datasets can be shared out freely."""
        own = self.placement.loader_processes
        asked = self.options.workers is not None or self.options.client is not None
        quick = probe.seconds * len(self._scan.plan.draws) < 2 * self._executor().startup_seconds
        if self.spec.setup.stream or (not asked and (probe.random or probe.varying or quick)):
            return own
        return own * max(self.placement.width // own, 1)

    def _sweep(self, probed: ProbeResult, shards: int, witnessed: Chunk | None) -> None:
        self.stage = "reading"
        scan = self._scan = Scan(self.spec.setup, self._scan.plan)
        scan.probe, scan.exact = probed.probe, shards == self.placement.loader_processes
        if scan.setup.stream:
            self._read(stream.stream_shards(scan, self.limit, self.needs.measures, read_only=True), witnessed)
        elif not probed.readable and len(probed.deaths) >= MAX_DEATHS:
            self._give_up(probed.deaths)
        else:
            # A hang costs a whole timeout, and confirming will try it again anyway.
            hangs = {row: fault for row, fault in probed.deaths.items() if fault.kind == "hang"}
            self._read(shards_of(scan, shards, hangs, self.needs.measures), witnessed)
            self.stage = "confirming"
            confirm(scan, self.spec, self._executor(), self.options.timeout, self.needs.rereads(scan))

    def _read_stream_once(self, witnessed: Chunk | None) -> None:
        """A stream that writes gets one whole pass. Only a read-only child then looks at the start of the next."""
        self.stage, placement = "reading", self.placement
        shards = stream.stream_shards(
            self._scan, self.limit, self.needs.measures, read_only=False, drains=self.options.limit is None
        )
        self.limits.add(stream.CUT_SHORT)  # until every pass is known to have ended, whatever interrupts us
        if self._read(shards, witnessed) == len(shards):
            self.limits.remove(stream.CUT_SHORT)
        write, scan = placement.write and placement.write.write, self._scan
        if write == Write.OPEN_PIPE or (placement.in_process and placement.resources.read_once):
            self.limits.add(stream.MAY_BE_USED_UP)
        elif write and scan.fine.any() and not placement.cluster:
            try:
                read_only = Children(self._launcher, Access.READ_ONLY, 1, self._heartbeat)
                probed = run_probe(read_only, scan.setup, scan.plan, self.options.timeout)
            except WriteAttempt:
                self.limits.add(stream.NEXT_PASS_UNSEEN)
                return
            scan.probe = probed.probe
            if probed.is_empty_stream:
                scan.plan = replace(scan.plan, single_use=True)
                self.limits.add(stream.USED_UP)

    def _read(self, shards: list[Any], witnessed: Chunk | None) -> int:
        """Return how many passes over a stream have reached its end."""
        scan, jobs, ended, elsewhere = self._scan, deque(shards), 0, None
        absorb = stream.absorb if scan.setup.stream else Scan.absorb
        with contextlib.closing(self._executor(sweeping=True).run(jobs, self.options.timeout)) as messages:
            for job, message in messages:
                elsewhere = elsewhere or self.placement.without_fork(_faults_in(message), self._launcher)
                if elsewhere and not (scan.setup.stream and self.placement.may_write):  # such a pass has to finish
                    break
                if isinstance(message, stream.Ended):
                    ended += 1
                elif not isinstance(message, Aborted):
                    absorb(scan, message)
                elif message.phase == Phase.CLOSE:
                    self.limits.add(
                        f"A file that the dataset wrote could not be closed, so check it ({message.fault})."
                    )
                elif successor := job.after(message, scan):
                    jobs.appendleft(successor)
        if elsewhere:
            raise _StartAgain(elsewhere)
        if witnessed:
            [scan.witnessed] = witnessed.batches
            if len(witnessed.rows) or scan.witnessed not in scan.batch_faults:
                absorb(scan, witnessed)
        if scan.setup.stream:
            self._scan, self._settled = stream.settled(scan), True
        else:
            scan.columns = {field: scan.columns[field] for field in scan.fields()}
        return ended

    def _give_up(self, deaths: dict[int, Fault]) -> None:
        rows, first = list(deaths), int(self._scan.plan.draws[0])
        batches: Any = {0: BatchFault("read", deaths[first], 0)} if first in deaths else {}
        self._scan.absorb(Chunk(rows=rows, seconds=[0] * len(rows), faults=deaths, batches=batches))
        self.limits.add(f"Reading stopped after {len(rows)} samples, since each of them crashed or hung.")

    def _try_workers(self) -> None:
        if not self.spec.setup.num_workers:
            return
        self.stage, writes = "trying the workers", self.placement.may_write
        executor: Executor = Children(self._launcher, Access.WRITE if writes else Access.WORKERS, 1, self._heartbeat)
        # A spawned child has been through cloudpickle, which accepts what the workers' pickle refuses.
        pickler = executor if self._launcher.forks else in_this_process(self.spec, Resources(), self._heartbeat)
        if self._launcher.refusal:
            executor = self._executor()
        timeout = self.options.timeout
        self._scan.trial = trial.try_pickling(self._scan, pickler, timeout) or trial.try_workers(
            self._scan, executor, timeout, writes
        )


def _faults_in(message: Any) -> list[Fault]:
    if isinstance(message, Chunk):
        failed = [outcome.fault for outcome in message.batches.values() if isinstance(outcome, BatchFault)]
        return [*message.faults.values(), *failed]
    return [message.fault] if isinstance(message, Aborted) else []


def _one_of_each_cause(scan: Scan) -> dict[int, Fault]:
    raising = np.array([row for row, fault in scan.faults.items() if fault.kind == "raise"], int)
    lasting = scan.lasting(("raise", None, None), raising).tolist()
    return {
        row: scan.faults[row]
        for row in {(scan.faults[row].type, scan.faults[row].where): row for row in lasting}.values()
    }
