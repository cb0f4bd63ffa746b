"""What became of each batch."""

import copy

import numpy as np

from nbhelpers.model.records import Anatomy, BatchFault, State
from nbhelpers.scan.chunk import Chunk, Records
from nbhelpers.scan.columns import renumbered, resized


class BatchTable:
    """Batches are numbered as in the plan."""

    def __init__(self, size: int) -> None:
        self.state = np.zeros(size, np.uint8)
        self.faults: dict[int, BatchFault] = {}
        self.anatomies: dict[Anatomy, int] = {(): 0}
        self.anatomy_ids = np.zeros(size, np.int32)
        self.records: Records = {}
        self.collate_seconds, self.collated_samples = 0.0, 0

    def __len__(self) -> int:
        return len(self.state)

    @property
    def made(self) -> np.ndarray:
        """For each batch, whether it was collated."""
        made = self.state == State.FINE
        made[[number for number, failed in self.faults.items() if failed.stage == "step"]] = True
        return made

    def anatomy(self, batch: int) -> Anatomy:
        return list(self.anatomies)[self.anatomy_ids[batch]]

    def absorb(self, chunk: Chunk) -> None:
        for batch, outcome in chunk.batches.items():
            if isinstance(outcome, BatchFault):
                self.state[batch], self.faults[batch] = State.FAILED, outcome
            elif outcome is not None:
                self.state[batch] = State.FINE
                self.anatomy_ids[batch] = self.anatomies.setdefault(outcome, len(self.anatomies))
        for name, records in chunk.by_batch.items():
            self.records.setdefault(name, {}).update(records)
        self.collate_seconds += chunk.collate_seconds
        self.collated_samples += chunk.collated_samples

    def resize(self, size: int) -> None:
        self.state, self.anatomy_ids = resized(self.state, size), resized(self.anatomy_ids, size)

    def forget(self, batches: np.ndarray) -> None:
        self.state[batches] = State.UNREAD
        self.faults = {batch: fault for batch, fault in self.faults.items() if self.state[batch]}

    def selected(self, batches: np.ndarray) -> "BatchTable":
        """A copy with these batches, which are sorted, numbered anew."""
        other = copy.copy(self)
        other.state, other.anatomy_ids = self.state[batches], self.anatomy_ids[batches]
        other.anatomies, other.faults = dict(self.anatomies), renumbered(self.faults, batches)
        other.records = {name: renumbered(records, batches) for name, records in self.records.items()}
        return other
