"""What the sweep and each later stage found out, beside the measurements."""

import re
from dataclasses import dataclass, field

from nbhelpers.model.records import Fault, Field, Pairing, Step
from nbhelpers.model.refusals import ModelError

Topic = tuple[str, Field, int | None]
"""What is suspected: an aspect such as "dtype" or "raise", a field, and an axis."""


@dataclass
class SweepOutcome:
    """How the reading went."""

    exact: bool = True
    """Whether the samples were read in the loader's own order and number of processes."""
    other_draws: bool = False
    """Whether random transforms drew other numbers than they will in the next epoch."""
    files_left_open: int = 0
    """By all the processes together."""
    breakdown: Fault | None = None
    """What ended a reading process for good, so that some batches were not read."""


@dataclass
class Confirmation:
    """What reading suspects again showed."""

    chance: dict[Topic, set[int]] = field(default_factory=dict)
    """Rows whose fault went away when they were read again, or came as often in other rows."""
    pairings: dict[int, Pairing] = field(default_factory=dict)
    steps: dict[int, list[Step]] = field(default_factory=dict)
    """A row after each transform."""
    odd_files: dict[int, str] = field(default_factory=dict)
    """Of a row's several files, the one that is damaged, or unlike those of other rows."""
    typical: int | None = None
    slow: dict[int, float] = field(default_factory=dict)
    """Rows that are much slower than the rest every time, with their best time in seconds."""
    shares: dict[str, float] = field(default_factory=dict)
    """By the name of each transform, its share of the time to read a sample."""


@dataclass
class StepResults:
    """What running the user's step showed. Its failing batches are among `scan.batches.faults`."""

    tried: int = 0
    passed: int = 0
    unsteady: int = 0
    """Batches that failed only once earlier steps had changed the model."""
    errors: dict[tuple[str, ...], ModelError] = field(default_factory=dict)
    """The first of each cause."""
    rejected: dict[int, Fault] = field(default_factory=dict)
    by_chance: set[int] = field(default_factory=set)
    """Rejected rows that passed with other random draws."""
    too_small: set[int] = field(default_factory=set)
    """Batches that pass once they are filled up."""
    returns_loss: bool = False
    """Whether the step returned a loss. If not, a batch that passes says nothing about NaN."""

    @staticmethod
    def cause_of(fault: Fault) -> tuple[str, ...]:
        return ("loss",) if fault.is_loss else (fault.type, fault.where, re.sub(r"[-\d.,\s]+", "", fault.message))
