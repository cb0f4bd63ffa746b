"""One channel of one volume, and its slices as they go on the screen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbhelpers.ct.planes.labelling import IGNORED, Labelling
from nbhelpers.ct.scale import Scale
from nbhelpers.ct.windows import Window, apply_window

LABEL_COLOURS = [
    (255, 82, 82), (64, 196, 255), (105, 240, 174), (255, 215, 64), (255, 145, 0), (224, 64, 251),
    (24, 255, 255), (178, 255, 89), (255, 128, 171), (124, 77, 255), (0, 191, 165),
]  # fmt: skip
IGNORED_COLOUR = (128, 128, 128)


class Plane(NamedTuple):
    """Which of the axes (z, y, x) run through, down and across the screen."""

    through: int
    down: int
    across: int
    sides: str  # the patient's sides at the screen's left, right, top and bottom


PLANES = {"axial": Plane(0, 1, 2, "RLAP"), "coronal": Plane(1, 0, 2, "RLSI"), "sagittal": Plane(2, 0, 1, "APSI")}


def plane_named(name: str) -> Plane:
    if name not in PLANES:
        raise ValueError(f"There is no plane called {name!r}. Choose from: {', '.join(PLANES)}.")
    return PLANES[name]


def cut(voxels: np.ndarray, plane: str, index: int) -> np.ndarray:
    """One slice of an LPS (z, y, x) array as it goes on the screen. z grows towards the head, which is drawn up."""
    through, down, _, _ = plane_named(plane)
    picture = np.moveaxis(voxels, through, 0)[index]
    return np.asarray(picture[::-1] if down == 0 else picture)


@dataclass(frozen=True, eq=False)
class Stack:
    """One channel of one volume, ready to be cut, with what is known about it."""

    voxels: np.ndarray  # (z, y, x); a view of the user's array
    labels: np.ndarray | None  # the mask, as (channel, z, y, x)
    labelling: Labelling
    spacing: tuple[float, ...] | None
    oriented: bool
    scale: Scale
    source_shape: tuple[int, ...]
    axes: str
    axes_assumed: bool  # nothing reliable says which axis is which
    problem: str | None  # why there is no picture
    notes: tuple[str, ...]

    def count(self, letter: str) -> int:
        """The length of the source's axis with this letter; 1 if it has none."""
        return self.source_shape[self.axes.index(letter)] if letter in self.axes else 1

    def aspect(self, plane: str) -> float:
        """A pixel's height over its width."""
        _, down, across, _ = plane_named(plane)
        return self.spacing[down] / self.spacing[across] if self.spacing else 1.0

    def cut_labels(self, plane: str, index: int) -> np.ndarray | None:
        """The mask's labels in one slice."""
        if self.labels is None:
            return None
        return self.labelling.apply(np.stack([cut(channel, plane, index) for channel in self.labels]))

    def picture(self, plane: str, index: int, window: Window, opacity: float = 0.35) -> np.ndarray:
        """One slice as (rows, columns, 3) bytes: windowed, under its mask, with NaN in magenta."""
        values, labels = cut(self.voxels, plane, index), self.cut_labels(plane, index)
        rgb = np.repeat(apply_window(values, window, exact=self.scale.exact)[..., None], 3, axis=2)
        rgb[np.isnan(values)] = (255, 0, 255)
        if labels is not None:
            inside = labels > 0
            colours = np.array(LABEL_COLOURS)[(labels[inside] - 1) % len(LABEL_COLOURS)]
            rgb[inside] = (rgb[inside] * (1 - opacity) + colours * opacity).round()
            if opacity and (ignored := labels == IGNORED).any():
                rgb[ignored & stripes(labels.shape)] = IGNORED_COLOUR
        return rgb


def stripes(shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels of a picture are drawn where its mask is ignored. `paintLabels` in the viewer has the same."""
    return np.indices(shape).sum(axis=0) // max(max(shape) // 64, 1) % 3 == 0


def check_index(index: int, count: int, name: str) -> int:
    """Return the index counted from the start, as a Python int."""
    if not isinstance(index, int | np.integer) or not -count <= index < count:
        raise IndexError(f"There is no {name} {index!r}. Choose a whole number from 0 to {count - 1}.")
    return int(index) % count
