"""Everything that a report says, once, for each of its formats to lay out."""

from dataclasses import dataclass, field

from nbhelpers.model.findings import SEVERITIES, Failure, Finding, Outcome
from nbhelpers.model.records import Anatomy

DOMINANT = 0.6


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
    """Of each check."""
    loader_name: str = field(default="loader", compare=False)
    """What the code to paste calls the loader."""

    @property
    def ok(self) -> bool:
        return not any(finding.fails for finding in self.findings)

    @property
    def severity_rank(self) -> int:
        """Higher for a worse report, and 0 for one that is `ok`."""
        return max(
            (len(SEVERITIES) - SEVERITIES.index(each.severity) for each in self.findings if each.fails), default=0
        )

    @property
    def tone(self) -> str:
        """One of "error", "warning", "partial" and "ok"."""
        if not self.ok:
            return self.findings[0].severity
        return "error" if self.failure else "partial" if self.partial else "ok"


@dataclass(frozen=True)
class Timing:
    """Where an epoch's time goes, in seconds of one process."""

    reading: float
    collating: float
    """Estimated from the batches that were collated."""
    slowest: tuple[tuple[object, float], ...]
    """(index, seconds), slowest first."""
    transforms: tuple[tuple[str, float], ...] = ()
    """(name, seconds), which are part of `reading`. They are estimated from a few samples."""

    @property
    def steps(self) -> tuple[tuple[str, float], ...]:
        """(name, seconds) of all that a sample goes through, in order."""
        loading = max(self.reading - sum(seconds for _, seconds in self.transforms), 0.0)
        return ("reading", loading), *self.transforms, ("collating", self.collating)

    @property
    def dominant(self) -> tuple[str, float] | None:
        """The step that takes most of the time, if one does."""
        name, seconds = max(self.steps, key=lambda step: step[1])
        return (name, seconds) if seconds > DOMINANT * (self.reading + self.collating) else None

    @property
    def headline(self) -> str:
        return (
            f"{'Reading' if self.reading >= self.collating else 'Collating'} takes most of the time: "
            f"{duration(self.reading)} to read the samples, and about {duration(self.collating)} to collate them."
        )

    def __repr__(self) -> str:
        slowest = ", ".join(f"index {index!r} ({duration(seconds)})" for index, seconds in self.slowest)
        width, total = max(len(name) for name, _ in self.steps), self.reading + self.collating or 1
        steps = [f"  {name:{width}}  {duration(seconds):>9}  {seconds / total:4.0%}" for name, seconds in self.steps]
        return "\n".join(
            [self.headline, *steps * bool(self.transforms), *[f"Slowest to load: {slowest}."] * bool(slowest)]
        )


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.0995 else f"{seconds * 1000:.2g} ms"
