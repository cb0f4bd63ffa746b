"""What a field's name says about its contents. Measures use it to skip work, and roles weigh it against the values."""

import re
from enum import Enum, auto
from functools import lru_cache

from nbhelpers.loaders.adapters import is_metadata
from nbhelpers.model.records import Field

EACH = "*"
"""In a field such as `1/*/bbox`, it stands for every place in a list of objects."""


class Hint(Enum):
    FIRST = auto()
    """The whole sample, or the first item of a tuple."""
    LATER = auto()
    """A later item of a tuple."""
    AUXILIARY = auto()
    """Such as an attention mask, or a file's header."""
    QUANTITY = auto()
    BOXES = auto()
    MASK = auto()
    CLASS = auto()
    TARGET = auto()
    """It may be a class, a mask or a quantity."""
    TOKENS = auto()
    AUDIO = auto()
    IDENTIFIER = auto()
    INPUT = auto()
    NONE = auto()


# The first match wins: `attention_mask` is no mask, `num_boxes` holds no boxes, and `image_id` is no image.
_WORDS = {
    Hint.AUXILIARY: "attention attn causal pad padding valid ignore nodata weight weights loss special orig original "
    "affine iscrowd crowd position type",
    Hint.QUANTITY: "n num count counts age year length lengths len size shape width height area depth time score",
    Hint.MASK: "mask masks seg segs segmentation segmap labelmap",
    Hint.CLASS: "label labels lbl class classes cls category categories",
    Hint.BOXES: "box boxes bbox bboxes rois",
    Hint.TOKENS: "token tokens ids",
    Hint.IDENTIFIER: "id uid uuid key name filename file path folder idx index",
    Hint.TARGET: "target targets y gt annot annots annotation annotations",
    Hint.AUDIO: "audio waveform wav wave speech",
    Hint.INPUT: "image images img imgs pixel pixels input inputs x photo video ct scan volume features",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_of_objects(field: Field) -> bool:
    """Whether the field is gathered from a list of objects. No sample holds it as one value, so it is not collated."""
    return EACH in (field or "").split("/")[:-1]


@lru_cache(4096)
def hint_of(field: Field) -> Hint:
    """From the innermost key that has a meaning: `seg/data` and `masks/0` are masks."""
    keys = (field or "0").split("/")
    if is_metadata(field or "") or keys[-1] == "pixel_mask":  # that one marks an image's padding
        return Hint.AUXILIARY
    if not (named := [key for key in keys if not key.isdigit() and key != "data"]):
        return Hint.LATER if set(keys) - {"0", "data"} else Hint.FIRST
    words = {word.lower() for word in _WORD.findall(named[-1])}
    return next((hint for hint, known in _WORDS.items() if words & set(known.split())), Hint.NONE)
