"""The repairs as parts, each usable on its own in a training script."""

from nbhelpers.fixes.buckets import BucketSampler
from nbhelpers.fixes.collate import Collate
from nbhelpers.fixes.exclude import without
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.fixes.pad import Crop, Pad
from nbhelpers.fixes.rules import Drop, Keep, Stack

__all__ = ["BucketSampler", "Collate", "Crop", "Drop", "Keep", "Pad", "Stack", "rebuild", "without"]
