"""The stages for a stream, which can be read only from its start."""

from dataclasses import replace

from nbhelpers.process.cluster import LACKS, cannot_read
from nbhelpers.process.executors import Children
from nbhelpers.process.jobs import Access, Write, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.scan import stream
from nbhelpers.scan.pilot import Pilot, run_pilot
from nbhelpers.scan.plan import default_limit
from nbhelpers.scan.stages.common import Stages
from nbhelpers.scan.stages.sharding import width_for
from nbhelpers.scan.table import Scan

CUT_SHORT = (
    "The pass over the stream was closed before its end. If native code caches that pass or remembers its place, "
    "delete that cache or reset it before training."
)
UNDONE = "What the stream wrote was put back, since it would have changed the next epoch."
MAY_BE_USED_UP = "If the stream's source can be read only once, as a queue, a pipe or a generator, it is now used up."
NEXT_PASS_UNSEEN = "The stream writes in every pass, so it was not started again to see what the next epoch gives."


class StreamStages(Stages):
    def read_samples(self) -> None:
        """A stream that writes gets one pass, and no pilot, which would abandon one."""
        placement = self.placement
        if not placement.may_write:
            self._refuse_an_unfit_cluster(self.pilot())
            self._sweep()
        elif self.spec.consume:
            self.limits.add(MAY_BE_USED_UP)
            self._sweep()
        else:
            self._sweep_and_leave_no_half_pass()

    def _sweep_and_leave_no_half_pass(self) -> None:
        """Python's writes in a child can be undone. Where there may be others, the pass is finished."""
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

    def snapshot(self) -> Scan:
        return stream.settled(self.scan) if self.scan.stream_places is None else self.scan

    def _refuse_an_unfit_cluster(self, pilot: Pilot) -> None:
        lacking = [fault for fault in pilot.faults.values() if fault.type in LACKS]
        if self.placement.cluster and lacking:
            here = Children(self.launcher, Access.READ_ONLY, 1, self.heartbeat)
            faults = run_pilot(here, self.spec.setup, self.plan, self.options.timeout).faults
            if not any(fault.type in LACKS for fault in faults.values()):
                raise cannot_read(lacking[0])

    def _sweep(self, drains: bool = False, journal: Journal | None = None) -> bool:
        """Return whether every pass has reached the stream's end."""
        limit, writes = self.options.limit or default_limit(self.spec), self.placement.may_write
        self.stage, self.planned = "reading", min(self.spec.setup.length or 0, limit)
        shards = stream.stream_shards(self.scan, limit, self.measures, not writes, drains)
        ended = self.read(self.scan, shards, width_for(self.placement, self.scan.cost), stream.absorb, journal)
        self.add_failed_batch(stream.absorb)
        self.scan = stream.settled(self.scan)
        return ended == len(shards)

    def _look_at_the_next_pass(self) -> None:
        placement, scan = self.placement, self.scan
        if placement.write and scan.fine.any() and not placement.cluster:
            try:
                read_only = Children(self.launcher, Access.READ_ONLY, 1, self.heartbeat)
                pilot = run_pilot(read_only, scan.setup, scan.plan, self.options.timeout)
            except WriteAttempt:
                self.limits.add(NEXT_PASS_UNSEEN)
                return
            pilot.copy_to(scan)
            if pilot.is_empty_stream:
                scan.plan = replace(scan.plan, single_use=True)
