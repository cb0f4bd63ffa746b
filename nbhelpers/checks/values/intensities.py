"""The range, mean and standard deviation of a field in each sample and in the whole dataset."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.loaders.adapters import is_metadata
from nbhelpers.measure.moments import CHANNELS, MOMENTS
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field
from nbhelpers.scan.table import Scan

MEASURES = (RANGE, MOMENTS, CHANNELS)


class Intensities(NamedTuple):
    """Of the samples whose values are finite. `mean` and `std` are NaN in a report that was saved without them."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    size: np.ndarray

    def pooled(self) -> tuple[float, float]:
        mean, std = pooled(self.mean, self.std, self.size)
        return float(mean), float(std)


def numeric_fields(scan: Scan) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    """Each field whose numbers a model reads, with the rows in which it holds numbers, and their ranges."""
    for field, rows, ranges in scan.results(RANGE):
        if scan.columns[field].commonest().family != "text" and not is_metadata(field or ""):
            yield field, rows, ranges


def are_finite(ranges: np.ndarray) -> np.ndarray:
    """For results of `RANGE`: whether each sample has values, and none is NaN or infinite."""
    return np.isfinite(ranges["low"]) & np.isfinite(ranges["high"])


def pooled(means: np.ndarray, stds: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of all the samples' values together."""
    mean = np.average(means, axis=0, weights=sizes)
    return mean, np.sqrt(np.average(np.square(stds, dtype=float) + (means - mean) ** 2, axis=0, weights=sizes))


def intensities_of(scan: Scan, field: Field) -> Intensities | None:
    column = scan.columns[field]
    if (ranges := column.results(RANGE)) is None:
        return None
    rows = np.flatnonzero(scan.fine & are_finite(ranges))
    low, high, size = ranges["low"][rows], ranges["high"][rows], _sizes(scan, field, rows)
    mean, std = np.where(low == high, low, np.nan), np.where(low == high, 0, np.nan)
    if (results := column.results(MOMENTS)) is not None:
        has = column.measured(MOMENTS)[rows]
        mean[has], std[has] = results["mean"][rows[has]], results["std"][rows[has]]
    if (results := column.results(CHANNELS)) is not None:
        has = column.measured(CHANNELS)[rows]
        own = results[rows[has]]
        mean[has] = own["mean"].sum(axis=1, dtype=float) / own["channels"]
        squares = (own["mean"].astype(float) ** 2 + own["std"].astype(float) ** 2).sum(axis=1) / own["channels"]
        std[has] = np.sqrt(np.maximum(squares - mean[has] ** 2, 0))
    return Intensities(rows, low, high, mean, std, size) if len(rows) else None


def channel_moments(scan: Scan, field: Field) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The means and the deviations by sample and channel, and each sample's size, for the usual number of channels."""
    column = scan.columns[field]
    if (results := column.results(CHANNELS)) is None:
        return None
    usable = scan.fine & column.measured(CHANNELS) & np.isfinite(results["std"]).all(axis=1)
    count = int(np.bincount(results["channels"][usable], minlength=1).argmax())
    rows = np.flatnonzero(usable & (results["channels"] == count))
    return (results["mean"][rows, :count], results["std"][rows, :count], _sizes(scan, field, rows)) if count else None


def _sizes(scan: Scan, field: Field, rows: np.ndarray) -> np.ndarray:
    column = scan.columns[field]
    return np.array([math.prod(form.shape) for form in column.forms], float)[column.ids[rows]]
