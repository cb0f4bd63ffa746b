"""What a check states about itself. Each check's file exports one `Check`, which its package collects."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Literal

from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.measure.base import Measures
from nbhelpers.model.findings import Finding, Kind
from nbhelpers.scan.needs import Draws, Pair, Suspicion, WholeFiles

Merge = Callable[[Finding, Finding], Finding | None]
"""Takes a check's own finding and another. Gives the finding that replaces both, or None if they are unrelated."""
ANY_CHECK = "*"
"""In `Check.explains`: every check of a later stage."""


class Stage(IntEnum):
    """Where a fault arises. An early one often causes later ones, so it is reported first."""

    SAMPLER = auto()
    READING = auto()
    COLLATE_FUNCTION = auto()
    STRUCTURE = auto()
    MODEL = auto()
    SHAPES = auto()
    WORKERS = auto()
    REPEATS = auto()
    VALUES = auto()
    LABELS = auto()
    UNITS = auto()
    SCALE = auto()
    GEOMETRY = auto()
    COPIES = auto()
    DRIFT = auto()
    EXPECTATION = auto()
    SURPRISES = auto()


@dataclass(frozen=True)
class Check:
    name: str
    looks_for: str
    """The fault in a few words, for the table of checks."""
    stage: Stage
    find: Callable[[Evidence], Iterable[Finding]]
    """A pure function. Where the check does not apply, it says why with `evidence.require`."""
    measures: Measures = ()
    """What the sweep has to record for it, of samples and of batches, beside each field's type, dtype and shape."""
    measures_given: Callable[[Given], Measures] = lambda _given: ()
    """Further measures, which depend on what the user passed. One replaces that of its name in `measures`."""
    rereads: Callable[[Evidence], Iterable[Suspicion | Pair]] = lambda _evidence: ()
    """The samples to read again before `find` runs. `Evidence.blamed` then leaves out those that were fine."""
    draws: Callable[[Evidence], Iterable[Draws | WholeFiles]] = lambda _evidence: ()
    """The samples to draw several times for a measure, before `find` runs. `Scan.draw_records` has the results."""
    explains: Mapping[str, Merge] = field(default_factory=dict)
    """By the name of a check of this stage or a later one, or `ANY_CHECK`."""
    only_for: Literal["", "streams", "indexed datasets"] = ""
    kinds: tuple[Kind, ...] = ()
    """Those of its findings, by which `select=` and `ignore=` know it too."""
    finds_errors: bool = False
    """If so, it runs even where it is left out, and its errors are reported."""
    needs_samples: bool = True
    """If so, it cannot pass unless a sample could be read."""
