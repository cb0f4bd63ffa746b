"""A field's size varies by nature, so that no sample is wrong but torch cannot stack them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.odd_shapes import kind_of, matters
from nbhelpers.checks.collation.padding import is_boxes, padding_for
from nbhelpers.checks.differences import Difference
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    evidence.require(evidence.samples_meet, "No batch holds more than one sample.")
    by_field: dict[Field, list[Difference]] = defaultdict(list)
    for difference in evidence.differing("ndim", "size"):
        if not difference.clear and matters(evidence, difference) and not _inside(evidence, difference.field, by_field):
            by_field[difference.field].append(difference)
    # Boxes and their labels, or an image and its mask, vary together: one cause.
    together: dict[bytes, list[list[Difference]]] = defaultdict(list)
    for differences in by_field.values():
        together[differences[-1].agreeing.tobytes()].append(differences)
    for fields in together.values():
        yield _finding(evidence, fields)


def _inside(evidence: Evidence, field: Field, ragged: dict[Field, list[Difference]]) -> bool:
    while field is not None:
        field = evidence.scan.columns[field].parent
        if field in ragged:
            return True
    return False


def _axes(differences: list[Difference]) -> tuple[int, ...]:
    return tuple(difference.axis for difference in differences if difference.axis is not None)


def _range(difference: Difference) -> str:
    return f"{min(difference.groups):,} to {max(difference.groups):,}"


def _size(form: Form) -> str:
    return str(form.shape) if form.is_array else words.count(form.shape[0], "item")


def _axis_name(axis: int | None, form: Form) -> str:
    if axis is None:
        return "the number of axes"
    return "its length" if form.family == "sequence" and axis == 0 else f"axis {axis}"


def _finding(evidence: Evidence, fields: list[list[Difference]]) -> Finding:
    boxed = [own for own in fields if is_boxes(evidence, own[0].field, _axes(own))]
    differences = (boxed or fields)[0]
    field, first = differences[0].field, differences[0]
    one, other = evidence.form(field, first.agreeing[0]), evidence.form(field, first.rows[0])
    ranges = [f"{_axis_name(each.axis, one)} runs from {_range(each)}" for each in differences]
    message = f"The size of {words.named(field)} varies, as in {_size(one)} and {_size(other)}: {words.listed(ranges)}."
    if companions := [repr(own[0].field) for own in fields if own is not differences]:
        message += f" {words.listed(companions)} {'varies' if len(companions) == 1 else 'vary'} with it."
    message += " No size has a clear majority, so no sample is to blame."
    remedy, repair = _remedy(evidence, fields, bool(boxed))
    rows = np.concatenate([each.rows for each in differences])
    return Finding(
        kind_of(one),
        evidence.severity(rows) if evidence.severity(rows) == "error" else "note",
        message + evidence.why_it_runs(rows),
        remedy,
        field=field,
        axes=_axes(differences),
        headline=f"{words.named(field)} varies in {'length' if one.family == 'sequence' else 'shape'}",
        repair=repair,
    )


def _remedy(evidence: Evidence, fields: list[list[Difference]], boxes: bool) -> tuple[str, actions.Action | None]:
    repair = actions.Collate()
    for own in fields:
        form = evidence.form(own[0].field, own[0].agreeing[0])
        if own[0].axis is None and not boxes:
            return "Give every sample the same number of axes. Padding cannot add one.", None
        if not boxes and len(form.shape) >= 3 and any(set(each.groups) <= {1, 3, 4} for each in own):
            return "Open every image in one mode, as with .convert('RGB'). Padding would invent a channel.", None
        if isinstance(padding := padding_for(evidence, own[0].field, _axes(own), boxes), str):
            return padding, None
        repair = repair | padding
    if boxes:
        return (
            "Pad the box lists, with a mask that marks the real boxes. torchvision's detectors take plain lists "
            "instead: use collate_fn=fixes.DetectionLists().",
            repair,
        )
    if repair.rules[0].name == "Keep":
        return "Keep it as a list with one entry for each sample.", repair
    value = repair.rules[0].value
    filler = "air (-1000 HU)" if value == "air" else f"the value {value}" if value else "zeros"
    return (
        f"Pad each batch to its largest sample, which adds {filler}, or crop to one size, which loses data. "
        "fixes.BucketSampler keeps the padding small by changing the order.",
        repair,
    )


CHECK = Check(
    "ragged_shapes",
    "fields whose size varies from sample to sample",
    Stage.SHAPES,
    find,
    kinds=("shape", "structure"),
    finds_errors=True,
)
