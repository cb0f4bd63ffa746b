"""A job, how it says what it is doing, and the ways in which it can end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

import torch

from nbhelpers.model.records import Fault
from nbhelpers.process.randomness import RandomState

Slot = Any
"""Integers that a job shares with its supervisor, so that a crash or a hang can be placed.

Before each step the job sets its PHASE, its TASK and the ITEM that it reads; a step that changes none of them adds to
TICK. Between steps it looks at STOP, which the supervisor sets. The write guard sets WRITE.
"""
PHASE, TASK, ITEM, TICK, STOP, WRITE = range(6)
SLOT_SIZE = 6
FINISH, INTERRUPT = 1, 2
"""The values of STOP: end after this step, or at once."""

Job = Callable[[Any, Slot], Iterator[Any]]
"""Takes the environment's argument, and yields plain data."""


class Phase(IntEnum):
    BOOT = 0
    START = 1
    READ = 2
    FETCH = 3
    MEASURE = 4
    COLLATE = 5


class Access(Enum):
    """What a child may do to the world outside it. Either all of its writes get through, or none."""

    READ_ONLY = auto()
    """It is stopped before its first write, and what it changes in shared memory stays its own."""
    WORKERS = auto()
    """For code that was seen not to write, run in DataLoader workers, which the write guard would not let start."""
    WRITE = auto()


class Write(IntEnum):
    """What the write guard has stopped."""

    FILE = 1
    PROGRAM = 2
    NATIVE = 3
    """A write by native code, or to a file that was open before the job began."""
    OPEN_PIPE = 4
    """Any use of a pipe or a socket that was open before. A read takes the data away from every other reader."""
    SHARED_MEMORY = 5
    """Not stopped but foreseen, from the lock that guards it."""
    SERVER = 6
    """A stream's connection to a server, which may hand out each item only once."""
    LARGE_FILE = 7
    """A stream's change to a file that is too large to keep a copy of."""


class WriteAttempt(Exception):
    """Raised in the supervisor when a guard has stopped a job. What the job was about to do has not happened."""

    def __init__(self, write: Write, where: str = "", item: int | None = None) -> None:
        super().__init__(write, where, item)
        self.write, self.where, self.item = write, where, item

    @classmethod
    def at(cls, write: int, where: str, slot: Slot) -> "WriteAttempt":
        return cls(Write(write), where, slot[ITEM] if slot[PHASE] in (Phase.READ, Phase.FETCH) else None)


@dataclass(frozen=True)
class Environment:
    """What each job is given, and the settings of the user's process under which it runs."""

    argument: Any
    random_state: RandomState
    default_dtype: torch.dtype


class Aborted(NamedTuple):
    """The last message of a job that did not finish."""

    fault: Fault
    phase: int
    task: int
    item: int

    @classmethod
    def at(cls, fault: Fault, slot: Slot) -> "Aborted":
        return cls(fault, slot[PHASE], slot[TASK], slot[ITEM])


class Stall(NamedTuple):
    """The read that a job is in, and for how long."""

    seconds: float
    item: int

    @classmethod
    def at(cls, seconds: float, slot: Slot) -> "Stall | None":
        return cls(seconds, slot[ITEM]) if slot and slot[PHASE] == Phase.READ else None


class Done(NamedTuple):
    """The last message of a job that finished."""

    reusable: bool
    """Whether the child can be kept waiting for another job without being in the user's way."""
