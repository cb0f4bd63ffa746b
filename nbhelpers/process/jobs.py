"""A job, how it says what it is doing, and the ways in which it can end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

import torch

from nbhelpers.model.records import Fault
from nbhelpers.process.randomness import RandomState

Slot = Any
"""Integers that a job shares with its supervisor. The job sets the first three before each step, so that a crash or a
hang can be placed, and looks at STOP between steps. The write guard sets WRITE."""
PHASE, TASK, POSITION, STOP, WRITE = range(5)
SLOT_SIZE = 5

Job = Callable[[Any, Slot], Iterator[Any]]
"""Takes the environment's argument, and yields plain data."""


class Phase(IntEnum):
    BOOT = 0
    START = 1
    READ = 2
    FETCH = 3
    MEASURE = 4
    COLLATE = 5
    CLOSE = 6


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
    CONNECTION = 3
    OPEN_HANDLE = 4
    """A write to a file or a socket that was open before the job began."""
    OPEN_PIPE = 5
    """A read from such a pipe or socket, which takes the data away from every other reader."""
    SHARED_MEMORY = 6
    """Not stopped but foreseen, from the lock that guards it."""


class WriteAttempt(Exception):
    """Raised in the supervisor when a read-only job was about to write. Nothing has been written."""

    def __init__(self, write: Write, where: str) -> None:
        super().__init__(write, where)
        self.write, self.where = write, where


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
    position: int

    @classmethod
    def at(cls, fault: Fault, slot: Slot) -> "Aborted":
        return cls(fault, slot[PHASE], slot[TASK], slot[POSITION])


class Done(NamedTuple):
    """The last message of a job that finished."""

    reusable: bool
    """Whether the child can be kept waiting for another job without being in the user's way."""
