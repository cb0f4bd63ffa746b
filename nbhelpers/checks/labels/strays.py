"""Finds values far above a dataset's classes, and tells them from rare classes and from gaps in the numbering."""

from typing import NamedTuple

import numpy as np

IGNORE_LABELS = (-100, -1, 255, 65535)
MAX_SHARE = 0.05
MIN_NEAR_TOP = 8
"""Samples in the upper half of the classes. With fewer, a high value may just be the next rare class."""
MIN_FILLED = 0.6
FAR, FAR_GAP = 4, 10
APART, APART_GAP = 1.5, 3


class Strays(NamedTuple):
    values: np.ndarray
    classes: np.ndarray
    sure: bool
    """If not, they could be rare classes in a numbering that has gaps."""


def strays_among(values: np.ndarray, counts: np.ndarray, total: int) -> Strays | None:
    """`values` are sorted, and `counts` says how many of the `total` samples hold each."""
    kept = (values >= 0) & (~np.isin(values, IGNORE_LABELS) | np.isin(values - 1, values))
    values, counts = values[kept], counts[kept]
    above = np.cumsum(counts[::-1])[::-1]
    apart = (values[1:] >= APART * (values[:-1] + 1)) & (values[1:] >= values[:-1] + APART_GAP)
    found = []
    for split in np.flatnonzero(apart & (above[1:] <= max(1, MAX_SHARE * total))) + 1:
        classes, held, top = values[:split], counts[:split], values[split - 1]
        gaps = top - classes[0] + 1 - split
        if split < 2 or held[classes > top / 2].sum() < MIN_NEAR_TOP or split < MIN_FILLED * (split + gaps):
            continue
        far = values[split] >= max(FAR * (top + 1), top + FAR_GAP)
        has_gaps = gaps > 1 and np.median(held) >= 5  # too many samples for classes to be missing by chance
        if far or held[-1] >= 3:
            sure = far and not has_gaps and counts[split:].max() <= max(3, 0.01 * total)
            found.append(Strays(values[split:], classes, bool(sure)))
    return max(found, key=lambda strays: strays.sure, default=None)


def are_rare(count: int, total: int) -> bool:
    """An ignore label that is really used as one is in more samples than this."""
    return total >= 20 and 0 < count <= max(min(3, MAX_SHARE * total), 0.01 * total)
