"""What the pilot learns by reading a few samples several times."""

from dataclasses import dataclass

from nbhelpers.model.records.faults import Fault
from nbhelpers.model.records.forms import Field


@dataclass(frozen=True)
class ReadCost:
    """Of one sample."""

    seconds: float = 0.0
    """To read it and touch all its values. For a volume in memory, the second part is the whole cost."""
    collate_seconds: float = 0.0
    """In the user's own collate function. It is timed only for a large dataset."""
    waits: bool = False
    """Whether most of that time is spent waiting, as for slow storage."""
    sample_bytes: int = 0


@dataclass(frozen=True)
class Randomness:
    random: bool = False
    """Whether reading takes numbers from a random generator that we know."""
    draws: tuple[int, ...] | None = None
    """How many raw numbers each generator gives for a sample, if that is the same for every sample."""
    varying: tuple[Field, ...] = ()
    """Fields that differed between two reads of one sample."""
    cloned: tuple[Field, ...] = ()
    """Random fields that came out the same in two different workers."""
    repeated: tuple[Field, ...] = ()
    """Random fields that came out the same in one worker in two different epochs."""

    @property
    def is_random(self) -> bool:
        return self.random or bool(self.varying)


@dataclass(frozen=True)
class SideEffects:
    """What a read changes, apart from the random state."""

    overwritten: tuple[Field, ...] = ()
    """Fields of a sample that changed when another sample was read."""
    drifting: tuple[Field, ...] = ()
    """Fields that change with every read because the read changes the stored data."""
    second_read: Fault | None = None
    """Raised by the second read of a sample that the first read changed."""
    moved_files: tuple[str, ...] = ()
    """Files that were open before the epoch and whose position reading moves, with no lock around it."""
    leaked_files: tuple[str, ...] = ()
    """The files that the second read of one sample opened once more, and left open."""
    file_limit: int = 0

    @property
    def changes_data(self) -> bool:
        return bool(self.drifting or self.second_read)
