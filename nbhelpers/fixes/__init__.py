"""The repairs as parts, each usable on its own in a training script."""

from nbhelpers.fixes.buckets import BucketSampler
from nbhelpers.fixes.collate import Collate
from nbhelpers.fixes.detection import DetectionLists, DetectionPad
from nbhelpers.fixes.exclude import without
from nbhelpers.fixes.hounsfield import ToHU
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.fixes.pad import Crop, Pad
from nbhelpers.fixes.rules import Drop, Keep, Stack
from nbhelpers.fixes.seeding import SeedTransforms
from nbhelpers.fixes.skip import SkipBad
from nbhelpers.fixes.tiles import Tiles
from nbhelpers.fixes.tokens import IgnorePadding, LearnEnds, MaskPadding
from nbhelpers.fixes.transformed import Transformed
from nbhelpers.fixes.waste import compare_padding, measure_lengths

__all__ = [
    "BucketSampler",
    "Collate",
    "Crop",
    "DetectionLists",
    "DetectionPad",
    "Drop",
    "IgnorePadding",
    "Keep",
    "LearnEnds",
    "MaskPadding",
    "Pad",
    "SeedTransforms",
    "SkipBad",
    "Stack",
    "Tiles",
    "ToHU",
    "Transformed",
    "compare_padding",
    "measure_lengths",
    "rebuild",
    "without",
]
