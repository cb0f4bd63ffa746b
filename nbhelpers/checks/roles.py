"""Decides what each field is, from its name, its place in the sample and its values in the whole dataset."""

import math
from dataclasses import replace

import numpy as np

from nbhelpers.checks.box_table import BoxTable, wide_table
from nbhelpers.measure.axes import MAX_CHANNELS, band_axis, channel_axis, height_and_width, is_picture, is_window
from nbhelpers.measure.box_extents import BOX_MEASURES, could_be_boxes, could_be_wide_boxes
from nbhelpers.measure.label_counts import LABEL_COUNTS, MOST_VALUES
from nbhelpers.measure.names import Hint, hint_of, is_of_objects
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import IGNORE_INDEX, FieldRole, Role, Roles
from nbhelpers.scan.columns import Column
from nbhelpers.scan.table import Scan

MEASURES = (LABEL_COUNTS, *BOX_MEASURES)
MAX_OTHER_CLASSES = 50
"""In a field that is not named as a class."""
MAX_USUAL_BOXES = 100
MIN_AUDIO = 1000
_TARGETS = (Hint.MASK, Hint.CLASS, Hint.TARGET, Hint.LATER)
_UNKNOWN = FieldRole()


def roles_in(scan: Scan) -> Roles:
    forms = {field: usual_form(scan.columns[field]) for field in scan.leaves()}
    pictures = [field for field, form in forms.items() if _is_picture(field, form)]
    # Five boxes with a class column have the shape of a small picture.
    narrow = [field for field in pictures if could_be_wide_boxes(field, forms[field])]
    others = [field for field in pictures if field not in narrow]
    for field in narrow:
        if (found := _boxes(scan, field, forms, _nearest(field, others, forms))) and found.box_format:
            pictures.remove(field)
    masks = [field for field in pictures if _is_mask(scan, field, forms[field], alone=len(pictures) == 1)]
    inputs = [field for field in pictures if field not in masks]
    roles = {field: _picture(forms[field]) for field in inputs}
    for field in masks:
        roles[field] = FieldRole(Role.MASK, hint_of(field) in _TARGETS, _nearest(field, inputs, forms))
    for field in forms.keys() - roles.keys():
        is_list = 1 <= len(forms[field].shape) <= 2
        roles[field] = (is_list and _boxes(scan, field, forms, _nearest(field, inputs, forms))) or _UNKNOWN
    boxes = [field for field in forms if roles[field].role is Role.BOXES]
    for role in (roles[field] for field in boxes):
        # An array with 2D boxes is an image of many bands, and not a volume.
        image = role.belongs_to[0] if role.box_format and len(role.belongs_to) == 1 else None
        if image is not None and (axis := band_axis(forms[image].shape)) is not None:
            roles[image] = replace(roles[image], role=Role.IMAGE, channel_axis=axis)
    for field in (field for field in forms if roles[field] is _UNKNOWN):
        roles[field] = _classes_of_boxes(scan, field, forms[field], boxes) or _other(scan, field, forms[field])
    return {field: roles[field] for field in forms}


def usual_form(column: Column) -> Form:
    """The commonest form that holds something, since most images may have no box."""
    counts = np.bincount(column.ids, minlength=len(column.forms))
    filled = [(count, form) for count, form in zip(counts[1:], column.forms[1:], strict=True) if 0 not in form.shape]
    return max(filled, key=lambda pair: (pair[0], pair[1]))[1] if filled else column.commonest()


def _nearest(field: Field, pictures: list[Field], forms: dict[Field, Form]) -> tuple[Field, ...]:
    """The pictures in the innermost container that has any, as a crop's image is for its mask. Likeliest first."""
    keys, size = (field or "").split("/"), height_and_width(forms[field].shape)

    def unlikeliness(other: Field) -> tuple[bool, bool, int]:
        is_input = hint_of(other) in (Hint.INPUT, Hint.FIRST)
        return not is_input, height_and_width(forms[other].shape) != size, -math.prod(forms[other].shape)

    for depth in reversed(range(len(keys))):
        if nearest := [other for other in pictures if (other or "").split("/")[:depth] == keys[:depth]]:
            return tuple(sorted(nearest, key=unlikeliness))
    return ()


