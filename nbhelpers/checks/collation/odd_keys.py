"""Some samples lack a key that the others have, or have one more."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

_RULE = (
    "torch takes a batch's keys from its first sample: it silently drops others, and raises KeyError for missing ones."
)


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    for difference in evidence.differing("key"):
        field, extra = difference.field, difference.usual is False
        having, lacking = (difference.rows, difference.agreeing)[:: 1 if extra else -1]
        severity = evidence.severity(difference.rows)
        counts = f"The key {field!r} is in {words.count(len(having), 'sample')}, and missing from {len(lacking):,}."
        message = f"{counts} {_RULE}" if evidence.samples_meet else counts
        keep = "Give every sample the key, or keep the field as a list with None where it is missing."
        rows = evidence.blamed(difference)
        if not difference.clear:
            yield Finding(
                "structure",
                severity if evidence.samples_meet else "note",
                message,
                keep,
                field=field,
                headline=f"only some samples have the key {field!r}",
                repair=actions.Collate.field(field, "Keep"),
            )
        elif not len(rows):
            what = f"the key {field!r} is {'added' if extra else 'missing'}"
            yield evidence.by_chance("structure", severity, difference.rows, what, field=field)
        elif extra:
            predicate, repair = f"has an extra key {field!r}", actions.Collate.field(field, "Keep")
            yield evidence.blame("structure", severity, rows, predicate, message, keep, field=field, repair=repair)
        else:
            remedy = f"Add the key to {words.these(rows)}, or {words.skip(rows, named_before=True)}."
            predicate = f"lacks the key {field!r}"
            yield evidence.blame(
                "structure", severity, rows, predicate, message, remedy, field=field, repair=actions.Skip()
            )


CHECK = Check(
    "odd_keys",
    "missing and extra keys",
    Stage.STRUCTURE,
    find,
    kinds=("structure",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("key")),
)
