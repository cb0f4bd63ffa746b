"""A whole scan, stage by stage: plan, probe, sweep, confirm, and try the real workers."""

import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import BatchFault, Fault, Probe
from nbhelpers.process.child import Aborted, start_method
from nbhelpers.process.cluster import Cluster
from nbhelpers.process.executors import Children, Executor, InProcess, can_interrupt_reads
from nbhelpers.scan import stream, trial
from nbhelpers.scan.confirm import confirm
from nbhelpers.scan.contact import MAX_PROBE_DEATHS, ProbeResult, run_probe
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.plan import Plan, default_limit, empty_plan
from nbhelpers.scan.planner import plan_epoch
from nbhelpers.scan.sweep import shards_of
from nbhelpers.scan.table import Chunk, Scan

MAX_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class Options:
    timeout: float = 60.0
    workers: int | None = None
    limit: int | None = None
    client: Any = None


class Scanner:
    """Call `run` once. `stop`, or an interrupt, ends it early and keeps what it has."""

    def __init__(
        self, spec: LoaderSpec, options: Options, needs: Needs, on_progress: Callable[["Scanner"], None] | None = None
    ) -> None:
        self.spec, self.options, self.needs, self.on_progress = spec, options, needs, on_progress
        self.limit = options.limit or default_limit(spec)
        self.stage = "planning"
        self._scan = Scan(spec.setup, empty_plan())
        self._settled = False
        self._stop = threading.Event()
        self._thread: int | None = None
        self.limits = set(spec.limits)
        self._resources = resources_of(spec.dataset, spec.collate_fn)
        self.executor = self._first_executor()
        local = self._children(1) if isinstance(self.executor, Cluster) else self.executor
        self.fetcher = Fetcher(local, options.timeout)

    @property
    def needs_this_thread(self) -> bool:
        """Reading here in the background would disturb the user's next cells, and SQLite refuses other threads."""
        return isinstance(self.executor, InProcess) or self._resources.bound_to_thread

    @property
    def progress(self) -> tuple[int, int | None]:
        """Samples read, and planned."""
        setup, scan = self.spec.setup, self._scan
        planned = setup.length and min(setup.length, self.limit) if setup.stream else len(scan.state)
        return int(np.count_nonzero(scan.state)), planned or None

    def stop(self) -> None:
        self._stop.set()

    def snapshot(self) -> Scan:
        """What is known so far, as a copy that no longer changes. Call it from `on_progress` or after `run`."""
        scan = self._scan
        if scan.setup.stream and not self._settled:
            scan = stream.settled(scan)
        elif not scan.finished:
            scan = scan.selected(np.arange(len(scan.state)), np.arange(len(scan.batch_state)))
        scan.limits |= self.limits
        return scan

    def run(self, plan: Plan | None = None, witnessed: Chunk | None = None) -> Scan:
        """`plan` and `witnessed` are for an epoch that has already failed: its order, and what its last batch held."""
        self._thread = threading.get_ident()
        try:
            plan = plan or plan_epoch(self.spec, self.limit, self.options.timeout, self._heartbeat, self.limits)
            self._scan = Scan(self.spec.setup, plan)
            contact = self._probe()
            self._read_all(contact, self._shard_count(contact.probe), witnessed)
            if not self._scan.exact and self._scan.confirmation.chance:
                # It may be our reading side by side, and only the loader's own way of reading gives its first failure.
                self._read_all(contact, max(self.spec.setup.num_workers, 1), witnessed)
            self._try_workers()
            self._scan.finished = True
        except KeyboardInterrupt:
            pass
        finally:
            self._thread = None
        return self.snapshot()

    def _heartbeat(self) -> None:
        if threading.get_ident() != self._thread:  # somebody is fetching a sample to look at
            return
        if self._stop.is_set():
            raise KeyboardInterrupt
        if self.on_progress:
            self.on_progress(self)

    def _children(self, width: int) -> Children:
        return Children(self.spec, width, self._heartbeat)

    def _first_executor(self) -> Executor:
        options = self.options
        if options.client is not None:
            return Cluster(self.spec, options.client, self._heartbeat)
        if options.workers == 0:
            return self._in_process("workers=0")
        if self._resources.on_accelerator:
            return self._in_process("the dataset holds tensors on a GPU")
        if self._resources.live_threads and start_method() == "fork":
            return self._in_process("the dataset holds running threads")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        start_method()  # a bad setting is the user's to correct, and no reason to read here
        try:
            return self._children(options.workers or min(cores, MAX_DEFAULT_WORKERS))
        except Exception as error:
            return self._in_process(f"the dataset cannot be pickled ({error})")

    def _in_process(self, reason: str) -> InProcess:
        self.limits.add(
            f"Samples were read in this process, because {reason}. "
            "A crash would have ended it, and whatever a read changes in the dataset has changed."
        )
        return InProcess(self.spec, self._heartbeat)

    def _probe(self) -> ProbeResult:
        self.stage = "probing"
        if self.spec.setup.stream and isinstance(self.executor, InProcess):  # it may not start over
            return ProbeResult(Probe(), {}, True)
        epoch = self.spec.setup, self._scan.plan, self.options.timeout
        contact = run_probe(self.executor, *epoch)
        if contact.readable or not contact.faults or not isinstance(self.executor, Children):
            return contact
        faults = list(contact.faults.values())
        waits = all(fault.type == "wait" or (fault.kind == "hang" and self._resources.thread_locks) for fault in faults)
        raises = all(fault.kind == "raise" for fault in faults) and not self.spec.setup.stream
        if raises or (waits and can_interrupt_reads()):
            here = run_probe(InProcess(self.spec, self._heartbeat), *epoch)
            if here.readable:
                self.executor = self._in_process(f"a child process cannot read the dataset ({faults[0]})")
                self.fetcher.executor = self.executor
                return here
        return contact

    def _shard_count(self, probe: Probe) -> int:
        """The loader's own number reproduces its random transforms. Other datasets can be shared out freely."""
        own, width = max(self.spec.setup.num_workers, 1), self.executor.width
        asked = self.options.workers is not None or self.options.client is not None
        quick = probe.seconds * len(self._scan.plan.draws) < 2 * self.executor.startup_seconds
        if self.spec.setup.stream or (not asked and (probe.random or probe.varying or quick)):
            return own
        return own * max(width // own, 1)

    def _read_all(self, contact: ProbeResult, shards: int, witnessed: Chunk | None) -> None:
        self.stage = "reading"
        setup = self.spec.setup
        scan = self._scan = Scan(setup, self._scan.plan)
        scan.probe, scan.exact = contact.probe, shards == max(setup.num_workers, 1)
        if not contact.readable and len(contact.deaths) >= MAX_PROBE_DEATHS:
            return self._give_up(contact.deaths)
        # A hang costs a whole timeout, and confirming will try it again anyway.
        hangs = {row: fault for row, fault in contact.deaths.items() if fault.kind == "hang"}
        restarts = not isinstance(self.executor, InProcess)
        measures = self.needs.measures
        jobs = deque(
            stream.stream_shards(scan, self.limit, restarts, measures)
            if setup.stream
            else shards_of(scan, shards, hangs, measures)
        )
        absorb = stream.absorb if setup.stream else Scan.absorb
        for job, message in self.executor.run(jobs, self.options.timeout):
            if not isinstance(message, Aborted):
                absorb(scan, message)
            elif successor := job.after(message, scan):
                jobs.appendleft(successor)
        if witnessed:
            [scan.witnessed] = witnessed.batches
            if len(witnessed.rows) or scan.witnessed not in scan.batch_faults:
                absorb(scan, witnessed)
        if setup.stream:
            self._scan, self._settled = stream.settled(scan), True
        else:
            scan.columns = {field: scan.columns[field] for field in scan.fields()}
            self.stage = "confirming"
            confirm(scan, self.spec, self.executor, self.options.timeout, self.needs.rereads(scan))

    def _give_up(self, deaths: dict[int, Fault]) -> None:
        rows, first = list(deaths), int(self._scan.plan.draws[0])
        batches: Any = {0: BatchFault("read", deaths[first], 0)} if first in deaths else {}
        self._scan.absorb(Chunk(rows=rows, seconds=[0] * len(rows), faults=deaths, batches=batches))
        self.limits.add(f"Reading stopped after {len(rows)} samples, since each of them crashed or hung.")

    def _try_workers(self) -> None:
        if not self.spec.setup.num_workers:
            return
        self.stage = "trying the workers"
        try:
            executor = self.executor if isinstance(self.executor, Children) else self._children(1)
        except Exception:  # it cannot be pickled, which the trial finds out without starting a worker
            executor = InProcess(self.spec, self._heartbeat)  # type: ignore[assignment]
        self._scan.trial = trial.try_workers(self._scan, executor, self.options.timeout)
