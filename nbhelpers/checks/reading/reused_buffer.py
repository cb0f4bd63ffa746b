"""Reading one sample overwrites the one before, so a batch holds copies of its last sample."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    if not (fields := evidence.scan.side_effects.overwritten):
        return
    meet = evidence.samples_meet
    effect = "Every row of a batch then holds its last sample." if meet else "Larger batches would repeat it."
    also = f" The same goes for {words.quoted(fields[1:])}." if len(fields) > 1 else ""
    yield Finding(
        "aliasing",
        "warning" if meet else "note",
        f"Reading the next sample overwrites {words.named(fields[0])} of the last one: they share a buffer. "
        f"{effect}{also}",
        "Return a new array or dict each time, with .copy() or .clone().",
        field=fields[0],
        headline="every sample is a view of one buffer",
        repair=actions.CopySamples(),
    )


CHECK = Check("reused_buffer", "samples that share one buffer", Stage.REPEATS, find, kinds=("aliasing",))
