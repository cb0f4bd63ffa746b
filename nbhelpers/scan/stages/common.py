"""The stages that streams and indexed datasets share. `IndexedStages` and `StreamStages` supply what differs."""

import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from nbhelpers.loaders.resources import Resources
from nbhelpers.measure.base import Measures
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import BatchFault, Fault, Trial
from nbhelpers.process import foreground
from nbhelpers.process.executors import Children, Executor, Heartbeat
from nbhelpers.process.jobs import Aborted, Access, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.process.launcher import Launcher
from nbhelpers.scan.chunk import Chunk, ShardEnd
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.pilot import Pilot
from nbhelpers.scan.placement import Placement, in_this_process
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.stages.embedding import embed_batches
from nbhelpers.scan.stages.measuring import measure_plan
from nbhelpers.scan.stages.options import Options
from nbhelpers.scan.stages.stepping import Stepper, describe_as_served
from nbhelpers.scan.table import Scan
from nbhelpers.scan.workers.trial import try_pickling


@dataclass
class StartAgain(Exception):
    """The samples have to be read elsewhere."""

    placement: Placement


@dataclass
class Stages:
    """One attempt at a scan, with one placement."""

    placement: Placement
    plan: Plan
    options: Options
    needs: Needs
    launcher: Launcher
    heartbeat: Heartbeat
    limits: set[str]
    failed_batch: Chunk | None = None
    """The last batch of an epoch that has already failed. For a stream, only one that a worker could not send."""
    earlier: Scan | None = None
    """A scan to resume."""
    stepper: ClassVar[type[Stepper]]

    def __post_init__(self) -> None:
        self.spec, self.stage, self.planned = self.placement.spec, "waiting", 0
        self.scan, self.measures = self.new_scan(), MeasurePlan(self.needs.measures)
        self.last_executor: Executor | None = None

    def run(self) -> None:
        self.read_samples()
        self._try_workers()
        self.run_model()
        self.scan.finished = True

    def read_samples(self) -> None:
        raise NotImplementedError

    def try_real_workers(self, executor: Executor) -> Trial:
        raise NotImplementedError

    def snapshot(self) -> Scan:
        raise NotImplementedError

    def after_write(self, attempt: WriteAttempt | None) -> Placement:
        """Where to read, now that the dataset has tried to write. Without an attempt, it may write unnoticed."""
        return self.placement.after(attempt) if attempt else self.placement

    def new_scan(self) -> Scan:
        scan = Scan(self.spec.setup, self.plan)
        scan.measures = tuple(measure.name for measure in self.needs.measures)
        return scan

    def executor(self, width: int | None = None, journal: Journal | None = None) -> Executor:
        """If reading may write, only the sweep runs in parallel: other stages could read one sample twice at once."""
        width = width or (1 if self.placement.may_write else self.placement.width)
        self.last_executor = self.placement.executor(self.launcher, self.heartbeat, width, journal)
        return self.last_executor

    def pilot(self, run: Callable[[Executor, Scan, float, Measures | None], Pilot]) -> Pilot:
        self.stage = "probing"
        measures = None if self.placement.may_write or self.options.spread else self.needs.measures
        pilot = run(self.executor(), self.scan, self.options.timeout, measures)
        if elsewhere := self.placement.without_fork(pilot.faults.values(), self.launcher):
            raise StartAgain(elsewhere)
        pilot.copy_to(self.scan)
        self.measures = measure_plan(pilot.measured, self.scan, self.needs)
        return pilot

    def read(
        self,
        scan: Scan,
        shards: list[Any],
        width: int,
        absorb: Callable[[Scan, Chunk], None],
        journal: Journal | None = None,
        must_finish: bool = False,
    ) -> int:
        """Return how many shards read a whole pass. Unless they `must_finish`, `StartAgain` cuts them short."""
        jobs, ended, elsewhere = deque(shards), 0, None
        with contextlib.closing(self.executor(width, journal).run(jobs, self.options.timeout)) as messages:
            for job, message in messages:
                elsewhere = elsewhere or self.placement.without_fork(_faults_in(message), self.launcher)
                if elsewhere and not must_finish:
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

    @property
    def failed_sending(self) -> Trial | None:
        """If a worker of the real epoch could not send its batch, that stands in for our own trial of the workers."""
        for number, outcome in self.failed_batch.batches.items() if self.failed_batch else ():
            if isinstance(outcome, BatchFault) and outcome.stage == "send":
                return Trial(number, outcome.fault, number)
        return None

    def _try_workers(self) -> None:
        self.scan.trial = self.failed_sending
        if self.scan.trial or not self.spec.setup.num_workers:
            return
        self.stage, writes, timeout = "trying the workers", self.placement.may_write, self.options.timeout
        children = Children(self.launcher, Access.WRITE if writes else Access.WORKERS, 1, self.heartbeat)
        here = in_this_process(self.spec, Resources(), self.heartbeat)
        # A spawned child gets the dataset through cloudpickle, which would hide what plain pickle refuses.
        unpicklable = try_pickling(self.scan, children if self.launcher.forks else here, timeout)
        self.scan.trial = unpicklable or self.try_real_workers(self.executor() if self.launcher.refusal else children)

    def run_model(self) -> None:
        """Read the batches again for whatever needs them in this process: `expect`, `step` and `embed`."""
        here = replace(self.placement, cluster=None)
        executor = here.executor(self.launcher, self.heartbeat, 1 if here.may_write else here.loader_processes)
        if self.needs.as_served and self.spec.setup.last_step:
            foreground.call(lambda: describe_as_served(self.scan, self.spec, executor, self.options.timeout))
        if self.needs.step:
            self.stage = "running the step"
            foreground.call(self.stepper(self.scan, self.spec, self.needs.step, executor, self.options.timeout).run)
        if embed := self.needs.embed:
            self.stage = "running embed"
            foreground.call(lambda: embed_batches(self.scan, self.spec, embed, executor, self.options.timeout))


def _faults_in(message: Any) -> list[Fault]:
    if isinstance(message, Chunk):
        failed = [outcome.fault for outcome in message.batches.values() if isinstance(outcome, BatchFault)]
        return [*message.faults.values(), *failed]
    return [message.fault] if isinstance(message, Aborted) else []
