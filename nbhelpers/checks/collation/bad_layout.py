"""An array is laid out in memory in a way that torch cannot collate."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Flaw

_CAUSES = {
    Flaw.NEGATIVE_STRIDE: (
        "a mirrored view with negative strides, as [::-1] and np.flip make",
        "Call .copy() after flipping.",
    ),
    Flaw.ODD_STRIDE: (
        "a view whose strides are no multiple of its item size, as a column of a record array is",
        "Call .copy() on it.",
    ),
    Flaw.BYTE_ORDER: (
        "stored big-endian, as some scanners' files are",
        "Convert it with x.astype(x.dtype.newbyteorder('=')).",
    ),
    Flaw.SPARSE: ("a sparse or nested tensor", "Call .to_dense() on it, or keep the field as a list."),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    for difference in evidence.differing("flaw"):
        field = difference.field
        for flaw, rows in difference.variants.items():
            if flaw not in _CAUSES or (flaw == Flaw.SPARSE and not evidence.setup.batched):
                continue
            what, remedy = _CAUSES[flaw]
            repair = actions.Collate.field(field, "Keep")
            if flaw != Flaw.SPARSE:
                remedy, repair = f"{remedy} fixes.Collate does that too, and no value changes.", actions.Collate()
            message = (
                f"In {words.count(len(rows), 'sample')}, {words.named(field)} is {what}. torch cannot collate that."
            )
            predicate = f"is {flaw}" if flaw in (Flaw.BYTE_ORDER, Flaw.SPARSE) else f"has {flaw}"
            if len(blamed := np.intersect1d(rows, evidence.blamed(difference))):
                predicate += words.in_field(field)
                yield evidence.blame("layout", "error", blamed, predicate, message, remedy, field=field, repair=repair)
                continue
            if len(difference.agreeing):
                message += " It strikes at random, so no sample is to blame."
            headline = f"{words.named(field)} {predicate}"
            yield Finding("layout", "error", message, remedy, field=field, headline=headline, repair=repair)


CHECK = Check(
    "bad_layout",
    "arrays whose memory layout torch cannot collate",
    Stage.SHAPES,
    find,
    kinds=("layout",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("flaw")),
)