def _is_picture(field: Field, form: Form) -> bool:
    if form.family == "image":
        return True
    if form.dtype in ("", "str") or not is_picture(form.shape) or hint_of(field) in (Hint.AUXILIARY, Hint.BOXES):
        return False
    short, long = sorted(form.shape)[-2:]
    is_table = len(form.shape) == 2 and ((short <= 8 and long >= 64) or is_of_objects(field) or bool(form.box_format))
    is_table |= is_window(form) and hint_of(field) is not Hint.MASK and not could_be_wide_boxes(field, form)
    return not is_table and hint_of(field) not in (Hint.TOKENS, Hint.AUDIO)


def _picture(form: Form) -> FieldRole:
    if form.family == "image":  # its form has the channels first, and its array has them last
        return FieldRole(Role.IMAGE, channel_axis=2 if form.shape[0] > 1 else None)
    is_volume = sum(size > MAX_CHANNELS for size in form.shape) >= 3
    return FieldRole(Role.VOLUME if is_volume else Role.IMAGE, channel_axis=channel_axis(form.shape))


def _is_mask(scan: Scan, field: Field, form: Form, alone: bool) -> bool:
    hint, column = hint_of(field), scan.columns[field]
    if hint is Hint.MASK and "float" not in form.dtype:
        return True
    counts, counted = column.results(LABEL_COUNTS), column.measured(LABEL_COUNTS)
    if counts is None or counted.sum() < 0.7 * column.measured(RANGE).sum():
        return False
    if hint is Hint.MASK or alone:
        return hint is Hint.MASK
    counts = counts[counted]
    if not len(counts := counts[counts["foreground"] > 0]):
        return hint in _TARGETS and channel_axis(form.shape) is None
    few = (counts["distinct"] <= MOST_VALUES) & (counts["fractions"] == 0)
    flat = counts["edges"] < 0.3
    if hint not in _TARGETS:
        return bool(np.mean(few & flat) > 0.9)
    # Instance ids, and classes that were divided by 255, have sharp edges. A resized mask is blurred only at its edges.
    sharp = flat & (counts["ramps"] < 0.1 * counts["edges"])
    blurred = flat & (np.maximum(counts["fractions"], 2 * counts["ramps"]) < 0.5 * counts["foreground"])
    return bool(np.mean(few | sharp | blurred) > 0.7)


def _boxes(scan: Scan, field: Field, forms: dict[Field, Form], pictures: tuple[Field, ...]) -> FieldRole | None:
    form, image = forms[field], forms[pictures[0]].shape if pictures else ()
    named, table = hint_of(field) is Hint.BOXES or bool(form.box_format), None
    if could_be_boxes(field, form):
        table = BoxTable.of(scan, field, pictures)
    elif len(form.shape) != 2 or not form.dtype:
        return None
    elif could_be_wide_boxes(field, form) and form.shape != height_and_width(image):
        may_have_depth = form.shape[1] == 6 and (not image or sum(size > MAX_CHANNELS for size in image) >= 3)
        table = None if may_have_depth else wide_table(scan, field, form.shape[1], pictures)
    if table is None:  # with an angle or a depth, the format is not known
        return FieldRole(Role.BOXES, True, pictures) if named else None
    format = table.format()
    # With no name to go by, the columns could as well be points or quaternions.
    if named or (pictures and table.fit(format) >= 0.8):
        return FieldRole(Role.BOXES, True, pictures, box_format=format)
    if format.width > 4:
        return None
    counts = table.extents["boxes"]
    is_short_list = np.ptp(counts) > 0 and np.median(counts) <= MAX_USUAL_BOXES
    return FieldRole(Role.BOXES, False, pictures) if is_short_list else None


def lengths_of(column: Column) -> np.ndarray:
    """For each row, the size of the first axis. -1 where there is none."""
    return np.array([form.shape[0] if form.shape else -1 for form in column.forms])[column.ids]


def _classes_of_boxes(scan: Scan, field: Field, form: Form, boxes: list[Field]) -> FieldRole | None:
    is_list = len(form.shape) == 1 or form.shape[1:] == (1,)
    if not is_list or not form.dtype or (hint := hint_of(field)) not in (Hint.CLASS, Hint.LATER):
        return None
    column = scan.columns[field]
    beside = [other for other in boxes if scan.columns[other].parent == column.parent]
    for other in (other for other in beside if len(usual_form(scan.columns[other]).shape) == 2):
        own, theirs = lengths_of(column)[scan.fine], lengths_of(scan.columns[other])[scan.fine]
        always_fewer = hint is Hint.CLASS and column.parent is not None and (own <= np.maximum(theirs, 1)).all()
        if (np.mean(own == theirs) >= 0.6 and (hint is Hint.CLASS or "int" in form.dtype)) or always_fewer:
            return FieldRole(Role.CLASS, True, (other,))
    return None


