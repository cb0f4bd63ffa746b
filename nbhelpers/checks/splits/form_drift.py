"""The splits differ in their fields, dtypes, channels or sizes."""

import math
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.fields import differ_in_views, fields_by_name, other_split, shared_fields, views_of
from nbhelpers.checks.splits.matching import inputs_of
from nbhelpers.measure.axes import MAX_CHANNELS, is_picture
from nbhelpers.measure.names import is_of_objects
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role

_SAME_STEPS = "Give both splits the same preprocessing, apart from the random augmentation."
_VIEWS = "If they are crops or views of one input, and the loop expects that, all is well."
OTHER_SIZE = 1.5


def find(evidence: Evidence) -> Iterator[Finding]:
    other = other_split(evidence)
    pairs = shared_fields(evidence, other)
    matched, inputs = {theirs for _, theirs in pairs}, inputs_of(other)
    if differ_in_views(evidence, other):
        ours, others = views_of(evidence), views_of(other)
        matched |= set(others)
        yield Finding(
            "drift",
            "note",
            f"Each sample holds {words.count(len(ours), evidence.roles[ours[0]].role + ' field')} here, and "
            f"{len(others):,} in the other split. The first of each were compared.",
            _VIEWS,
            headline="the splits have different numbers of views",
        )
    missing = [field for field in fields_by_name(other).values() if field not in matched]
    if missing := [field for field in missing if field in inputs or other.roles[field].is_target]:
        is_input = not set(missing).isdisjoint(inputs)
        yield Finding(
            "drift",
            "warning" if is_input else "note",
            f"The other split has {words.listed([*map(words.named, missing)])}, and this one does not. "
            f"Its fields are {words.quoted(evidence.roles)}.",
            _SAME_STEPS if is_input else "For a test set without labels, all is well.",
            headline="the splits have different fields",
        )
    for field, theirs in pairs:
        own, usual = evidence.scan.columns[field].commonest(), other.scan.columns[theirs].commonest()
        is_data = theirs in inputs or other.roles[theirs].is_target or is_picture(usual.shape)
        if is_data and own.dtype and usual.dtype and (difference := _difference(evidence, field, other, theirs)):
            what, severity, remedy = difference
            message = words.sentence(
                f"{words.named(field)} is {_text(own)} here, and {_text(usual)} in the other split"
            )
            headline = f"{words.named(field)} has {what} than in the other split"
            yield Finding("drift", severity, message, remedy, field=field, headline=headline)


def _text(form: Form) -> str:
    return f"{form.shape} {form.dtype}" if form.shape else form.dtype


def _difference(evidence: Evidence, field: Field, other: Evidence, theirs: Field) -> tuple[str, Severity, str] | None:
    sides = _forms(evidence, field), _forms(other, theirs)
    if {form.dtype for form in sides[0]}.isdisjoint(form.dtype for form in sides[1]):
        return "another dtype", "warning", _SAME_STEPS
    role = other.roles[theirs]
    if role.role in (Role.BOXES, Role.TOKENS) or (role.belongs_to and role.role is Role.CLASS) or is_of_objects(theirs):
        return None
    if role.role is not Role.MASK and _differ_in_crops(sides[0][0].shape, sides[1][0].shape):
        return "another number of crops or views", "note", _VIEWS
    layouts = [{tuple(min(size, MAX_CHANNELS + 1) for size in form.shape) for form in side} for side in sides]
    shapes = [{form.shape for form in side} for side in sides]
    is_fixed = all(len(side) == 1 for side in shapes)
    if layouts[0].isdisjoint(layouts[1]) and (is_fixed or is_picture(sides[1][0].shape)):
        return "other axes or channels", "warning", _SAME_STEPS
    # Training on random crops and validating on whole images is usual.
    may_crop = evidence.scan.randomness.is_random or other.scan.randomness.is_random
    if not shapes[0].isdisjoint(shapes[1]) or role.role is Role.MASK or may_crop:
        return None
    if is_fixed:
        return "another size", "warning", f"{_SAME_STEPS} If the model takes any size, and this is meant, all is well."
    if len({len(shape) for side in shapes for shape in side}) == 1:
        own, usual = (np.median(list(side), axis=0).clip(1) for side in shapes)
        if is_picture(sides[1][0].shape) and np.abs(np.log(own / usual)).max() > math.log(OTHER_SIZE):
            return "other sizes", "note", "Check that both splits were resampled or resized in the same way."
    return None


def _differ_in_crops(*shapes: tuple[int, ...]) -> bool:
    """Whether a first axis stacks pictures that have their own channels, and the splits differ only in that axis."""
    short, long = sorted(shapes, key=len)
    one = long[1:]
    if len(one) < 3 or not is_picture(one) or min(one[0], one[-1]) > MAX_CHANNELS or long[0] == 1:
        return False
    if len(short) == len(long):
        return short[1:] == one and short[0] != long[0] and one[0] <= MAX_CHANNELS
    # The crops may be of another size than the single picture, but not of other channels.
    return [min(size, MAX_CHANNELS + 1) for size in short] == [min(size, MAX_CHANNELS + 1) for size in one]


def _forms(evidence: Evidence, field: Field) -> list[Form]:
    column = evidence.scan.columns[field]
    return [column.forms[number] for number in np.unique(column.ids[evidence.scan.fine]) if number] or column.forms[:1]


CHECK = Check(
    "form_drift", "other fields, dtypes or sizes than in the other split", Stage.DRIFT, find, kinds=("drift",)
)
