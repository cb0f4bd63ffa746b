"""The stages for a stream, which can be read only from its start."""

from dataclasses import replace

from nbhelpers.process.cluster import LACKS, cannot_read
from nbhelpers.process.executors import Children
from nbhelpers.process.jobs import Access, Write, WriteAttempt
from nbhelpers.scan import stream
from nbhelpers.scan.plan import default_limit
from nbhelpers.scan.probe import ProbeResult, run_probe
from nbhelpers.scan.stages.common import Stages
from nbhelpers.scan.stages.sharding import width_for
from nbhelpers.scan.table import Scan

CUT_SHORT = (
    "The pass over the stream was closed before its end. If the stream caches its first pass or remembers its place, "
    "delete that cache or reset it before training."
)
USED_UP = "This pass has used up the stream's source: the next epoch is empty until you refill or reset it."
MAY_BE_USED_UP = "If the stream's source can be read only once, as a queue, a pipe or a generator, it is now used up."
NEXT_PASS_UNSEEN = "The stream writes in every pass, so it was not started again to see what the next epoch gives."


class StreamStages(Stages):
    def read_samples(self) -> None:
        """A stream that writes gets one whole pass, and no probe, which would abandon one."""
        if not self.placement.may_write:
            self._refuse_an_unfit_cluster(self.probe())
            self._sweep()
            return
        self.limits.add(CUT_SHORT)  # until every pass is known to have ended, whatever interrupts us
        if self._sweep():
            self.limits.remove(CUT_SHORT)
        self._look_at_the_next_pass()

    def snapshot(self) -> Scan:
        return stream.settled(self.scan) if self.scan.stream_places is None else self.scan

    def _refuse_an_unfit_cluster(self, probed: ProbeResult) -> None:
        lacking = [fault for fault in probed.faults.values() if fault.type in LACKS]
        if self.placement.cluster and lacking:
            here = Children(self.launcher, Access.READ_ONLY, 1, self.heartbeat)
            faults = run_probe(here, self.spec.setup, self.plan, self.options.timeout).faults
            if not any(fault.type in LACKS for fault in faults.values()):
                raise cannot_read(lacking[0])

    def _sweep(self) -> bool:
        """Return whether every pass has reached the stream's end."""
        limit, writes = self.options.limit or default_limit(self.spec), self.placement.may_write
        self.stage, self.planned = "reading", min(self.spec.setup.length or 0, limit)
        drains = writes and self.options.limit is None
        shards = stream.stream_shards(self.scan, limit, self.needs.measures, not writes, drains)
        ended = self.read(self.scan, shards, width_for(self.placement, self.scan.probe), stream.absorb)
        self.add_witnessed(stream.absorb)
        self.scan = stream.settled(self.scan)
        return ended == len(shards)

    def _look_at_the_next_pass(self) -> None:
        placement, scan = self.placement, self.scan
        write = placement.write and placement.write.write
        if write == Write.OPEN_PIPE or (placement.in_process and placement.resources.read_once):
            self.limits.add(MAY_BE_USED_UP)
        elif write and scan.fine.any() and not placement.cluster:
            try:
                read_only = Children(self.launcher, Access.READ_ONLY, 1, self.heartbeat)
                probed = run_probe(read_only, scan.setup, scan.plan, self.options.timeout)
            except WriteAttempt:
                self.limits.add(NEXT_PASS_UNSEEN)
                return
            scan.probe = probed.probe
            if probed.is_empty_stream:
                scan.plan = replace(scan.plan, single_use=True)
                self.limits.add(USED_UP)