def _other(scan: Scan, field: Field, form: Form) -> FieldRole:
    hint, column = hint_of(field), scan.columns[field]
    is_one = math.prod(form.shape) == 1 and not form.is_container
    if (hint is Hint.IDENTIFIER and is_one and not is_of_objects(field)) or form.family == "path":
        return FieldRole(Role.IDENTIFIER)
    if hint in (Hint.AUXILIARY, Hint.QUANTITY, Hint.IDENTIFIER):
        return _UNKNOWN
    if is_of_objects(field):
        return FieldRole(Role.CLASS, True, (column.parent,)) if hint is Hint.CLASS and "int" in form.dtype else _UNKNOWN
    if form.family == "text":
        return _text(scan, column, hint)
    if (ranges := column.results(RANGE)) is None:
        return _UNKNOWN
    ranges = ranges[scan.fine & column.measured(RANGE)]
    if is_one and len(column.forms) <= 8 and all(math.prod(each.shape) <= 1 for each in column.forms):
        is_class = hint not in (Hint.FIRST, Hint.INPUT) and _are_classes(ranges["low"], hint, form)
        return FieldRole(Role.CLASS, hint in _TARGETS) if is_class else _UNKNOWN
    if not len(ranges) or len(form.shape) > 2:
        return _UNKNOWN
    if hint is Hint.AUDIO or (max(form.shape, default=0) >= MIN_AUDIO and _is_waveform(ranges, form)):
        return FieldRole(Role.AUDIO)
    if form.dtype in ("int", "int32", "int64", "uint16", "uint32") and math.prod(form.shape[:-1]) == 1:
        ignores = (ranges["low"] == IGNORE_INDEX).any() and (ranges["low"] >= IGNORE_INDEX).all()
        ignores &= ((ranges["low"] == IGNORE_INDEX) | (ranges["low"] >= -1)).all()
        wide = (ranges["low"] >= 0).all() and np.median(ranges["high"]) > MAX_OTHER_CLASSES and form.shape >= (8,)
        if hint is Hint.TOKENS or ignores or wide:
            return FieldRole(Role.TOKENS, hint in _TARGETS)
    return _UNKNOWN


def _text(scan: Scan, column: Column, hint: Hint) -> FieldRole:
    rows = np.flatnonzero(scan.fine & (column.ids > 0))
    rows = rows[:: max(1, len(rows) // 1000)]
    distinct = len({column.text_at(row) for row in rows.tolist()})
    most = len(rows) / 2 if hint is Hint.CLASS else min(MAX_OTHER_CLASSES, len(rows) / 3)
    return FieldRole(Role.CLASS, hint in _TARGETS) if distinct <= most and hint is not Hint.FIRST else _UNKNOWN


def _are_classes(values: np.ndarray, hint: Hint, form: Form) -> bool:
    """Classes are whole, count from about 0, and repeat. Ages, years and running numbers do not."""
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.floor(values)).any():
        return False
    if hint is Hint.CLASS and "float" not in form.dtype:
        return True
    distinct = np.unique(values)
    may_have_many = hint in _TARGETS and "float" not in form.dtype
    most = len(values) / 2 if may_have_many else min(MAX_OTHER_CLASSES, len(values) / 3)
    starts_low = np.isin(distinct, (-1, 0, 1)).any() and np.mean((values >= -1) | (values == IGNORE_INDEX)) > 0.95
    # The top few are left out, since a stray value must not hide that the others are classes.
    bulk = distinct[(distinct >= 0) & (distinct <= np.quantile(values, 0.9, method="lower"))]
    return bool(starts_low and len(distinct) <= most and len(bulk) >= 0.6 * bulk.max(initial=0))


def _is_waveform(ranges: np.ndarray, form: Form) -> bool:
    """Audio has both signs, and lies between -1 and 1 or is int16."""
    peak = 2**15 if form.dtype == "int16" else 1.001 if "float" in form.dtype else 0
    swings = (ranges["low"] < 0) & (ranges["high"] > 0) & (np.maximum(-ranges["low"], ranges["high"]) <= peak)
    return bool(swings.mean() > 0.8 and math.prod(form.shape) <= 8 * max(form.shape))
