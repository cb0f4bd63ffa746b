"""What a diagnosis concludes: findings, and the place where an epoch stops."""

from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any, Literal

from nbhelpers.model.actions import Action
from nbhelpers.model.highlights import Highlight

Kind = Literal[
    "shape", "structure", "type", "dtype", "layout", "load", "crash", "hang", "length", "collate", "worker", "values",
    "aliasing", "duplicates", "container", "transposed", "last_batch", "geometry", "expectation", "labels",
    "step", "leak", "drift", "ranks", "custom", "internal",
]  # fmt: skip
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_EXPLORE = "import nbhelpers as nbh\nexplorer = nbh.explore("
EXPLORE_CODE = _EXPLORE + "loader)\nexplorer"
"""The code of a finding that has no other."""


@dataclass(frozen=True)
class Finding:
    """One fault with one cause.

    An `error` stops the loop, in this order or another. A `warning` runs but gives wrong data. A `note` may surprise.
    """

    kind: Kind
    severity: Severity
    message: str
    """The cause and its evidence, in whole sentences."""
    remedy: str
    """The next step, and what it costs."""
    field: str | None = None
    """The keys down to the leaf, joined by `/`; None for the sample as a whole."""
    indices: list[Any] = default(default_factory=list)
    """The samples to blame. Empty where the field is ragged, every sample has the fault, or it strikes at random."""
    headline: str = ""
    """The fault in a few words, such as "index 402 has no slices"."""
    predicate: str = ""
    """What holds for each of `indices`, such as "has no slices"."""
    code: str = ""
    """Lines to paste that apply the remedy. A check writes them for `loader`, which then gets the caller's name."""
    check: str = ""
    """The name of the check that found it."""
    axes: tuple[int, ...] = ()
    """The axes of `field` that are at fault."""
    details: tuple[tuple[str, str], ...] = ()
    """Labelled lines of evidence, such as ("origin", "Subset[402] -> list[212]")."""
    repair: Action | None = None
    """What `Report.fix` may do about it. None where only the user can repair it."""
    highlight: Highlight | None = None
    """What the pictures of its samples point out."""
    also: tuple[tuple[str, str | None], ...] = ()
    """(check, field) of further faults in the very same samples, which this finding holds too."""
    known: bool = False
    """Whether the baseline holds it."""

    @property
    def fails(self) -> bool:
        """Whether it keeps a report from being `ok`."""
        return self.severity != "note" and not self.known

    @property
    def faults(self) -> tuple[tuple[str, str | None], ...]:
        return (self.check, self.field), *self.also

    @property
    def label(self) -> str:
        """Such as "known warning"."""
        return "known " * self.known + self.severity

    @property
    def has_own_code(self) -> bool:
        """Whether `code` does more than open the explorer."""
        return bool(self.code) and not self.code.startswith(_EXPLORE)

    def covers(self, other: "Finding") -> bool:
        """Whether it blames every sample that the other one blames."""
        return set(other.indices) <= set(self.indices)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.known, SEVERITIES.index(finding.severity)))


@dataclass(frozen=True)
class Outcome:
    """What came of one check."""

    check: str
    looks_for: str
    result: Literal["passed", "found", "not run"]
    reason: str = ""
    """Why it did not run, or which other check's finding holds what it found."""


@dataclass(frozen=True)
class Failure:
    """Where a plain loop stops. Batch and position count from 0."""

    batch: int
    position: int | None
    """Within the batch; None where no single sample trips it."""
    index: Any
    """Into `loader.dataset`; None where no single sample trips it."""
    field: str | None
    error: str
    """What the loop will show, such as "RuntimeError: stack expects each tensor to be equal size"."""
    meaning: str = ""
    """That error in plain words."""
    origin: str = ""
    cause: str = ""
    """In a few words, such as "index 402 has no slices"."""
    rank: int | None = None
    """With `ranks=`, the rank whose loop it is."""
