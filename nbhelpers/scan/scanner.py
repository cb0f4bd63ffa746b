"""A whole scan: plans the epoch, and runs the stages again wherever the samples turn out to need reading."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model import words
from nbhelpers.model.records import RankShare
from nbhelpers.process import foreground
from nbhelpers.process.jobs import WriteAttempt
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.draws import Split, measure_draws
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.files.fingerprints import hash_files
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.plan import Plan, Planning, default_limit, empty_plan
from nbhelpers.scan.planner import plan_epoch
from nbhelpers.scan.stages import resume
from nbhelpers.scan.stages.common import Stages, StartAgain
from nbhelpers.scan.stages.indexed import IndexedStages
from nbhelpers.scan.stages.options import Options
from nbhelpers.scan.stages.streamed import StreamStages
from nbhelpers.scan.table import Scan

LEAST_STALL_SECONDS, STALL_FACTOR = 2.0, 10
_GOING_ON = (
    "nbhelpers: a part-filled cache of this dataset would break its next epoch, so the scan goes on until it is full. "
    "Interrupt again to stop now, and then empty the cache before you train."
)


class Scanner:
    """Call `run` once. `stop`, or an interrupt, ends it early and keeps what it has."""

    def __init__(
        self, spec: LoaderSpec, options: Options, needs: Needs, earlier: Scan | None = None, other: Split | None = None
    ) -> None:
        """`earlier` is a scan to resume, and `other` the split to compare with."""
        if earlier:
            resume.refuse_another_dataset(earlier.setup, spec.setup)
        self._stages_type: type[Stages] = IndexedStages
        if spec.setup.stream:
            if options.spread:
                raise ValueError("spread= needs a dataset that can be indexed. For a stream, limit= reads its start.")
            spec, self._stages_type = replace(spec, consume=options.consume), StreamStages
        self.spec, self.options, self.needs, self._earlier = spec, options, needs, earlier
        self._other = other
        self.ranks: tuple[RankShare, ...] = ()
        """Set it where the plan given to `run` holds the batches of several ranks."""
        self._followers: Sequence[Callable[[], None]] = ()
        self.limits = set(spec.limits)
        self._stop = threading.Event()
        self._launcher = launcher_for(spec)
        self.fetcher = Fetcher(Placement.choose(spec, options.workers, options.client, self._launcher), options.timeout)
        self._stages = self._stages_for(empty_plan(), None)
        self._stages.stage = "planning"

    @property
    def placement(self) -> Placement:
        return self.fetcher.placement

    @property
    def stage(self) -> str:
        return self._stages.stage

    @property
    def progress(self) -> tuple[int, int | None]:
        """Samples read, and planned."""
        return int(np.count_nonzero(self._stages.scan.state)), self._stages.planned or None

    @property
    def awaited(self) -> str:
        """The sample that is taking far longer to read than the first ones did, such as "index 7". Or else empty."""
        scan, executor = self._stages.scan, self._stages.last_executor
        stall = executor.stall if executor else None
        if stall is None or stall.seconds < max(LEAST_STALL_SECONDS, STALL_FACTOR * scan.cost.seconds):
            return ""
        return "the stream's next sample" if scan.setup.stream else f"index {words.key(scan.index(stall.item))}"

    def prepare_for_background(self) -> None:
        """Call this from the user's cell, before `run` is called on a background thread."""
        self._launcher.start_server()
        self.fetcher.prepare_for_background()

    def stop(self) -> None:
        self._stop.set()

    def snapshot(self) -> Scan:
        """What is known so far, as a copy that no longer changes. Call it from a follower, or after `run`."""
        scan = self._stages.snapshot()
        scan.ranks = self.ranks
        scan.limits |= set() if scan.declined else {*self.limits, *self.placement.notes()}
        return scan

    def run(
        self, followers: Sequence[Callable[[], None]], plan: Plan | None = None, failed_batch: Chunk | None = None
    ) -> Scan:
        """The followers are called many times a second.

        `plan` and `failed_batch` are for an epoch that has already failed: its order, and what its last batch held.
        """
        self._followers = followers
        try:
            try:
                self._run_whole(plan, failed_batch)
            except KeyboardInterrupt:
                if self.placement.fills_cache and not self._stages.scan.state.all():
                    print(_GOING_ON, file=sys.stderr)
                    self._stop.clear()
                    self._run_whole(plan, failed_batch)
        except KeyboardInterrupt:
            pass
        finally:
            self._followers = ()
            self._launcher.close()
        return self.snapshot()

    def _run_whole(self, known: Plan | None, failed_batch: Chunk | None) -> None:
        plan = known or self._plan()
        self._stages = self._stages_for(plan, failed_batch)
        if self._earlier and (obstacle := resume.obstacle(self._earlier, self._stages.scan, self.spec)):
            self.limits.add(f"The report to resume was not used, since {obstacle}.")
            self._earlier = None
        if self.placement.may_write and not self.placement.fills_cache:
            self._after_write(None)
        while not self._stages.scan.finished:
            if self.placement.fills_cache and (self.options.limit or self.options.spread):
                self.options = replace(self.options, limit=None, spread=None)
                plan = known or self._plan()
            self._stages = self._stages_for(plan, failed_batch)
            if reason := self.placement.refusal:
                self._stages.scan.declined = reason
                return
            try:
                self._run_stages()
            except WriteAttempt as attempt:
                self._after_write(attempt)
            except StartAgain as again:
                self._move(again.placement)
        self._read_for_the_checks()

    def _read_for_the_checks(self) -> None:
        own, self._stages.stage = Split(self._stages.scan, self.fetcher), "drawing samples again"
        try:
            hash_files(own.scan.files, only_of_equal_size=self._other is None)
            if self._other:
                hash_files(self._other.scan.files)
            asked = self.needs.draws(own.scan)
            for split in filter(None, (own, self._other)):
                its_own = [ask for ask in asked if ask.of_other_split == (split is not own)]
                measure_draws(split, its_own, self._heartbeat)
        except KeyboardInterrupt:
            own.scan.finished = False
            raise

    def _after_write(self, attempt: WriteAttempt | None) -> None:
        self._stages.stage = "waiting"  # for the user's cell to end, if there is one
        self._heartbeat()
        self._move(self._stages.after_write(attempt))

    def _plan(self) -> Plan:
        planning = Planning(self.options.limit or default_limit(self.spec), self.options.spread)
        return plan_epoch(self.spec, planning, self.options.timeout, self._heartbeat, self.limits, self._launcher)

    def _stages_for(self, plan: Plan, failed_batch: Chunk | None) -> Stages:
        fixed = self.options, self.needs, self._launcher, self._heartbeat, self.limits
        return self._stages_type(self.placement, plan, *fixed, failed_batch, self._earlier)

    def _run_stages(self) -> None:
        if self.placement.may_write:  # and so must not run beside the user's cells
            self._heartbeat()
            foreground.call(self._stages.run)
        else:
            self._stages.run()

    def _move(self, placement: Placement) -> None:
        self._launcher.may_fork = not placement.spawned
        self.fetcher.move(placement)

    def _heartbeat(self) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt
        for follow in self._followers:
            follow()
