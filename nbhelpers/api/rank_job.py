"""What runs in each rank's process. Its loader never leaves that process; a saved report does."""

import os
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from nbhelpers.api.diagnosis import Diagnosis, other_split
from nbhelpers.checks.evidence import Given
from nbhelpers.checks.ranks.run import contents_of
from nbhelpers.loaders.adapters import is_loader, spec_of, torch_loader
from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.watched import unwatched
from nbhelpers.model.records import RankShare
from nbhelpers.process.group import Group
from nbhelpers.process.jobs import PHASE, STOP, TICK, Phase, Slot
from nbhelpers.report.results import BaseReport, Results
from nbhelpers.report.storage import saved
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.placement import Placement, launcher_for
from nbhelpers.scan.plan import Plan, default_limit
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.shares import PROBED_RANKS, Share, later_counts, share_of

POLL_SECONDS = 0.05
LATER_EPOCHS_SECONDS = 3.0


class Turn(NamedTuple):
    """Tells a rank to read samples."""

    plan: Plan | None = None
    ranks: tuple[RankShare, ...] = ()
    """If the plan holds the batches of all ranks."""


class Read(NamedTuple):
    """A rank has saved its report."""

    found: dict[str, Any]
    """What only reading shows of its `Share`."""


@dataclass(frozen=True)
class RankJob:
    group: Group
    rank: int
    options: Options
    given: Given
    is_forked: bool

    @property
    def report_path(self) -> str:
        return os.path.join(self.group.folder, f"{self.rank}.nbh")

    @property
    def _turn_path(self) -> Path:
        return Path(self.group.folder, f"{self.rank}.turn")

    def begin(self, turn: Turn | None) -> None:
        """Called by the supervisor. None ends the rank."""
        (draft := self._turn_path.with_suffix(".draft")).write_bytes(pickle.dumps(turn))
        draft.replace(self._turn_path)

    def __call__(self, targets: tuple[Any, Any], slot: Slot) -> Iterator[tuple[Share, Share | None] | Read]:
        inherited = set(map(id, resources_of(*targets).generators))
        self.group.join(self.rank)
        slot[PHASE], (make, against) = Phase.START, targets
        is_made = callable(against) and not is_loader(against) and not isinstance(against, BaseReport)
        against = _loader_from(against) if is_made else against
        other = self._share_of(against, slot, inherited) if is_made else None
        loader = _loader_from(make)
        yield (share := self._share_of(loader, slot, inherited)), other
        while not self._turn_path.exists():
            self._tick(slot)
            time.sleep(POLL_SECONDS)
        if turn := pickle.loads(self._turn_path.read_bytes()):
            yield self._read(loader, share, None if self.rank else against, turn, slot)

    @property
    def _options(self) -> Options:
        """A spawned child of ours would not be in the process group."""
        return self.options if self.is_forked else replace(self.options, workers=0)

    def _share_of(self, loader: Any, slot: Slot, inherited: set[int]) -> Share:
        spec, fetcher = spec_of(loader), None
        if self.rank < PROBED_RANKS:
            fetcher = Fetcher(
                Placement.choose(spec, self._options.workers, None, launcher_for(spec)), self.options.timeout
            )
        return share_of(loader, spec, self.options.limit or default_limit(spec), slot, fetcher, inherited)

    def _read(self, loader: Any, share: Share, against: Any, turn: Turn, slot: Slot) -> Read:
        slot[PHASE], start = Phase.BOOT, time.monotonic()  # the scan has timeouts of its own
        given = replace(self.given, group=None) if self.rank else self.given
        other = other_split(against, self._options, given, progress=False, follow=lambda: self._tick(slot))
        diagnosis = Diagnosis(loader, self._options, given, other=other)
        diagnosis.name, diagnosis.scanner.ranks = "loader", turn.ranks
        results: Results = diagnosis.run(progress=False, follow=lambda: self._tick(slot), plan=turn.plan)
        scan, spec = results.scan, diagnosis.scanner.spec
        saved.save(self.report_path, saved.Saved(scan, results.origins, results.summary, results.versions))
        if turn.ranks:
            return Read({})
        found: dict[str, Any] = {"items": share.items | contents_of(results.evidence)}
        if share.setup.stream:
            counts = [scan.plan.epoch_batches] if scan.is_whole and not scan.batches.faults else []
            may_change = hasattr(spec.dataset, "set_epoch") or scan.randomness.random
            if counts and may_change and not diagnosis.scanner.placement.may_write and not share.is_dispatched:
                # Without its wrappers, which may wait for ranks that are not in this loop.
                counts += later_counts(
                    torch_loader(loader), spec, lambda: time.monotonic() < start + LATER_EPOCHS_SECONDS
                )
            found |= {"counts": counts, "plan": replace(share.plan, cut=scan.plan.cut)}
        return Read(found)

    @staticmethod
    def _tick(slot: Slot) -> None:
        if slot[STOP]:
            raise KeyboardInterrupt
        slot[TICK] += 1


def _loader_from(make: Any) -> Any:
    if not is_loader(loader := make()):
        raise TypeError(f"the function has to return a DataLoader, and returned {type(loader).__name__}")
    return unwatched(loader)
