"""A whole scan, stage by stage: plan, probe, sweep, confirm, and try the real workers."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import BatchFault, Fault, Probe
from nbhelpers.process import foreground
from nbhelpers.process.executors import Children, Executor, can_time_out
from nbhelpers.process.jobs import Aborted, Access, Phase, Write, WriteAttempt
from nbhelpers.scan import stream, trial
from nbhelpers.scan.confirm import confirm
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.plan import Plan, default_limit, empty_plan
from nbhelpers.scan.planner import plan_epoch
from nbhelpers.scan.probe import MAX_DEATHS, ProbeResult, run_probe
from nbhelpers.scan.sweep import shards_of
from nbhelpers.scan.table import Chunk, Scan


@dataclass(frozen=True)
class Options:
    timeout: float = 60.0
    workers: int | None = None
    limit: int | None = None
    client: Any = None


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
        self._probed: ProbeResult | None = None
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
            stages = partial(self._run_stages, plan, witnessed)
            while not self.placement.may_write and not self._scan.finished:
                try:
                    stages()
                except WriteAttempt as attempt:
                    self.fetcher.placement = self.placement.after(attempt)
            if not self._scan.finished:
                self.stage = "waiting"
                self._heartbeat()
                foreground.call(stages)
        except KeyboardInterrupt:
            pass
        finally:
            self._launcher.close()
        return self.snapshot()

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
        """Returns with the scan unfinished if it has to start again in this process."""
        placement = self.placement
        self._scan, self._settled = Scan(self.spec.setup, plan), False
        if self.spec.setup.stream and placement.may_write:
            self._read_stream_once(witnessed)
        else:
            probed = self._probed or self._probe()
            if self.placement is not placement:
                self._probed = probed
                return
            self._sweep(probed, self._shard_count(probed.probe), witnessed)
            if not self._scan.exact and self._scan.confirmation.chance:
                # It may be our reading side by side, and only the loader's own way of reading gives its first failure.
                self._sweep(probed, placement.loader_processes, witnessed)
        self._try_workers()
        self._scan.finished = True

    def _probe(self) -> ProbeResult:
        self.stage = "probing"
        epoch = self.spec.setup, self._scan.plan, self.options.timeout
        probed, placement = run_probe(self._executor(), *epoch), self.placement
        if probed.readable or not probed.faults or placement.in_process or placement.cluster or self.spec.setup.stream:
            return probed
        faults = list(probed.faults.values())
        locked = placement.resources.thread_locks
        waits = all(fault.type == "wait" or (fault.kind == "hang" and locked) for fault in faults)
        raises = all(fault.kind == "raise" for fault in faults)
        if raises or (waits and foreground.call(can_time_out)):
            here = replace(placement, in_process=f"a child process cannot read the dataset ({faults[0]})")
            again = foreground.call(partial(run_probe, here.executor(self._launcher, self._heartbeat), *epoch))
            if again.readable:
                self.fetcher.placement = here
                return again
        return probed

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
        scan, jobs, ended = self._scan, deque(shards), 0
        absorb = stream.absorb if scan.setup.stream else Scan.absorb
        for job, message in self._executor(sweeping=True).run(jobs, self.options.timeout):
            if isinstance(message, stream.Ended):
                ended += 1
            elif not isinstance(message, Aborted):
                absorb(scan, message)
            elif message.phase == Phase.CLOSE:
                self.limits.add(f"A file that the dataset wrote could not be closed, so check it ({message.fault}).")
            elif successor := job.after(message, scan):
                jobs.appendleft(successor)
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
        if self._launcher.refusal:  # the trial then finds the part that cannot be pickled, and starts no worker
            executor = self._executor()
        self._scan.trial = trial.try_workers(self._scan, executor, self.options.timeout, writes)
