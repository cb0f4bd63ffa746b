"""A field's boxes beside their images, and the format that fits the whole dataset."""

from dataclasses import dataclass, replace

import numpy as np

from nbhelpers.measure.axes import height_and_width
from nbhelpers.measure.box_extents import BOX_COLUMNS, LAYOUTS, extents_for
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Form, Value
from nbhelpers.model.roles import BoxFormat
from nbhelpers.scan.table import Scan

MAX_FRACTION = 1.5
TOLERANCE, TOLERANCE_PIXELS = 0.02, 1.5
"""How far past the edge a box still counts as inside: rounding, and counting from 1."""
RARE = 0.05
FAR = 0.15
"""Past the edge, as a share of the image's size."""
FEW_CLASSES = 100
MIN_CORRELATED = 12
_PLAIN = BoxFormat()


@dataclass(frozen=True, eq=False)
class BoxTable:
    """The samples that have a box and no NaN."""

    rows: np.ndarray
    extents: np.ndarray
    sizes: np.ndarray
    """The (width, height) of each one's image. NaN where that is not known."""
    known: BoxFormat
    """The columns that were read, and the layout if the samples declare it."""

    @classmethod
    def of(cls, scan: Scan, field: Field, pictures: tuple[Field, ...], known: BoxFormat = _PLAIN) -> "BoxTable | None":
        column = scan.columns[field]
        if (extents := column.results(extents_for(known))) is None or (ranges := column.results(RANGE)) is None:
            return None
        finite = np.isfinite(ranges["low"]) & np.isfinite(ranges["high"])
        has_width = column.where(lambda form: form.shape[-1:] == (known.width,))
        if not len(rows := np.flatnonzero(scan.fine & finite & has_width & (extents["boxes"] > 0))):
            return None
        sizes = np.full((len(rows), 2), np.nan)
        if pictures:
            image = scan.columns[pictures[0]]
            by_form = [height_and_width(form.shape) or (np.nan, np.nan) for form in image.forms]
            sizes = np.array(by_form, float)[image.ids[rows], ::-1]
        layouts = np.array([*map(_declared_layout, column.forms)])[column.ids[rows]]
        if (layouts >= 0).mean() > 0.5:
            known = replace(known, layout=LAYOUTS[np.bincount(layouts[layouts >= 0]).argmax()], declared=True)
        return cls(rows, _as_declared(extents[rows], layouts), sizes, known)

    @classmethod
    def of_one(cls, boxes: Value, image: Value | None, format: BoxFormat) -> "BoxTable | None":
        """For a sample that was read again."""
        if (extents := boxes.results.get(extents_for(format).name)) is None or not extents["boxes"]:
            return None
        size = (image and height_and_width(image.form.shape)) or (np.nan, np.nan)
        extents = _as_declared(extents[None].copy(), np.array([_declared_layout(boxes.form)]))
        return cls(np.zeros(1, int), extents, np.array([size[::-1]], float), format)

    @property
    def highest(self) -> np.ndarray:
        """The largest of each sample's coordinates. Read as corners, they are as they are stored."""
        return self.extents["most"][:, LAYOUTS.index("xyxy")].max(axis=1)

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

    def fit(self, format: BoxFormat) -> float:
        """The share of the samples whose boxes all have an area and lie inside the image."""
        return float(np.mean((self.thinnest(format) > 0) & ~self.outside(format)))

    def format(self) -> BoxFormat:
        fractions = bool(np.mean(self.highest <= MAX_FRACTION) > 0.5)
        if self.known.declared:
            return replace(self.known, fractions=fractions)
        corners, sized, centred = (replace(self.known, layout=layout, fractions=fractions) for layout in LAYOUTS)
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
        """As corners, sizes give boxes that end before they start. So do faulty boxes among corners."""
        inverted = np.mean(self.thinnest(corners) < 0)
        outside = self.outside(other).mean()
        if not inverted or self._are_unsorted_corners(corners, other):
            return True
        if inverted >= 0.5:
            return False
        if outside > max(inverted, 4 * RARE) and self.outside(corners).mean() < outside / 2:
            return True
        fills_the_image = not outside and (self.corners(other, "most")[:, 2:].max(axis=0) > 1 - 2 * TOLERANCE).all()
        return bool(inverted <= RARE and not fills_the_image)

    def _are_unsorted_corners(self, corners: BoxFormat, other: BoxFormat) -> bool:
        """As a flip leaves them. Sizes may show any one of the three signs, so it takes two."""
        least, most = (self.extents[end][:, LAYOUTS.index("xyxy")] for end in ("least", "most"))
        inverted = (least[:, 2:] < least[:, :2]) | (most[:, 2:] < most[:, :2])
        along_one_axis = not inverted.any(axis=0).all()
        far = (self.overshoot(other) > FAR).any(axis=0).mean()
        only_corners_fit = far > RARE and self.outside(corners).mean() < far / 2
        # A second corner moves with the first. A width does not grow as its box moves to the right.
        middles = (least + most) / (1 if corners.fractions else np.nan_to_num(np.tile(self.sizes, 2), nan=1))
        with np.errstate(all="ignore"):
            move_together = len(middles) >= MIN_CORRELATED and (np.diag(np.corrcoef(middles.T), 2) > 0.5).all()
        return sum(map(bool, (along_one_axis, only_corners_fit, move_together))) >= 2


def _declared_layout(form: Form) -> int:
    return LAYOUTS.index(form.box_format) if form.box_format in LAYOUTS else -1


def _as_declared(extents: np.ndarray, layouts: np.ndarray) -> np.ndarray:
    """A sample that declares its layout is read in that one, whichever the others have. It changes `extents`."""
    rows = np.flatnonzero(layouts >= 0)
    for name in ("least", "most", "thinnest"):
        extents[name][rows] = extents[name][rows, layouts[rows]][:, None]
    return extents


def wide_table(scan: Scan, field: Field, width: int, pictures: tuple[Field, ...]) -> BoxTable | None:
    """For rows that hold a class before or after the four coordinates. None if neither end holds one."""
    found = []
    for start in (0, width - 4):
        table = BoxTable.of(scan, field, pictures, BoxFormat(width=width, start=start))
        if table is None or (columns := scan.columns[field].results(BOX_COLUMNS)) is None:
            return None
        columns = columns[table.rows]
        whole = ((columns["whole"] > 0) & (columns["low"] >= -1)).mean(axis=0) > 1 - RARE
        highs = np.quantile(columns["high"], 0.9, axis=0)
        others = [place for place in range(width) if not start <= place < start + 4]
        classes = [place for place in others if whole[place]]
        if classes and all(whole[place] or highs[place] <= 1 for place in others):  # or a score
            place = max(reversed(classes), key=lambda place: highs[place])
            found.append((highs[place], replace(table, known=replace(table.known, class_column=place))))
    # Where coordinates are whole too, both ends could be the class.
    found.sort(key=lambda each: (min(each[0], FEW_CLASSES), -each[1].fit(each[1].format())))
    return found[0][1] if found else None
