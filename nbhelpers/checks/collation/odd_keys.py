"""Some samples lack a key that the others have, or have one more."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import Difference, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field

MANY = 4
"""From this many optional keys in one dict on, they get one finding."""
_RULE = (
    "torch takes a batch's keys from its first sample: it silently drops others, and raises KeyError for missing ones."
)


def _optional_keys(evidence: Evidence, parent: Field, found: list[Difference]) -> Finding:
    fields, rows = [each.field for each in found], np.unique(np.concatenate([each.rows for each in found]))
    where = "The samples hold" if parent is None else f"Field {parent!r} holds"
    counts = f"{where} {len(fields)} keys that only some samples have: {words.quoted(fields, 3)}."
    message = f"{counts} {_RULE}" if evidence.samples_meet else counts
    remedy = "Give every sample the same keys, or keep what differs as a list, with one item for each sample."
    repair = actions.Collate(
        tuple(actions.FieldRule(each, "Keep") for each in (fields if parent is None else [parent]))
    )
    if (
        all(each.clear for each in found)
        and len(rows) < evidence.read / 3
        and len(blamed := np.unique(np.concatenate([*map(evidence.blamed, found)])))
    ):
        predicate = "has extra keys" + words.in_field(parent)
        return evidence.blame(
            "structure", evidence.severity(rows), blamed, predicate, message, remedy, field=parent, repair=repair
        )
    severity = evidence.severity(rows) if evidence.samples_meet else "note"
    headline = f"the keys{words.in_field(parent)} differ from sample to sample"
    return Finding("structure", severity, message, remedy, field=parent, headline=headline, repair=repair)


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    optional: dict[Field, list[Difference]] = {}
    for difference in evidence.differing("key"):
        if difference.usual is False or not difference.clear:
            optional.setdefault(evidence.scan.columns[difference.field].parent, []).append(difference)
    many = {parent: found for parent, found in optional.items() if len(found) >= MANY}
    yield from (_optional_keys(evidence, parent, found) for parent, found in many.items())
    reported = {difference for found in many.values() for difference in found}
    for difference in (each for each in evidence.differing("key") if each not in reported):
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
