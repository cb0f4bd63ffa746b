"""The stages that streams and map-style datasets share."""

import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nbhelpers.loaders.resources import Resources
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import BatchFault, Fault, Trial
from nbhelpers.process import foreground
from nbhelpers.process.executors import Children, Executor, Heartbeat
from nbhelpers.process.jobs import Aborted, Access, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.process.launcher import Launcher
from nbhelpers.scan.chunk import Chunk, ShardEnd
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.pilot import Pilot, plan_after, run_pilot
from nbhelpers.scan.placement import Placement, in_this_process
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.stages.embedding import embed_batches
from nbhelpers.scan.stages.options import Options
from nbhelpers.scan.stages.stepping import Stepper, describe_as_served
from nbhelpers.scan.table import Scan
from nbhelpers.scan.workers import trial


@dataclass
class StartAgain(Exception):
    """The samples have to be read elsewhere."""

    placement: Placement


@dataclass
class Stages:
    """One try at a scan, with one placement."""

    placement: Placement
    plan: Plan
    options: Options
    needs: Needs
    launcher: Launcher
    heartbeat: Heartbeat
    limits: set[str]
    failed_batch: Chunk | None = None
    """The last batch of an epoch that has already failed."""

    def __post_init__(self) -> None:
        self.spec, self.stage, self.planned = self.placement.spec, "waiting", 0
        self.scan, self.measures = self.new_scan(), MeasurePlan(self.needs.measures)
        self.last_executor: Executor | None = None

    def run(self) -> None:
        self.read_samples()
        self._try_workers()
        self._run_step()
        self.scan.finished = True

    def read_samples(self) -> None:
        raise NotImplementedError

    def after_write(self, attempt: WriteAttempt | None) -> Placement:
        """Where to read, now that the dataset was about to write, or is read where nothing would stop it."""
        return self.placement.after(attempt) if attempt else self.placement

    def snapshot(self) -> Scan:
        raise NotImplementedError

    def new_scan(self) -> Scan:
        scan = Scan(self.spec.setup, self.plan)
        scan.measures = tuple(measure.name for measure in self.needs.measures)
        return scan

    def executor(self, width: int | None = None, journal: Journal | None = None) -> Executor:
        """Only the sweep gives a width. Other stages read one sample in two processes, which an epoch never does."""
        width = width or (1 if self.placement.may_write else self.placement.width)
        self.last_executor = self.placement.executor(self.launcher, self.heartbeat, width, journal)
        return self.last_executor

    def pilot(self) -> Pilot:
        self.stage = "probing"
        measures = None if self.placement.may_write or self.options.spread else self.needs.measures
        pilot = run_pilot(self.executor(), self.spec.setup, self.plan, self.options.timeout, measures)
        if elsewhere := self.placement.without_fork(pilot.faults.values(), self.launcher):
            raise StartAgain(elsewhere)
        pilot.copy_to(self.scan)
        self.measures = plan_after(pilot, self.scan, self.needs)
        return pilot

    def read(
        self,
        scan: Scan,
        shards: list[Any],
        width: int,
        absorb: Callable[[Scan, Chunk], None],
        journal: Journal | None = None,
    ) -> int:
        """Return how many passes over a stream have reached its end."""
        jobs, ended, elsewhere = deque(shards), 0, None
        with contextlib.closing(self.executor(width, journal).run(jobs, self.options.timeout)) as messages:
            for job, message in messages:
                elsewhere = elsewhere or self.placement.without_fork(_faults_in(message), self.launcher)
                if elsewhere and not (scan.setup.stream and self.placement.may_write):  # such a pass has to finish
                    break
                if isinstance(message, ShardEnd):
                    ended += message.whole_pass
                    scan.end_shard(message)
                elif not isinstance(message, Aborted):
                    absorb(scan, message)
                elif successor := job.after(message, scan):
                    jobs.appendleft(successor)
        if elsewhere:
            raise StartAgain(elsewhere)
        return ended

    def add_failed_batch(self, absorb: Callable[[Scan, Chunk], None]) -> None:
        if self.failed_batch and not self._failed_sending:
            [self.scan.failed_batch] = self.failed_batch.batches
            if len(self.failed_batch.rows) or self.scan.failed_batch not in self.scan.batches.faults:
                absorb(self.scan, self.failed_batch)

    @property
    def _failed_sending(self) -> Trial | None:
        """The real epoch is the best trial of the workers, if it failed on the way from them to the loop."""
        for number, outcome in self.failed_batch.batches.items() if self.failed_batch else ():
            if isinstance(outcome, BatchFault) and outcome.stage == "send":
                return Trial(number, outcome.fault, number)
        return None

    def _try_workers(self) -> None:
        if self._failed_sending:
            self.scan.trial = self._failed_sending
            return
        if not self.spec.setup.num_workers:
            return
        self.stage, writes, timeout = "trying the workers", self.placement.may_write, self.options.timeout
        children = Children(self.launcher, Access.WRITE if writes else Access.WORKERS, 1, self.heartbeat)
        here = in_this_process(self.spec, Resources(), self.heartbeat)
        # A spawned child has been through cloudpickle, which accepts what the workers' pickle refuses.
        unpicklable = trial.try_pickling(self.scan, children if self.launcher.forks else here, timeout)
        executor = self.executor() if self.launcher.refusal else children
        self.scan.trial = unpicklable or trial.try_workers(self.scan, executor, timeout, writes)

    def _run_step(self) -> None:
        """Another pass over a stream that writes, or that is used up, could change what training gets."""
        if self.spec.setup.stream and self.placement.may_write:
            return
        here = replace(self.placement, cluster=None)
        executor = here.executor(self.launcher, self.heartbeat, 1 if here.may_write else here.loader_processes)
        if self.needs.as_served and self.spec.setup.last_step:
            foreground.call(lambda: describe_as_served(self.scan, self.spec, executor, self.options.timeout))
        if self.needs.step:
            self.stage = "running the step"
            foreground.call(Stepper(self.scan, self.spec, self.needs.step, executor, self.options.timeout).run)
        if embed := self.needs.embed:
            self.stage = "running embed"
            foreground.call(lambda: embed_batches(self.scan, self.spec, embed, executor, self.options.timeout))


def _faults_in(message: Any) -> list[Fault]:
    if isinstance(message, Chunk):
        failed = [outcome.fault for outcome in message.batches.values() if isinstance(outcome, BatchFault)]
        return [*message.faults.values(), *failed]
    return [message.fault] if isinstance(message, Aborted) else []
