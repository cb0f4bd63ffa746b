"""The type, dtype, shape and range of the values in a sample or a batch."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal, NamedTuple

Field = str | None
"""The keys down to a value, joined by `/`. None is the sample as a whole."""


Family = Literal[
    "tensor", "array", "number", "text", "none", "mapping", "sequence", "namedtuple", "dataclass", "image", "path",
    "instance", "object",
]  # fmt: skip
"""An instance is an object whose attributes hold arrays, and are its fields. Other objects are not looked into."""


class Flaw(StrEnum):
    """What, beside its type, dtype and shape, decides whether a value can be collated."""

    NONE = ""
    NEGATIVE_STRIDE = "negative strides"
    ODD_STRIDE = "misaligned strides"
    BYTE_ORDER = "big-endian"
    SPARSE = "sparse"
    GRADIENT = "requires grad"
    DEVICE = "not on the CPU"
    OVERFLOW = "too large for int64"
    NOT_NUMERIC = "not numeric"
    HOLDS_NONE = "holds None"
    TOO_DEEP = "nested too deeply"


class Form(NamedTuple):
    """What decides how a value is collated. A list of plain numbers or strings is one value, with a dtype."""

    family: Family
    type: str
    dtype: str = ""
    shape: tuple[int, ...] = ()
    flaw: Flaw = Flaw.NONE
    box_format: str = ""
    """What torchvision's `BoundingBoxes` declares, in lower case, such as "xywh"."""

    @property
    def is_array(self) -> bool:
        return self.family in ("tensor", "array")

    @property
    def is_container(self) -> bool:
        return self.family in ("mapping", "sequence", "namedtuple", "dataclass", "instance") and not self.dtype

    def __str__(self) -> str:
        if self.is_array:
            text = f"{self.shape} {self.dtype}"
        elif self.family == "sequence":
            text = f"{self.type} of {' x '.join(map(str, self.shape))} {self.dtype}".rstrip()
        elif self.family == "none":
            text = "None"
        else:
            text = f"{self.type} {self.shape}" if self.shape else self.type
        return f"{text}, {self.flaw}" if self.flaw else text


class Part(NamedTuple):
    """One line in the tree of a collated batch."""

    field: Field
    key: str
    depth: int
    form: Form


Anatomy = tuple[Part, ...]


class Value(NamedTuple):
    """One field of one sample. `low` is NaN where a value is, and above `high` where there are no numbers."""

    form: Form
    low: float
    high: float
    level: float
    """The median absolute value of the values that are not zero."""
    results: Mapping[str, Any] = {}
    """By name, of the further measures that a check asked for when the sample was read again."""

    @property
    def is_finite(self) -> bool:
        return self.low > -math.inf and self.high < math.inf

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)
