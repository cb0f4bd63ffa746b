"""What the scan learns beyond one read of each sample."""

from dataclasses import dataclass
from typing import NamedTuple

from nbhelpers.model.records.faults import Fault
from nbhelpers.model.records.forms import Field, Value


@dataclass(frozen=True)
class Probe:
    """What reading a few samples several times showed."""

    seconds: float = 0.0
    """To read one sample and touch all its values. For a volume in memory, the second part is the whole cost."""
    collate_seconds: float = 0.0
    """For one sample, in the user's own collate function. It is timed only for a large dataset."""
    waits: bool = False
    """Whether most of that time is spent waiting, as for slow storage."""
    sample_bytes: int = 0
    random: bool = False
    draws: tuple[int, ...] | None = None
    """The raw numbers that each random generator draws for a sample, if that is the same for every sample."""
    varying: tuple[Field, ...] = ()
    overwritten: tuple[Field, ...] = ()
    """Fields of a sample that changed when another sample was read."""
    drifting: tuple[Field, ...] = ()
    """Fields that change with every read because the read changes the stored data."""
    second_read: Fault | None = None
    """Raised by the second read of a sample that the first read changed."""
    cloned: tuple[Field, ...] = ()
    """Random fields that came out the same in two different workers."""
    repeated: tuple[Field, ...] = ()
    """Random fields that came out the same in one worker in two different epochs."""
    moved_files: tuple[str, ...] = ()
    """Files that were open before the epoch and whose position reading moves, with no lock around it."""
    leaked_files: tuple[str, ...] = ()
    """The files that the second read of one sample opened once more, and left open."""
    file_limit: int = 0

    @property
    def changes_data(self) -> bool:
        return bool(self.drifting or self.second_read)

    @property
    def is_random(self) -> bool:
        return self.random or bool(self.varying)


class Pairing(NamedTuple):
    """The result of the user's collate function on one sample together with a typical one."""

    fault: Fault | None
    changes_dtypes: bool = False
    dropped: bool = False
    """Whether the batch is exactly what it would be without the sample."""


@dataclass(frozen=True)
class Trial:
    """A short run of the loader's real workers."""

    batches: int
    """How many arrived."""
    fault: Fault | None = None
    batch: int = 0
    """The batch of the epoch at which the fault struck."""
    unpicklable: str = ""
    """The part of the dataset or the loader that cannot be sent to a worker."""
    in_notebook: str = ""
    """The class or function that stands in the way, if it is defined where a spawned worker cannot import it."""
    unsendable: tuple[Field, ...] = ()
    """Fields of a batch that a worker cannot send back."""
    garbled: tuple[Field, ...] = ()
    """Fields that came out differently than when read by one process."""


class Step(NamedTuple):
    """A sample after one transform."""

    name: str
    values: dict[Field, Value]
    fault: Fault | None = None
