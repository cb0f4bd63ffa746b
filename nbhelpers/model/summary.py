"""Everything that a report says, once, for each of its formats to lay out."""

from dataclasses import dataclass

from nbhelpers.model.findings import Failure, Finding, Outcome
from nbhelpers.model.records import Anatomy


@dataclass(frozen=True)
class Summary:
    verdict: str
    failure: Failure | None
    findings: list[Finding]
    anatomy: Anatomy
    """Of the first batch that can be made; empty if there is none."""
    loop: str
    """The line that unpacks such a batch."""
    coverage: tuple[str, ...]
    """Sentences on what was read and what was not, and on how long the order holds."""
    partial: bool
    outcomes: tuple[Outcome, ...] = ()
    """Of each check. A report in format 1 has none."""

    @property
    def tone(self) -> str:
        """One of "error", "warning", "partial" and "ok"."""
        worst = self.findings[0].severity if self.findings else "note"
        return worst if worst != "note" else "partial" if self.partial else "ok"


@dataclass(frozen=True)
class Timing:
    """Where an epoch's time goes, in seconds of one process."""

    reading: float
    collating: float
    """Estimated from the batches that were collated."""
    slowest: tuple[tuple[object, float], ...]
    """(index, seconds), slowest first."""

    @property
    def headline(self) -> str:
        return (
            f"{'Reading' if self.reading >= self.collating else 'Collating'} takes most of the time: "
            f"{duration(self.reading)} to read the samples, and about {duration(self.collating)} to collate them."
        )

    def __repr__(self) -> str:
        slowest = ", ".join(f"index {index!r} ({duration(seconds)})" for index, seconds in self.slowest)
        return self.headline + (f"\nSlowest to load: {slowest}." if slowest else "")


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.1 else f"{seconds * 1000:.2g} ms"
