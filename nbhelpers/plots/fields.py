"""Decides once, for the whole dataset, how a field is drawn and which other fields go with it."""

import math
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from nbhelpers.checks.labels.strays import IGNORE_LABELS
from nbhelpers.checks.labels.targets import held_values, results_of
from nbhelpers.checks.pipeline.audit.subject import are_keypoints
from nbhelpers.checks.subjects import subjects
from nbhelpers.checks.tables.overlapping_windows import Stretches
from nbhelpers.checks.values.intensities import are_finite
from nbhelpers.measure.axes import band_axis, height_and_width, is_window
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.highlights import Counterparts, Doubts, Highlight
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import BoxFormat, FieldRole, Role
from nbhelpers.plots.values import exact
from nbhelpers.report.results import Results

Kind = Literal["volume", "image", "signal", "text", "problem"]
MOST_TRACES = 12
MOST_LABELS = 2
MOST_FIRST_CLASS = 32
CORNERS = BoxFormat()
_KINDS: dict[Role, Kind] = {Role.IMAGE: "image", Role.VOLUME: "volume", Role.AUDIO: "signal"}
_LAYOUTS: WeakKeyDictionary[Results, dict[Field, "Layout"]] = WeakKeyDictionary()
"""Deciding looks at every row, and each step in the explorer asks several times."""


@dataclass(frozen=True)
class Layout:
    """How every sample is drawn. A field that makes no picture by itself, such as boxes, is drawn on its image."""

    field: Field
    kind: Kind
    mask: Field = None
    ignored: tuple[int, ...] = ()
    """The mask's values that stand for no class."""
    boxes: Field = None
    box_format: BoxFormat = CORNERS
    box_labels: Field = None
    keypoints: Field = None
    band_axis: int | None = None
    """Of an image with more than four channels."""
    own_scales: bool = False
    """Whether its signals are the columns of a table, which have units of their own, unlike a recording's channels."""
    labels: tuple[Field, ...] = ()
    """The fields to write under the picture."""
    highlights: tuple[tuple[Field, Highlight], ...] = ()
    """The faults to mark, each with its field."""


def layout_of(results: Results, chosen: Field) -> Layout:
    known = _LAYOUTS.setdefault(results, {})
    if chosen not in known:
        known[chosen] = _layout(results, chosen)
    return known[chosen]


def _layout(results: Results, chosen: Field) -> Layout:
    forms = results.fields.usual_forms
    roles = {name: results.roles.get(name, FieldRole()) for name in forms}
    kinds = {name: _kind(results, name, roles[name].role) for name in forms}
    side = max((max(forms[name].shape) for name in forms if roles[name].role is Role.IMAGE), default=0)
    unknown = [name for name in forms if side and roles[name].role is Role.UNKNOWN]
    keypoints = [name for name in unknown if are_keypoints(results.scan, name, forms[name], side)]
    pictures = [name for name in forms if kinds[name] != "text" and name not in keypoints]
    single = [
        name for name in forms if not forms[name].shape and (roles[name].is_target or roles[name].role == Role.CLASS)
    ]
    single = [
        name for name in single if not results.fields.is_prose(name) and (name == chosen or varies(results, name))
    ]
    labels = tuple(sorted(single, key=lambda name: (name != chosen, not roles[name].is_target))[:MOST_LABELS])
    if not pictures:  # a label is shown with its text, as it is with its picture
        has_text = chosen in labels and results.fields.is_prose(results.fields.largest)
        return Layout(results.fields.largest if has_text else chosen, "text", labels=labels)
    field = next((name for name in roles.get(chosen, FieldRole()).belongs_to if name in pictures), chosen)
    if field not in pictures:
        field = max(pictures, key=lambda name: (roles[name].role in _KINDS, math.prod(forms[name].shape)))

    def belonging(role: Role, owner: Field) -> Field:
        found = [name for name in forms if roles[name].role == role and owner in roles[name].belongs_to]
        return chosen if chosen in found else next(iter(found), None)

    mask, boxes = belonging(Role.MASK, field), belonging(Role.BOXES, field)
    has_bands = kinds[field] == "image" and band_axis(forms[field].shape) is not None
    return Layout(
        field,
        kinds[field],
        mask=mask,
        ignored=() if mask is None else _ignored_values(results, mask),
        boxes=boxes,
        box_format=roles.get(boxes, FieldRole()).box_format or CORNERS,
        box_labels=None if boxes is None else belonging(Role.CLASS, boxes),
        keypoints=chosen if chosen in keypoints else next(iter(keypoints), None),
        band_axis=roles[field].channel_axis if has_bands else None,
        own_scales=kinds[field] == "signal"
        and roles[field].role is not Role.AUDIO
        and sum(size > 1 for size in forms[field].shape) > 1,
        labels=labels,
        highlights=tuple(
            (each.field, each.highlight)
            for each in results.findings
            if each.highlight and not isinstance(each.highlight, Counterparts | Doubts)
        ),
    )


