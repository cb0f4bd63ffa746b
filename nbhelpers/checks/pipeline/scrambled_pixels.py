"""`reshape` or `view` stands where `permute` was meant. The shape is right, and the pixels are in the wrong places."""

from collections.abc import Iterator

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import audit_of
from nbhelpers.checks.pipeline.shared import example, most, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws


def find(evidence: Evidence) -> Iterator[Finding]:
    subject, records = audit_of(evidence)
    found = {row: record.scrambled for row, record in records.items() if record.scrambled}
    if not most(found.values(), len(records), 0.7):
        return
    row, (step, shape, meant) = next(iter(found.items()))
    left = list(range(len(meant)))
    order = tuple(left.pop([meant[axis] for axis in left].index(size)) for size in shape)
    yield Finding(
        "layout",
        "warning",
        f"{f'After {step}, the' if step else 'The'} picture at {evidence.index(row)} has the shape {shape}, but its "
        f"values are in the order of a picture of {meant}. So are those of {len(found)} of the {len(records)} samples "
        "that were tried. reshape and view do not move values, so the pixels are scrambled.",
        f"Give the values their own shape, and then move the axes: x.reshape{meant}.permute{order} for a tensor, "
        f"or .transpose{order} for an array.",
        field=subject.picture,
        headline=f"the pictures{words.in_field(subject.picture)} were reshaped where they should be permuted",
        details=(example(evidence, ShowDraws(row)),),
        highlight=ShowDraws(row),
    )


def _in_the_wrong_place(own: Finding, _later: Finding) -> Finding:
    return own


CHECK = pipeline_check(
    "scrambled_pixels",
    "a reshape where a permute was meant",
    "layout",
    Stage.VALUES,
    find,
    dict.fromkeys(("parted_targets", "mirrored_targets", "slice_order"), _in_the_wrong_place),
)
