"""Where a sample's boxes lie in each format that they could have, since one sample cannot tell which it is."""

from typing import Any, get_args

import numpy as np

from nbhelpers.measure.base import Measure
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import BoxFormat, Layout

LAYOUTS: tuple[Layout, ...] = get_args(Layout)
MAX_BOXES = 10_000


def could_be_boxes(field: Field, form: Form) -> bool:
    if not form.shape or form.shape[-1] != 4 or form.dtype in ("", "str", "bool"):
        return False
    if hint_of(field) is Hint.BOXES:
        return len(form.shape) <= 2
    return len(form.shape) == 2 and form.shape[0] <= MAX_BOXES and hint_of(field) in (Hint.LATER, Hint.TARGET)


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

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_boxes(field, form)

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_stack(array[None])[0].item()

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        boxes = stacked.reshape(len(stacked), -1, 4).astype(float)
        real = ~((boxes == boxes[..., :1]).all(axis=2) & (boxes[..., 0] <= 0))
        result = np.zeros(len(boxes), self.columns)
        result["boxes"], result["padding"] = real.sum(axis=1), (~real).sum(axis=1)
        with np.errstate(all="ignore"):
            corners = np.stack([BoxFormat(layout).corners(boxes) for layout in LAYOUTS], axis=2)
            sides = (corners[..., 2:] - corners[..., :2]).min(axis=3)
            result["least"] = corners.min(axis=1, where=real[..., None, None], initial=np.inf)
            result["most"] = corners.max(axis=1, where=real[..., None, None], initial=-np.inf)
            result["thinnest"] = sides.min(axis=1, where=real[..., None], initial=np.inf)
        return result


BOX_EXTENTS = BoxExtents()
