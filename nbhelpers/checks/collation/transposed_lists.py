"""A Python list is collated position by position, so it comes out regrouped."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

LONG = 8
"""A shorter list, such as [height, width], is often meant to be unpacked."""


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    evidence.require(evidence.setup.batched, "The loader does not batch its samples.")
    uneven = {difference.field for difference in evidence.differing("size") if not difference.clear}
    forms = {
        field: column.commonest()
        for field, column in evidence.scan.columns.items()
        if any(form.family == "sequence" and form.dtype for form in column.forms)
    }
    fields = [
        field
        for field, form in forms.items()
        if form.family == "sequence" and form.dtype and (field not in uneven or not evidence.samples_meet)
    ]
    fields.sort(key=lambda field: forms[field].dtype == "str" or forms[field].shape[0] < LONG)
    if not fields:
        return
    field, form = fields[0], forms[fields[0]]
    length, piece = form.shape[0], "tuples" if form.dtype == "str" else "tensors"
    also = f" The same goes for {words.quoted(fields[1:])}." if len(fields) > 1 else ""
    yield Finding(
        "transposed",
        "warning" if length >= LONG and form.dtype != "str" and evidence.samples_meet else "note",
        words.sentence(
            f"{words.named(field)} is a {form}. torch collates a {form.type} position by position, so the batch holds "
            f"{length} {piece} with one entry for each sample, and not one row for each sample"
        )
        + also,
        "Regroup it with zip(*...) in the loop, or let fixes.Keep leave one list for each sample."
        if form.dtype == "str"
        else "Return a tensor or a numpy array in its place. fixes.Collate makes one row of each list too.",
        field=field,
        headline=f"{words.named(field)} comes out transposed",
        repair=actions.Collate(
            tuple(actions.FieldRule(name, "Stack") for name in fields if forms[name].type == "tuple")
        ),
    )


CHECK = Check("transposed_lists", "lists that come out regrouped", Stage.SURPRISES, find, kinds=("transposed",))
