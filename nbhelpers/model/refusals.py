"""What an operation of the model or the loss refused. Whether the data is the cause is decided later."""

from dataclasses import dataclass
from typing import Literal

from nbhelpers.model.records import Fault, Field


@dataclass(frozen=True)
class OutOfRange:
    """An index outside `range(count)`."""

    operation: Literal["loss", "embedding", "index"]
    count: int
    ignored: tuple[int, ...] = ()
    size: int | None = None
    """The number of values in the refused tensor."""
    held: tuple[float, ...] | None = None
    """Its distinct values. None after a device-side assert, when nothing can be read from the GPU."""


@dataclass(frozen=True)
class TooLong:
    length: int | None
    """None after a device-side assert."""
    most: int


@dataclass(frozen=True)
class WrongChannels:
    shape: tuple[int, ...]
    """Of the refused batch."""
    channels: int
    spatial_axes: int


@dataclass(frozen=True)
class WrongDtype:
    found: str
    wanted: str
    size: int


@dataclass(frozen=True)
class BadBoxes:
    fault: Literal["no_area", "shape"]


@dataclass(frozen=True)
class BatchOfOne:
    pass


@dataclass(frozen=True)
class NotFinite:
    size: int
    is_target: bool = False
    """Whether the loss took it as its target."""


@dataclass(frozen=True)
class NotProbability:
    """A target of binary cross-entropy that is not between 0 and 1."""

    size: int
    value: float


@dataclass(frozen=True)
class WrongTargetShape:
    """Both shapes are those of a whole batch."""

    target: tuple[int, ...]
    output: tuple[int, ...]
    takes_classes: bool
    """Whether the loss takes class numbers, and so a target without the output's second axis."""


Refusal = (
    OutOfRange
    | TooLong
    | WrongChannels
    | WrongDtype
    | BadBoxes
    | BatchOfOne
    | NotFinite
    | NotProbability
    | WrongTargetShape
)


@dataclass(frozen=True)
class ModelError:
    fault: Fault
    refusals: tuple[Refusal, ...]
    """The ways to read the error, likeliest first."""
    only_in: tuple[Field, ...] | None = None
    """The fields that may be the cause, once that is known."""
