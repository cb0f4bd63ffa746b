"""Decides whether and how a field may be padded. Both checks of shapes use it."""

import re
from typing import Literal

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import held_values, results_of
from nbhelpers.checks.subjects import subjects
from nbhelpers.measure.forms import join
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import IGNORE_INDEX, FieldRole, Role
from nbhelpers.scan.table import Scan

PAD_BEFORE_CROP = (
    "These are smaller than the crop, and not broken. Pad each sample to the crop's size before it is cropped, as "
    "RandomCrop(pad_if_needed=True) and MONAI's SpatialPad do, or crop less. Skipping would drop sound data."
)
VOID = 255
"""The value that masks of 8 bits use for pixels with no label."""
MAX_FIRST_CLASS = 32
_TOKEN_LABELS = re.compile(r"(^|[/_])(labels|label_ids|tags|tag_ids)$")


def background_of(evidence: Evidence, field: Field) -> Literal["air"] | None:
    return next(filter(None, (subject.background(evidence.scan, field) for subject in subjects())), None)


def is_boxes(evidence: Evidence, field: Field, axes: tuple[int, ...]) -> bool:
    """Whether the size that differs is the number of boxes."""
    return axes == (0,) and evidence.roles.get(field, FieldRole()).role is Role.BOXES


def is_in_dict(scan: Scan, field: Field) -> bool:
    return field is not None and scan.columns[scan.columns[field].parent].commonest().family == "mapping"


def _holds_classes(evidence: Evidence, field: Field, form: Form, axes: tuple[int, ...]) -> bool:
    """Whether it is a target with a class for each pixel or token."""
    role = evidence.roles.get(field, FieldRole())
    if role.role is Role.MASK:
        return not (len(form.shape) == 3 and axes == (0,) and _counts_instances(evidence, role))
    if "int" not in form.dtype or role.role in (Role.IMAGE, Role.VOLUME, Role.AUDIO, Role.BOXES):
        return False
    if hint_of(field) is Hint.LATER:  # in a tuple, an attention mask is all 1 and token types are 0 or 1
        ranges = results_of(evidence.scan, field, RANGE)[1]
        return bool((ranges["low"] < ranges["high"]).any() or (ranges["high"] > 1).any())
    return hint_of(field) in (Hint.CLASS, Hint.TARGET) or bool(_TOKEN_LABELS.search(field or ""))


def _counts_instances(evidence: Evidence, mask: FieldRole) -> bool:
    """Beside a flat image, the first of a mask's three axes counts objects."""
    return bool(mask.belongs_to) and evidence.roles[mask.belongs_to[0]].role is Role.IMAGE


def _ignored_value(evidence: Evidence, field: Field, form: Form) -> int | None:
    """What the target itself uses where there is nothing to learn. None if that cannot be told."""
    role, values = evidence.roles.get(field, FieldRole()), np.unique(held_values(evidence.scan, field)[1])
    if IGNORE_INDEX in values:
        return IGNORE_INDEX
    if values[values < 0].tolist() == [-1] and values.tolist() != [-1, 1]:  # -1 and 1 are two classes
        return -1
    is_mask = role.role is Role.MASK
    # In a mask of 0 and 255, or of grey levels, 255 is a class.
    if is_mask and values.max(initial=0) == VOID:
        return VOID if ((values > 0) & (values < MAX_FIRST_CLASS)).any() and VOID - 1 not in values else None
    if is_mask:  # air holds no organ, so there the background is the true label
        return 0 if 0 in values and any(background_of(evidence, scan) for scan in role.belongs_to) else None
    is_token_labels = len(form.shape) == 1 and form.dtype in ("int", "int32", "int64")
    return IGNORE_INDEX if is_token_labels and _TOKEN_LABELS.search(field or "") else None  # cross_entropy's default


def padding_for(evidence: Evidence, field: Field, axes: tuple[int, ...], boxes: bool = False) -> actions.Collate | str:
    """The repair, or else what the user has to do. `boxes` is for a box list and the fields that go with it."""
    column = evidence.scan.columns[field]
    form = next((form for form in column.forms if form.dtype), column.commonest())
    if form.dtype in ("", "str"):  # a list of records or words
        if field is None:
            return "Return the same number of items for every sample."
        return actions.Collate.field(field, "Keep")
    arguments: dict = {"axes": axes}
    if background := background_of(evidence, field):
        arguments["value"] = background
    elif boxes and form.dtype.startswith("int") and len(form.shape) == 1:
        arguments["value"] = -1
    elif not boxes and _holds_classes(evidence, field, form, axes):
        if (value := _ignored_value(evidence, field, form)) is None:
            return (
                f"Which value of {words.named(field)} does your loss ignore? It holds classes, and none of its values "
                "marks padding, so the model would learn the padding as a class. Pad with that value, as in "
                f"collate_fn=fixes.Collate({{{field!r}: fixes.Pad(value=...)}}, default=fixes.Pad())."
            )
        arguments["value"] = value or None
    if boxes:
        arguments["empty"] = True
    # In a tuple, a mask would change what the user's loop unpacks. Only boxes are useless without one.
    extra = "mask" if len(axes) == 1 else "lengths"
    # A model that takes **batch refuses unknown keys, and its attention_mask marks the padding already.
    beside = {f"{field}_{extra}", join(column.parent, "attention_mask")}
    if (is_in_dict(evidence.scan, field) and beside.isdisjoint(evidence.scan.columns)) or is_boxes(
        evidence, field, axes
    ):
        arguments[extra] = True
    return actions.Collate.field(field, "Pad", **arguments)