def _ignored_values(results: Results, mask: Field) -> tuple[int, ...]:
    """Such as 255 beside small class numbers. In a mask of colours or grey levels, 255 is a class."""
    _, ranges = results_of(results.scan, mask, RANGE)
    may_hold_one = np.isin(IGNORE_LABELS, [ranges["low"], ranges["high"]]).any()
    if results.roles[mask].channel_axis is not None or not may_hold_one:
        return ()
    held = set(np.unique(held_values(results.scan, mask)[1]).tolist())
    is_numbered = any(0 < value < MOST_FIRST_CLASS for value in held)
    return tuple(
        value for value in IGNORE_LABELS if value in held and (value < 0 or (is_numbered and value - 1 not in held))
    )


def _kind(results: Results, field: Field, role: Role) -> Kind:
    if any(subject.needs_viewer(results.scan, field) for subject in subjects()):
        return "volume"
    if role is Role.UNKNOWN and Stretches.of(results.scan, field).are_of_windows():
        return "signal"
    return kind_of(results.fields.usual_forms[field]) if role in (Role.UNKNOWN, Role.MASK) else _KINDS.get(role, "text")


def kind_of(form: Form) -> Kind:
    """Guesses from the shape, where the role is unknown. A 1D array may be a row of a table, so it is shown as text."""
    if form.family == "image":
        return "image"
    if is_window(form) and math.prod(form.shape) > 48:
        return "signal"
    shape = [size for size in form.shape if size != 1]
    if not form.is_array or len(form.shape) > 5 or len(shape) < 2 or 0 < math.prod(shape) <= 48:
        return "text"
    if len(shape) > 2:
        return "image" if len(shape) == 3 and 0 < min(shape[0], shape[2]) <= 4 else "volume"
    if min(shape) > MOST_TRACES or max(shape) < 2 * min(shape):
        return "image"
    return "signal" if "float" in form.dtype or form.dtype == "int16" else "text"


def varies(results: Results, field: Field) -> bool:
    """Whether a field of one number or text is not the same in all samples."""
    column, fine = results.scan.columns[field], results.scan.fine
    ranges = column.results(RANGE)
    values = column.texts if ranges is None else ranges["low"]
    return values is not None and bool((values[fine] != values[fine][:1]).any())


def aspect_of(results: Results, layout: Layout) -> float:
    """The usual picture's width over its height, within the bounds that suit a gallery."""
    if layout.kind != "image":
        return 5 / 3 if layout.kind == "signal" else 1
    height, width = height_and_width(results.fields.usual_forms[layout.field].shape) or (1, 1)
    return float(np.clip(width / height, 0.75, 2))


def label_of(results: Results, field: Field, row: int) -> str:
    """A field that is one number or text, as the scan saw it. Empty where it is neither."""
    column = results.scan.columns[field]
    form, low, high, *_ = column.value(row)
    return column.text_at(row) if form.shape or low > high else exact(low, form.dtype)


def usual_range(results: Results, field: Field) -> tuple[float, float] | None:
    """The range that holds nearly all of the field's values. One sample on another scale does not widen it."""
    column = results.scan.columns.get(field)
    if column is None or (ranges := column.results(RANGE)) is None:
        return None
    usual = ranges[are_finite(ranges) & ~results.samples.blamed]
    if not len(usual):
        return None
    low, high = np.quantile(usual["low"], 0.01, method="lower"), np.quantile(usual["high"], 0.99, method="higher")
    return float(low), float(high)
