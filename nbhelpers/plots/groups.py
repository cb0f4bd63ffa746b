"""Divides the samples into groups, such as sites, for the profile."""

from collections.abc import Sequence

import numpy as np

from nbhelpers.plots.histograms import Histogram
from nbhelpers.plots.measurements import MOST_CATEGORIES, READ_TIME, Measurement, measurements_of
from nbhelpers.plots.values import distinct_labels
from nbhelpers.report.results import Results

MOST_GROUPS = 20
MOST_COMPARED = 24
"""Measurements, in telling which groups are odd."""


def can_group(measurement: Measurement) -> bool:
    """Whether it is a name or a number that many samples share."""
    if measurement.categories or measurement.name:
        return len(measurement.categories) > 1
    values = measurement.values[np.isfinite(measurement.values)]
    distinct = np.unique(values)
    most = MOST_CATEGORIES if (distinct == distinct.round()).all() else MOST_GROUPS
    return 1 < len(distinct) <= min(most, len(values) / 2)


def groups_by(results: Results, measurement: Measurement) -> Histogram:
    known, codes = np.isfinite(measurement.values), np.full(len(measurement.values), -1)
    distinct, codes[known] = np.unique(measurement.values[known], return_inverse=True)
    return groups_of(results, measurement.title, measurement.categories or distinct_labels(distinct), codes)


def groups_of(results: Results, title: str, names: Sequence[str], codes: np.ndarray) -> Histogram:
    """`codes` gives each row's place in `names`, or -1. Of too many groups, the most ordinary ones become one."""
    if len(names) <= MOST_GROUPS:
        return Histogram(title, list(names), codes)
    kept = np.sort(_oddest_first(results, codes, len(names))[: MOST_GROUPS - 1])
    places = np.full(len(names) + 1, len(kept))
    places[kept], places[-1] = np.arange(len(kept)), -1
    return Histogram(title, [*(names[code] for code in kept), f"{len(names) - len(kept):,} others"], places[codes])


def _oddest_first(results: Results, codes: np.ndarray, count: int) -> np.ndarray:
    """By their share of culprits, then by how many standard errors any of their means lies from the usual one."""
    oddness = np.zeros(count)
    compared = [each for each in measurements_of(results) if not each.categories and each.name not in ("", READ_TIME)]
    for measurement in compared[:MOST_COMPARED]:
        known = (codes >= 0) & np.isfinite(measurement.values)
        values, sizes = measurement.values[known], np.bincount(codes[known], minlength=count)
        if len(values) and (deviation := values.std()):
            means = np.bincount(codes[known], values, count) / np.maximum(sizes, 1)
            oddness = np.maximum(oddness, np.abs(means - np.median(means[sizes > 0])) * np.sqrt(sizes) / deviation)
    known = codes >= 0
    culprits = np.bincount(codes[known], results.samples.blamed[known], count)
    shares = culprits / np.maximum(np.bincount(codes[known], minlength=count), 1)
    return np.lexsort((-oddness, -shares.round(1)))
