"""Every sample has the same class. It is only a note, since test sets and GANs use dummy labels."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import classes_of, read_whole, repeated, require_sample_classes
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_SAMPLES = 16


def find(evidence: Evidence) -> Iterator[Finding]:
    fields = require_sample_classes(evidence)
    evidence.require(evidence.read >= MIN_SAMPLES, f"It needs {MIN_SAMPLES} samples.")
    evidence.require(read_whole(evidence), "Not every sample was read.")
    for field in fields:
        classes, codes = classes_of(evidence.scan, field)
        if len(classes) == 1:
            yield Finding(
                "labels",
                "note",
                f"In all {(codes >= 0).sum():,} samples, {words.named(field)} is {classes[0]!r}. "
                "A classifier would reach 100% accuracy and learn nothing.",
                "If these are dummy labels, all is well. If not, check how the label is looked up, whether the root "
                "folder is one level too high, and whether sorted data was split without shuffling.",
                field=field,
                headline="every sample has the same class" + words.in_field(field),
            )


CHECK = Check(
    "single_class",
    "a dataset with one class",
    Stage.SURPRISES,
    find,
    kinds=("labels",),
    explains={"single_class": repeated},
)
