"""A value is of a type that cannot be collated, or of another type than in the other samples."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.kinds import kinds_of, other_kinds
from nbhelpers.checks.differences import UNCOLLATABLE, Difference, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Flaw, Form

OPTIONAL_SHARE = 0.25
"""A field that is None more often than this is optional, and its samples are not broken."""
_COLLATE_ALIKE = ({"number", "array"}, {"sequence", "namedtuple"})
_NUMERIC = {"tensor", "array", "number", "sequence", "image"}
_ADVICE = {
    "image": "Convert it to a tensor in the dataset, as torchvision's ToTensor does. fixes.Collate converts it too, "
    "and leaves the values from 0 to 255.",
    "path": "Return str(path). fixes.Collate does that for you.",
    "dataclass": "Return a dict or a named tuple. fixes.Collate takes dataclasses as they are.",
    "none": "Check that __getitem__ returns it on every path, or leave the field out. It can be kept as a list.",
}


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    for difference in evidence.differing("type"):
        if set(difference.groups) in _COLLATE_ALIKE and not evidence.uncollated[difference.rows].any():
            continue
        if not len(difference.agreeing):
            yield from _in_every_sample(evidence, difference.field, difference.rows)
        elif not difference.clear:
            yield _mixed(evidence, difference)
        elif len(rows := evidence.blamed(difference)):
            yield _culprits(evidence, difference, rows)
        else:
            what = (
                f"{words.named(difference.field)} is {_type_name(evidence.form(difference.field, difference.rows[0]))}"
            )
            yield evidence.by_chance(
                "type", evidence.severity(difference.rows), difference.rows, what, field=difference.field
            )
    for difference in evidence.differing("flaw"):
        for flaw, rows in difference.variants.items():
            if flaw in (Flaw.NOT_NUMERIC, Flaw.HOLDS_NONE):
                yield from _not_numbers(evidence, difference, rows)


def _type_name(form: Form) -> str:
    name = "numpy array" if form.family == "array" else form.type
    return "None" if form.family == "none" else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def _in_every_sample(evidence: Evidence, field: Field, rows: np.ndarray) -> Iterator[Finding]:
    form = evidence.form(field, rows[0])
    nothing = form.family == "none" and field is None
    if not evidence.setup.batched and not nothing:
        return
    converts = form.family in ("image", "path", "dataclass")
    yield Finding(
        "type",
        "error" if evidence.setup.batched else "warning",
        words.sentence(
            f"{words.named(field)} is always {_type_name(form)}, and torch collates only tensors, numpy arrays, "
            "numbers, strings, and dicts, lists and tuples of those"
        ),
        "__getitem__ has to return the sample. Look for a missing return, also in the transforms."
        if nothing
        else _ADVICE.get(form.family, "Convert it to a tensor, a number or a string, or keep it as a list."),
        field=field,
        headline=f"{words.named(field)} is {_type_name(form)}, which torch cannot collate",
        repair=None if nothing else actions.Collate() if converts else actions.Collate.field(field, "Keep"),
    )


def _repair(difference: Difference, rows: np.ndarray) -> tuple[str, actions.Action | None]:
    kinds, field = set(difference.groups), difference.field
    if "image" not in kinds and (kinds <= _NUMERIC or kinds == {"text", "path"}):
        return "Return one type everywhere. fixes.Collate converts these without changing a value.", actions.Collate()
    share = len(difference.rows) / (len(difference.rows) + len(difference.agreeing))
    if "none" in kinds and field is not None and share > OPTIONAL_SHARE:
        return "Give it a stand-in value, or keep the field as a list, None included.", actions.Collate.field(
            field, "Keep"
        )
    cause = "Look for an except block or a lookup that gives None. " if "none" in kinds else ""
    return f"{cause}Repair {words.these(rows)}, or {words.skip(rows, named_before=True)}.", actions.Skip()


def _culprits(evidence: Evidence, difference: Difference, rows: np.ndarray) -> Finding:
    field = difference.field
    odd, usual = evidence.form(field, rows[0]), evidence.form(field, difference.agreeing[0])
    what = _type_name(odd) if len(difference.variants) == 1 else "another type"
    message = (
        f"At {evidence.index(rows[0])}, {words.named(field)} is {_type_name(odd)}; "
        f"in {words.count(len(difference.agreeing), 'other sample')} it is {_type_name(usual)}."
    )
    if usual.family == "text" and evidence.samples_meet:
        message += " After a string, torch lets anything into the batch; it raises only if such a sample comes first."
    else:
        message += evidence.why_it_runs(rows)
    remedy, repair = _repair(difference, rows)
    always = odd.family in UNCOLLATABLE and evidence.setup.batched and usual.family != "text"
    return evidence.blame(
        "type",
        "error" if always else evidence.severity(rows),
        rows,
        f"is {what}" if field is None and len(difference.variants) == 1 else f"has {what}{words.in_field(field)}",
        message,
        remedy,
        field=field,
        details=other_kinds(evidence, field, kinds_of(evidence, field, rows, _type_name), _type_name),
        repair=repair,
    )


def _mixed(evidence: Evidence, difference: Difference) -> Finding:
    field = difference.field
    groups = difference.groups.values()
    shares = [f"{_type_name(evidence.form(field, rows[0]))} in {words.count(len(rows), 'sample')}" for rows in groups]
    remedy, repair = _repair(difference, difference.rows)
    return Finding(
        "type",
        evidence.severity(difference.rows),
        words.sentence(f"{words.named(field)} is {words.listed(shares)}. The first sample of a batch sets the rule"),
        "Return one type everywhere." if repair == actions.Skip() else remedy,
        field=field,
        headline=f"{words.named(field)} has mixed types",
        repair=None if repair == actions.Skip() else repair,
    )


def _not_numbers(evidence: Evidence, difference: Difference, rows: np.ndarray) -> Iterator[Finding]:
    field, form = difference.field, evidence.form(difference.field, rows[0])
    if not evidence.setup.batched and not evidence.uncollated[rows].any():
        return
    what = "a list that holds None" if form.flaw == Flaw.HOLDS_NONE else f"a numpy array of dtype {form.dtype}"
    remedy = "Convert it to numbers, as with .astype('float32') after filling the gaps, or to plain strings."
    if len(blamed := np.intersect1d(rows, evidence.blamed(difference))):
        message = f"At {evidence.index(blamed[0])}, {words.named(field)} is {what}, which cannot become a tensor."
        predicate = f"has {what} in {words.named(field)}"
        remedy += f" Or skip {words.these(blamed)}."
        yield evidence.blame("type", "error", blamed, predicate, message, remedy, field=field, repair=actions.Skip())
    else:
        yield Finding(
            "type",
            "error",
            words.sentence(
                f"{words.named(field)} is {what} in {words.count(len(rows), 'sample')}, and a tensor cannot hold that"
            ),
            remedy,
            field=field,
            headline=f"{words.named(field)} is {what}",
            repair=actions.Collate() if form.dtype in ("str", "object") else actions.Collate.field(field, "Keep"),
        )


CHECK = Check(
    "odd_types",
    "values of another type, or of one that torch cannot collate",
    Stage.STRUCTURE,
    find,
    kinds=("type",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("type", "flaw")),
)
