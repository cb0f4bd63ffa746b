"""The stages for a stream, which can be read only from its start."""

from dataclasses import replace

import numpy as np

from nbhelpers.model.records import Trial
from nbhelpers.process.cluster import LACKS, cannot_read
from nbhelpers.process.executors import Children, Executor
from nbhelpers.process.jobs import Access, Write, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.scan import stream
from nbhelpers.scan.pilot import Pilot, stream_pilot
from nbhelpers.scan.plan import default_limit
from nbhelpers.scan.stages.common import Stages
from nbhelpers.scan.stages.sharding import width_for
from nbhelpers.scan.stages.stepping import Stepper
from nbhelpers.scan.table import Scan
from nbhelpers.scan.workers.trial import fine_batches, try_workers

CUT_SHORT = (
    "The pass over the stream was closed before its end. If native code caches that pass or remembers its place, "
    "delete that cache or reset it before training."
)
UNDONE = "What the stream wrote was put back, since it would have changed the next epoch."
MAY_BE_USED_UP = "If the stream's source can be read only once, as a queue, a pipe or a generator, it is now used up."
NEXT_PASS_UNSEEN = "The stream writes in every pass, so it was not started again to see what the next epoch gives."


class StreamStages(Stages):
    """A stream that may write gets no pilot, trial or step, since a partial pass could leave a partial cache."""

    stepper = Stepper

    def read_samples(self) -> None:
        if not self.placement.may_write:
            self._refuse_an_unfit_cluster(self.pilot(stream_pilot))
            self._sweep()
        elif self.spec.consume:
            self.limits.add(MAY_BE_USED_UP)
            self._sweep()
        else:
            self._finish_or_undo_the_sweep()

    def try_real_workers(self, executor: Executor) -> Trial:
        """Workers cannot skip a batch of a stream, and their order may vary, so none is run if any is bad."""
        scan = self.scan
        if self.placement.may_write:
            return Trial(0)
        leading = np.logical_and.accumulate(fine_batches(scan)) & (not scan.batches.faults)
        return try_workers(scan, executor, self.options.timeout, leading, scan.setup.num_workers, may_compare=False)

    def run_model(self) -> None:
        if not self.placement.may_write:
            super().run_model()

    def snapshot(self) -> Scan:
        return stream.settled(self.scan) if self.scan.stream_places is None else self.scan

    def _finish_or_undo_the_sweep(self) -> None:
        """The journal can undo only Python's own writes in a child. If there may be others, read to the end."""
        placement, ended = self.placement, False
        write = placement.write and placement.write.write
        drains = bool(placement.in_process or placement.cluster) or write not in (Write.FILE, Write.PROGRAM)
        with Journal.opened() as journal:
            try:
                ended = self._sweep(drains and bool(write or not self.options.limit), journal)
                self._look_at_the_next_pass()
            finally:
                if (not ended or self.scan.plan.single_use) and journal.undo():
                    self.limits.add(UNDONE)
                if drains and not ended:
                    self.limits.add(CUT_SHORT)

    def _read_only_pilot(self) -> Pilot:
        children = Children(self.launcher, Access.READ_ONLY, 1, self.heartbeat)
        return stream_pilot(children, self.scan, self.options.timeout)

    def _refuse_an_unfit_cluster(self, pilot: Pilot) -> None:
        lacking = [fault for fault in pilot.faults.values() if self.placement.cluster and fault.type in LACKS]
        if lacking and not any(fault.type in LACKS for fault in self._read_only_pilot().faults.values()):
            raise cannot_read(lacking[0])

    def _sweep(self, drains: bool = False, journal: Journal | None = None) -> bool:
        """Return whether every pass has reached the stream's end."""
        limit, writes = self.options.limit or default_limit(self.spec), self.placement.may_write
        self.stage, self.planned = "reading", min(self.spec.setup.length or 0, limit)
        shards = stream.stream_shards(self.scan, limit, self.measures, not writes, drains)
        width = width_for(self.placement, self.scan.cost)
        ended = self.read(self.scan, shards, width, stream.absorb, journal, must_finish=writes)
        self.scan = stream.settled(self.scan)
        return ended == len(shards)

    def _look_at_the_next_pass(self) -> None:
        placement, scan = self.placement, self.scan
        if placement.write and scan.fine.any() and not placement.cluster:
            try:
                pilot = self._read_only_pilot()
            except WriteAttempt:
                self.limits.add(NEXT_PASS_UNSEEN)
                return
            pilot.copy_to(scan)
            if not pilot.readable and 0 in pilot.faults and pilot.faults[0].ends_epoch_quietly:
                scan.plan = replace(scan.plan, single_use=True)
