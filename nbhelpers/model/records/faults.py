"""What went wrong with a sample or a batch."""

import re
from enum import IntEnum
from typing import Literal, NamedTuple

from nbhelpers.model.records.forms import Field

PINNING = "while pinning the batch"
_RESOURCES = {
    "shared memory": re.compile(r"(out of|insufficient|unable to allocate) shared memory|unable to \w+ .*</torch_"),
    "pinning": re.compile(f"{PINNING}|Pin memory thread exited"),
}


class Fault(NamedTuple):
    """An exception, a crash or a hang, as text."""

    kind: Literal["raise", "crash", "hang"]
    type: str
    message: str
    where: str = ""
    """The innermost line of the user's own code."""
    file: str = ""
    """The file that an exception is about, or the last one opened before a crash or a hang."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.kind == "raise" and self.message else self.message or self.type

    @property
    def line(self) -> tuple[tuple[str, str], ...]:
        """For `Finding.details`: where it was raised, if that is known."""
        return (("in", self.where),) if self.where else ()

    @property
    def details(self) -> tuple[tuple[str, str], ...]:
        """For `Finding.details`, where the message does not quote the error."""
        return (("error", str(self)), *self.line)

    @classmethod
    def of_loss(cls, value: str) -> "Fault":
        return cls("raise", "Loss", value)

    @property
    def is_loss(self) -> bool:
        """Whether it stands for a loss that is not finite. The message is then "NaN" or "infinite"."""
        return self.type == "Loss"

    @property
    def resource(self) -> str:
        """What of the machine has failed between a worker and the loop, by torch's words. Mostly empty."""
        return next((name for name, signs in _RESOURCES.items() if signs.search(f"{self.message} {self.where}")), "")

    @property
    def ends_epoch_quietly(self) -> bool:
        return self.type == "StopIteration"


class Caught(NamedTuple):
    """An error that the dataset caught while it read a sample."""

    fault: Fault
    missing: bool
    """Whether the fault's file does not exist."""
    damaged: bool
    """Whether it is an error that decoders raise."""
    replaced: bool
    """Whether `__getitem__` went on with another index."""


class BatchFault(NamedTuple):
    """Why a batch cannot be made, and where within it that shows first."""

    stage: Literal["start", "read", "fetch", "collate", "send", "step"]
    """`start` is `worker_init_fn` or a stream's `__iter__`; `fetch` is a `__getitems__` that fails only as a whole."""
    fault: Fault
    position: int | None = None
    field: Field = None


class State(IntEnum):
    """Of a sample or a batch."""

    UNREAD = 0
    FINE = 1
    FAILED = 2
