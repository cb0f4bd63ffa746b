"""Where a sample's boxes lie in each format that they could have, since one sample cannot tell which it is."""

from typing import Any, get_args

import numpy as np

from nbhelpers.measure.base import Measure
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import BoxFormat, Layout, Role

LAYOUTS: tuple[Layout, ...] = get_args(Layout)
MAX_BOXES = 10_000
MAX_COLUMNS = 6


def could_be_boxes(field: Field, form: Form) -> bool:
    if not form.shape or form.shape[-1] != 4 or form.dtype in ("", "str", "bool"):
        return False
    if form.box_format or hint_of(field) is Hint.BOXES:
        return len(form.shape) <= 2
    return len(form.shape) == 2 and form.shape[0] <= MAX_BOXES and hint_of(field) in (Hint.LATER, Hint.TARGET)


def could_be_wide_boxes(field: Field, form: Form) -> bool:
    """With one or two more columns, such as a class. Boxes that declare a format and are so wide are rotated."""
    if len(form.shape) != 2 or not 4 < form.shape[1] <= MAX_COLUMNS or form.dtype in ("", "str", "bool"):
        return False
    hints = Hint.BOXES, Hint.LATER, Hint.TARGET, Hint.CLASS
    return form.shape[0] <= MAX_BOXES and hint_of(field) in hints and not form.box_format


def _are_real(boxes: np.ndarray) -> np.ndarray:
    return ~((boxes == boxes[..., :1]).all(axis=-1) & (boxes[..., 0] <= 0))


class BoxExtents(Measure):
    """Rows of four equal numbers that are not positive are padding, and are only counted."""

    name = "box_extents"
    columns = np.dtype(
        [
            ("boxes", "i4"),
            ("padding", "i4"),
            ("least", "f4", (len(LAYOUTS), 4)),  # for each layout, the lowest left, top, right and bottom
            ("most", "f4", (len(LAYOUTS), 4)),
            ("thinnest", "f4", (len(LAYOUTS),)),  # the lowest width or height
        ]
    )
    roles = Role.BOXES, Role.UNKNOWN

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_boxes(field, form)

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_stack(array[None])[0].item()

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        boxes = stacked.reshape(len(stacked), -1, 4).astype(float)
        real = _are_real(boxes)
        result = np.zeros(len(boxes), self.columns)
        result["boxes"], result["padding"] = real.sum(axis=1), (~real).sum(axis=1)
        with np.errstate(all="ignore"):
            corners = np.stack([BoxFormat(layout).corners(boxes) for layout in LAYOUTS], axis=2)
            sides = (corners[..., 2:] - corners[..., :2]).min(axis=3)
            result["least"] = corners.min(axis=1, where=real[..., None, None], initial=np.inf)
            result["most"] = corners.max(axis=1, where=real[..., None, None], initial=-np.inf)
            result["thinnest"] = sides.min(axis=1, where=real[..., None], initial=np.inf)
        return result


class LeadingExtents(BoxExtents):
    """Of the first four columns of wider rows."""

    name = "leading_box_extents"
    taken = slice(4)

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_wide_boxes(field, form)

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        return super().of_stack(stacked[..., self.taken])


class TrailingExtents(LeadingExtents):
    """Of the last four, as in YOLO's (class, cx, cy, w, h)."""

    name = "trailing_box_extents"
    taken = slice(-4, None)


class BoxColumns(Measure):
    """The range of each column of wider rows, and whether it is whole. That shows which one holds the class."""

    name = "box_columns"
    columns = np.dtype([("low", "f4", (MAX_COLUMNS,)), ("high", "f4", (MAX_COLUMNS,)), ("whole", "u1", (MAX_COLUMNS,))])

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_wide_boxes(field, form)

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_stack(array[None])[0].item()

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        rows, width = stacked.astype(np.float32), stacked.shape[2]
        real = (_are_real(rows[..., :4]) & _are_real(rows[..., -4:]))[..., None]
        result = np.zeros(len(rows), self.columns)
        result["low"][:, :width] = rows.min(axis=1, where=real, initial=np.inf)
        result["high"][:, :width] = rows.max(axis=1, where=real, initial=-np.inf)
        result["whole"][:, :width] = (rows == np.floor(rows)).all(axis=1)
        return result


BOX_EXTENTS, LEADING_EXTENTS, TRAILING_EXTENTS = BoxExtents(), LeadingExtents(), TrailingExtents()
BOX_COLUMNS = BoxColumns()
BOX_MEASURES = (BOX_EXTENTS, LEADING_EXTENTS, TRAILING_EXTENTS, BOX_COLUMNS)


def extents_for(format: BoxFormat) -> BoxExtents:
    return BOX_EXTENTS if format.width == 4 else TRAILING_EXTENTS if format.start else LEADING_EXTENTS
