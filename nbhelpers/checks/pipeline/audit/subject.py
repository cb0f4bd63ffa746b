"""Chooses the picture to audit, and the masks, boxes and keypoints that should follow it."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.roles import usual_form
from nbhelpers.measure.axes import MAX_CHANNELS
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import BoxFormat, Role
from nbhelpers.scan.table import Scan

MIN_SIDE = 12
MOST_PICTURES, MOST_TARGETS = 4, 3
TargetKind = Literal["mask", "boxes", "keypoints"]
_POINTS = re.compile(r"(?i)key_?points?|landmarks?|(?<![a-z])(kpts?|kps?|joints?|points?|pts|pose|coords)(?![a-z])")
_NOT_A_TARGET = re.compile(
    r"(?i)(?<!w)hole|inpaint|hid(e|den)|masked|occlu|visib|prompt|click|crop|window|3d|world|camera"
)


class Target(NamedTuple):
    field: str
    kind: TargetKind
    box_format: BoxFormat | None = None
    is_declared: bool = False
    """Whether its type says what its columns are, as torchvision's `BoundingBoxes` and `KeyPoints` do."""


class Subject(NamedTuple):
    pictures: tuple[Field, ...]
    """Likeliest first. A target need follow only one of them."""
    targets: tuple[Target, ...]
    dims: int
    """The number of spatial axes. Any other axis counts as channels."""

    @property
    def picture(self) -> Field:
        return self.pictures[0]


def key_of(field: Field) -> str:
    """The name under which a transform may see the field. Empty for a place in a tuple."""
    return next((key for key in reversed((field or "").split("/")) if not key.isdigit() and key != "data"), "")


def long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size > MAX_CHANNELS]


def subject_of(evidence: Evidence) -> Subject | None:
    roles = evidence.roles
    fields = [field for field, role in roles.items() if role.role in (Role.IMAGE, Role.VOLUME)]
    if not fields:
        return None
    forms = {field: usual_form(evidence.scan.columns[field]) for field in roles}
    # A mask that has been rescaled no longer has the role of one.
    masks = [field for field in fields[1:] if hint_of(field) in (Hint.MASK, Hint.CLASS)]
    pictures = [field for field in fields if field not in masks and sorted(forms[field].shape)[-2] >= MIN_SIDE]
    pictures.sort(key=lambda field: hint_of(field) not in (Hint.INPUT, Hint.FIRST))
    if not pictures:
        return None
    shape, targets = forms[pictures[0]].shape, []
    dims = 3 if roles[pictures[0]].role is Role.VOLUME else 2
    for field, role in roles.items():
        if field is None or _NOT_A_TARGET.search(key_of(field)) or hint_of(field) is Hint.AUXILIARY:
            continue
        if role.belongs_to and pictures[0] not in role.belongs_to:
            continue
        form = forms[field]
        if role.role is Role.MASK or field in masks:
            targets.append(Target(field, "mask"))
            # An axis that only the picture or only the mask has holds bands, frames or classes, and is not a depth.
            own, theirs = long_axes(form.shape), long_axes(shape)
            is_flat = len(own) == 2 or (own != theirs and own[-2:] == theirs[-2:])
            dims = 2 if is_flat else dims
        elif role.role is Role.BOXES and role.is_target and (role.box_format or form.shape[-1:] == (2 * dims,)):
            targets.append(Target(field, "boxes", role.box_format, bool(form.box_format)))
        elif role.role is Role.UNKNOWN and are_keypoints(evidence.scan, field, form, max(shape)):
            targets.append(Target(field, "keypoints", is_declared=form.type == "KeyPoints"))
    return Subject(tuple(pictures[:MOST_PICTURES]), tuple(targets[:MOST_TARGETS]), dims)


def are_keypoints(scan: Scan, field: Field, form: Form, side: int) -> bool:
    ranges = scan.columns[field].results(RANGE)
    has_points = 1 <= len(form.shape) <= 3 and math.prod(form.shape) >= 2
    if ranges is None or not has_points or _NOT_A_TARGET.search(key_of(field)):
        return False
    is_listed = form.shape[-1] in (2, 3)
    if form.type == "KeyPoints" or _POINTS.search(key_of(field)):
        return is_listed or (len(form.shape) == 1 and form.shape[0] % 2 == 0)
    # With no name to go by, only pairs of numbers that range over the picture in pixels.
    is_pairs = len(form.shape) == 2 and form.shape[1] == 2 and "float" in form.dtype
    may_be = is_pairs and hint_of(field) in (Hint.LATER, Hint.TARGET)
    return may_be and bool(0.4 * side < np.median(ranges["high"][scan.fine]) <= side)
