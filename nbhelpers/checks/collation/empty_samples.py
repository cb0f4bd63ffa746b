"""A scan, image or recording has nothing in it."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.odd_shapes import contrast
from nbhelpers.checks.collation.padding import background_of
from nbhelpers.checks.differences import suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    for difference in evidence.differing("empty"):
        field, rows = difference.field, evidence.blamed(difference)
        fails = evidence.uncollated[difference.rows].any()
        if evidence.setup.collate and fails:  # the collate check names these
            continue
        severity = "warning" if evidence.setup.collate else evidence.severity(difference.rows)
        if not len(rows):
            yield evidence.by_chance("shape", severity, difference.rows, f"{words.named(field)} is empty", field=field)
            continue
        odd, usual = evidence.form(field, rows[0]), evidence.form(field, difference.agreeing[0])
        axes = tuple(axis for axis, size in enumerate(odd.shape) if size == 0)
        volume = len(odd.shape) >= 3 and axes == (len(odd.shape) - 3,) and min(usual.shape[-3:]) > 4
        blank = "scan" if volume or background_of(evidence, field) else "sample"
        yield evidence.blame(
            "shape",
            severity,
            rows,
            "has no slices" if volume else "is empty" if field is None else f"has nothing in {words.named(field)}",
            contrast(evidence, field, rows[0], difference.agreeing),
            f"Repair or skip {words.these(rows)}. "
            f"Padding would turn {'it' if len(rows) == 1 else 'each'} into a blank {blank}.",
            field=field,
            axes=axes,
            repair=actions.Skip(),
        )


CHECK = Check(
    "empty_samples",
    "scans, images and recordings of size 0",
    Stage.STRUCTURE,
    find,
    kinds=("shape",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("empty")),
)
