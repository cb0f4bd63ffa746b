"""What the checks ask of a scan. They pass it in, so that the scan knows none of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.measure.base import DrawMeasure, Measure, Measures
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import Roles
from nbhelpers.scan.outcomes import Topic
from nbhelpers.scan.table import Scan

Values = Mapping[Field, Value] | None
"""The fields of a sample that was read again. None where the read failed."""


class Suspicion(NamedTuple):
    """Rows that had a fault. Reading them again tells a bad sample from a fault that strikes at random."""

    topic: Topic
    rows: np.ndarray
    shows_in: Callable[[Values], bool]
    measures: Sequence[Measure] = ()
    """Those whose results `shows_in` needs, beside each field's form, range and level."""


class Pair(NamedTuple):
    """A row on which to run the user's collate function, beside a typical sample."""

    row: int
    beside: int | None = None
    """Another row to use in place of the typical one."""


class Rereads(NamedTuple):
    suspicions: Sequence[Suspicion] = ()
    pairs: Sequence[Pair] = ()
    typical: int | None = None
    """The row to compare the others with."""


class Draws(NamedTuple):
    """Rows to read again for a measure. Its records go into `Scan.drawn`."""

    measure: DrawMeasure[Any]
    rows: Sequence[int]
    of_other_split: bool = False


class WholeFiles(NamedTuple):
    """Entries of the table of files whose every byte is to be hashed, into `Scan.whole_files`."""

    entries: Sequence[int]
    of_other_split: bool = False


@dataclass(frozen=True)
class Needs:
    """Its functions are called in this process."""

    measures: Measures = ()
    roles: Callable[[Scan], Roles] = lambda _scan: {}
    """Of the pilot's samples."""
    rereads: Callable[[Scan], Rereads] = lambda _scan: Rereads()
    """Once every sample has been read."""
    draws: Callable[[Scan], Sequence[Draws | WholeFiles]] = lambda _scan: ()
    """Once the suspects have been read again."""
    step: Callable[[Any], Any] | None = None
    embed: Callable[[Any], Any] | None = None
    as_served: bool = False
    """Whether the anatomies have to be those that the loop gets, where a wrapper may change each batch."""
