"""A flip mirrors keypoints or organs, but the left one keeps its number although it now looks like the right one."""

from collections import Counter
from collections.abc import Iterator

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import records_by_target
from nbhelpers.checks.pipeline.shared import example, named, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_SAMPLES = 3


def find(evidence: Evidence) -> Iterator[Finding]:
    for target, records in records_by_target(evidence):
        flipped = {row: {*sum(record.unswapped, ())} for row, record in records.items() if record.unswapped}
        counts = Counter(pair for pairs in flipped.values() for pair in pairs)
        pairs = sorted(pair for pair, count in counts.items() if count >= max(MIN_SAMPLES, 0.5 * len(flipped)))
        if not pairs:
            continue
        shown, (a, b) = ShowDraws(next(row for row, own in flipped.items() if pairs[0] in own)), pairs[0]
        if target.kind == "mask":
            what = f"Labels {a} and {b} look like a left and a right side, and keep their numbers when flipped"
            remedy = "If they are, swap the two labels after each flip, or do not flip along that axis."
        else:
            what = "They look like pairs of a left and a right side, and keep their order when flipped"
            remedy = (
                "If they are, reorder them after each flip, as in keypoints = keypoints[flip_order], "
                "where flip_order names each one's partner."
            )
        yield Finding(
            "labels",
            "note",
            f"{words.sentence(f'a flip mirrors {named(target)} with their picture')} {what}. The "
            "model then meets the left one on either side.",
            remedy,
            field=target.field,
            headline=f"a flip does not swap left and right in {words.named(target.field)}",
            details=(example(evidence, shown),),
            highlight=shown,
        )


CHECK = pipeline_check("unswapped_sides", "left and right that a flip does not swap", "labels", Stage.SURPRISES, find)
