"""What the scan learns by trying a sample in other ways: beside another, step by step, and in real workers."""

from dataclasses import dataclass
from typing import NamedTuple

from nbhelpers.model.records.faults import Fault
from nbhelpers.model.records.forms import Field, Value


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
