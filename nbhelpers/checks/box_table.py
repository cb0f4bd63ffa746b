"""A field's boxes beside their images, and the format that fits the whole dataset."""

from dataclasses import dataclass, replace

import numpy as np

from nbhelpers.measure.axes import height_and_width
from nbhelpers.measure.box_extents import BOX_EXTENTS, LAYOUTS
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import BoxFormat
from nbhelpers.scan.table import Scan

MAX_FRACTION = 1.5
TOLERANCE, TOLERANCE_PIXELS = 0.02, 1.5
"""How far past the edge a box still counts as inside: rounding, and counting from 1."""
RARE = 0.05


@dataclass(frozen=True, eq=False)
class BoxTable:
    """The samples that have a box and no NaN."""

    rows: np.ndarray
    extents: np.ndarray
    highest: np.ndarray
    sizes: np.ndarray
    """The (width, height) of each one's image. NaN where that is not known."""

    @classmethod
    def of(cls, scan: Scan, field: Field, pictures: tuple[Field, ...]) -> "BoxTable | None":
        column = scan.columns[field]
        if (extents := column.results(BOX_EXTENTS)) is None or (ranges := column.results(RANGE)) is None:
            return None
        finite = np.isfinite(ranges["low"]) & np.isfinite(ranges["high"])
        rows = np.flatnonzero(scan.fine & finite & (extents["boxes"] > 0))
        sizes = np.full((len(rows), 2), np.nan)
        if pictures:
            image = scan.columns[pictures[0]]
            by_form = [height_and_width(form.shape) or (np.nan, np.nan) for form in image.forms]
            sizes = np.array(by_form, float)[image.ids[rows], ::-1]
        return cls(rows, extents[rows], ranges["high"][rows], sizes) if len(rows) else None

    @classmethod
    def of_one(cls, boxes: Value, image: Value | None) -> "BoxTable | None":
        """For a sample that was read again."""
        if (extents := boxes.results.get(BOX_EXTENTS.name)) is None or not extents["boxes"]:
            return None
        size = (image and height_and_width(image.form.shape)) or (np.nan, np.nan)
        return cls(np.zeros(1, int), extents[None], np.array([boxes.high]), np.array([size[::-1]], float))

    def thinnest(self, format: BoxFormat) -> np.ndarray:
        return self.extents["thinnest"][:, LAYOUTS.index(format.layout)]

    def corners(self, format: BoxFormat, end: str) -> np.ndarray:
        """The "least" or the "most" of each corner, as shares of the image's width and height."""
        corners = self.extents[end][:, LAYOUTS.index(format.layout)][:, [1, 0, 3, 2] if format.y_first else slice(None)]
        return corners if format.fractions else corners / np.tile(self.sizes, 2)

    def overshoot(self, format: BoxFormat) -> np.ndarray:
        """How far the boxes reach past the left or top edge, and past the right or bottom one. 0 within tolerance."""
        past = np.stack([-self.corners(format, "least")[:, :2], self.corners(format, "most")[:, 2:] - 1])
        return np.where(past > np.fmax(TOLERANCE, TOLERANCE_PIXELS / self.sizes), past, 0).max(axis=2)

    def outside(self, format: BoxFormat) -> np.ndarray:
        return self.overshoot(format).max(axis=0) > 0

    def format(self) -> BoxFormat:
        fractions = bool(np.mean(self.highest <= MAX_FRACTION) > 0.5)
        corners, sized, centred = (BoxFormat(layout, fractions) for layout in LAYOUTS)
        # Read as centres, a box that starts near the left or top edge would cross it.
        crosses = np.mean(self.corners(centred, "least")[:, :2].min(axis=1) < -TOLERANCE)
        if not fractions and np.isnan(self.sizes).all():
            crosses = 1.0
        gain = self.outside(sized).mean() - self.outside(centred).mean()
        other = centred if (gain > 0 and crosses <= 2 * RARE) or (fractions and gain == 0) else sized
        best = corners if self._are_corners(corners, other) else other
        turned = replace(best, y_first=True)
        fits_turned = self.outside(best).mean() > 4 * RARE and self.outside(turned).mean() <= RARE
        return turned if fits_turned else best

    def _are_corners(self, corners: BoxFormat, other: BoxFormat) -> bool:
        """As corners, sizes give boxes that end before they start. So do a few faulty boxes among corners."""
        inverted = np.mean(self.thinnest(corners) < 0)
        outside = self.outside(other).mean()
        if not inverted or inverted >= 0.5:
            return not inverted
        if outside > max(inverted, 4 * RARE) and self.outside(corners).mean() < outside / 2:
            return True
        fills_the_image = not outside and (self.corners(other, "most")[:, 2:].max(axis=0) > 1 - 2 * TOLERANCE).all()
        return bool(inverted <= RARE and not fills_the_image)
