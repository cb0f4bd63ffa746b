"""What each field is. It is decided once for the whole dataset, and the checks and the pictures share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np

from nbhelpers.model.records import Field


class Role(StrEnum):
    IMAGE = "image"
    VOLUME = "volume"
    MASK = "mask"
    CLASS = "class"
    """One for the sample, or one for each of its boxes."""
    BOXES = "boxes"
    TOKENS = "tokens"
    AUDIO = "audio"
    IDENTIFIER = "identifier"
    UNKNOWN = "unknown"


SIGNALS = (Role.IMAGE, Role.VOLUME, Role.AUDIO)
IGNORE_INDEX = -100
"""The label that torch's cross-entropy ignores by default."""
Layout = Literal["xyxy", "xywh", "cxcywh"]


@dataclass(frozen=True)
class BoxFormat:
    layout: Layout = "xyxy"
    fractions: bool = False
    """Whether the numbers are shares of the image's width and height, and not pixels."""
    y_first: bool = False
    declared: bool = False
    """Whether the samples state the layout, as torchvision's `BoundingBoxes` do."""
    width: int = 4
    """The numbers in one row. More than four hold a class or a score too."""
    start: int = 0
    """The column of the first coordinate."""
    class_column: int | None = None

    def corners(self, boxes: np.ndarray, height: float = 1, width: float = 1) -> np.ndarray:
        """(left, top, right, bottom) in pixels, for an array whose last axis holds one box."""
        boxes = np.asarray(boxes, float)[..., self.start : self.start + 4][
            ..., [1, 0, 3, 2] if self.y_first else slice(None)
        ]
        start, rest = boxes[..., :2], boxes[..., 2:]
        if self.layout == "cxcywh":
            start = start - rest / 2
        corners = np.concatenate([start, rest if self.layout == "xyxy" else start + rest], axis=-1)
        return corners * (width, height, width, height) if self.fractions else corners

    def __str__(self) -> str:
        names = {"xyxy": "x1 y1 x2 y2", "xywh": "x y w h", "cxcywh": "cx cy w h"}[self.layout].split()
        row = ["class" if column == self.class_column else "other" for column in range(self.width)]
        row[self.start : self.start + 4] = [names[place] for place in ((1, 0, 3, 2) if self.y_first else range(4))]
        return f"({', '.join(row)}) in {'fractions' if self.fractions else 'pixels'}"

    @property
    def stated(self) -> str:
        """A sentence that gives the format, and how it is known."""
        return f"{'The boxes declare that' if self.declared else 'Judging by all samples,'} the format is {self}."


@dataclass(frozen=True)
class FieldRole:
    role: Role = Role.UNKNOWN
    is_target: bool = False
    """Whether its name or its place in the sample marks it as what the model learns. A class named `site` is not."""
    belongs_to: tuple[Field, ...] = ()
    """For a mask or boxes, the images or volumes beside it, likeliest first. For a list of classes, their boxes,
    or else their list of objects."""
    channel_axis: int | None = None
    """Of an image or a volume in its commonest shape, if it has several channels."""
    box_format: BoxFormat | None = None
    """None where it is not known: the boxes are rotated, have a depth, fit no format, or were saved in format 1."""

    @property
    def is_sample_class(self) -> bool:
        """Whether it is a target that gives the whole sample one class, unlike the labels of its boxes."""
        return self.role is Role.CLASS and self.is_target and not self.belongs_to


Roles = Mapping[Field, FieldRole]
"""Has an entry for every leaf."""
