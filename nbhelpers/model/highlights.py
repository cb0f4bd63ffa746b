"""What the pictures of a finding's samples should point out. The views draw these, and never look at a check's name."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class MarkValues:
    """The pixels of the finding's field that hold one of these values."""

    values: tuple[float, ...]


@dataclass(frozen=True)
class MarkFractions:
    """The pixels of the finding's field that are not whole numbers."""


@dataclass(frozen=True)
class MarkBoxes:
    """The boxes with this fault. They are found again in the sample on show, since a random transform moves them."""

    fault: Literal["no_area", "outside"]


@dataclass(frozen=True)
class Counterpart:
    """A sample of this loader, and the one that it repeats."""

    index: Any
    other_index: Any
    other_origin: str = ""
    """Shown in place of the other sample's picture where its loader is not at hand."""
    score: float | None = None
    """For a near copy, how alike the two are, from 0 to 1."""


@dataclass(frozen=True)
class Counterparts:
    """Samples to show side by side, as for a copy or a leak."""

    pairs: tuple[Counterpart, ...]
    other_split: bool = False
    """Whether `other_index` is an index of the loader that this one was compared with."""


@dataclass(frozen=True)
class ShowDraws:
    """Several draws of one sample, for a fault of the pipeline. The sample is an example, and no culprit."""

    row: int
    draw: int = 0
    """The one to follow step by step."""


@dataclass(frozen=True)
class Doubt:
    """A sample whose label, or whose place in the dataset, the vectors of `embed=` put in doubt."""

    index: Any
    score: float
    """From 0 to 1. Higher is more certain."""
    neighbours: tuple[Any, ...]
    """Their indices, nearest first."""
    label: Any = None
    likelier: Any = None


@dataclass(frozen=True)
class Doubts:
    """Samples to show beside their nearest neighbours, most certain first."""

    samples: tuple[Doubt, ...]


Highlight = MarkValues | MarkFractions | MarkBoxes | Counterparts | Doubts | ShowDraws
