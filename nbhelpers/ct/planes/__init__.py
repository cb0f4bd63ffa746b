"""Cut a volume into the three planes, laid out as radiologists expect. Shared by the viewer and the plots."""

from nbhelpers.ct.planes.inputs import VolumeInput, open_stack
from nbhelpers.ct.planes.labelling import IGNORED
from nbhelpers.ct.planes.orientation import AffineImage
from nbhelpers.ct.planes.stack import (
    IGNORED_COLOUR,
    LABEL_COLOURS,
    PLANES,
    Stack,
    check_index,
    cut,
    plane_named,
    stripes,
)

__all__ = [
    "IGNORED",
    "IGNORED_COLOUR",
    "LABEL_COLOURS",
    "PLANES",
    "AffineImage",
    "Stack",
    "VolumeInput",
    "check_index",
    "cut",
    "open_stack",
    "plane_named",
    "stripes",
]
