"""Small samples with classes, masks and boxes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

from tests.loaders import Made, diagnose, noise

SIDE = 48


def shuffled(make, length=60, **settings):
    """It collates into a list, so that any sizes go together."""
    settings = {"collate_fn": list, "generator": torch.Generator().manual_seed(0)} | settings
    return DataLoader(Made(make, length), 4, shuffle=True, **settings)


def checked(make, length=60, **options):
    """In this process, which is quicker for so little data."""
    return diagnose(shuffled(make, length), workers=0, **options)


def photo(index, height=SIDE, width=SIDE):
    return noise(index, 3, height, width)


def blobs(index, values=(1, 2), side=SIDE, radius=9):
    """A disc of each value on a background of 0. They do not overlap much."""
    dice, (y, x) = np.random.default_rng(index), np.ogrid[:side, :side]
    mask = np.zeros((side, side), np.int64)
    for place, value in enumerate(values):
        centre = side * (place + 1) / (len(values) + 1), dice.uniform(radius, side - radius)
        mask[np.hypot(y - centre[0], x - centre[1]) < radius * dice.uniform(0.8, 1)] = value
    return torch.from_numpy(mask)


def resized(mask, side=SIDE):
    return F.interpolate(mask.float()[None, None], (side, side), mode="bilinear")[0, 0]


def corners(index, count=None, height=SIDE, width=SIDE):
    """Boxes all over an image, as (x1, y1, x2, y2)."""
    dice = np.random.default_rng(index)
    sizes = dice.uniform(0.1, 0.5, (1 + index % 4 if count is None else count, 2))
    starts = dice.uniform(0, 1 - sizes)
    return torch.tensor(np.hstack([starts, starts + sizes]) * (width, height, width, height), dtype=torch.float32)


def with_sizes(boxes):
    return torch.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def with_centres(boxes):
    return torch.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def scene(index, boxes, labels=None):
    return photo(index), {"boxes": boxes, "labels": torch.arange(len(boxes)) % 3 + 1 if labels is None else labels}


def tokens(index, length=32):
    return torch.from_numpy(np.random.default_rng(index).integers(1, 30_000, length))


def odd(indices, make_odd, make_usual):
    return lambda index: (make_odd if index in indices else make_usual)(index)


def seen(report):
    """What a table of cases states: each finding's check, severity and indices."""
    return [(finding.check, finding.severity, finding.indices) for finding in report.findings]
