"""What the checks ask of a scan. They pass it in, so that the scan knows none of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.measure.base import Measure, Measures
from nbhelpers.model.records import Field, Value
from nbhelpers.scan.table import Scan, Topic

Reading = Mapping[Field, Value] | None
"""The fields of a sample that was read again. None where the read failed."""


class Suspicion(NamedTuple):
    """Rows that had a fault. Reading them again tells a bad sample from a fault that strikes at random."""

    topic: Topic
    rows: np.ndarray
    shows_in: Callable[[Reading], bool]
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


class TrainingStep(NamedTuple):
    function: Callable[[Any], Any]
    serve: Callable[[Any], Any]
    """From a collated batch to what the loop gets, where a wrapper changes or moves it."""


@dataclass(frozen=True)
class Needs:
    measures: Measures = ()
    rereads: Callable[[Scan], Rereads] = lambda _scan: Rereads()
    """Called in this process, once every sample has been read."""
    step: TrainingStep | None = None
    as_served: bool = False
    """Whether the anatomies have to be those that the loop gets, where a wrapper may change each batch."""
