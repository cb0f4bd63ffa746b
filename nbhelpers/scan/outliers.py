"""Samples whose values are not finite, or are on another scale than the rest."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nbhelpers.measure.statistics import MIN_FOR_LEVEL
from nbhelpers.model.records import Field, Form, Value
from nbhelpers.scan.table import Column, Scan, Topic

MIN_SAMPLES = 8
TIMES_LARGER, TIMES_SMALLER = 50, 100
GAP = 8
"""The empty stretch, as a factor, between the outliers and everything else. A long tail has none."""
_HEADER = re.compile(r"(^|[_/])meta_dict/")
"""A file's header, which no model reads. NIfTI, for one, writes NaN for a field that is not set."""


@dataclass(frozen=True, eq=False)
class Outliers:
    aspect: Literal["nonfinite", "larger", "smaller"]
    field: Field
    rows: np.ndarray
    agreeing: np.ndarray
    threshold: float = 0.0

    @property
    def topic(self) -> Topic:
        return self.aspect, self.field, None

    def shows_in(self, values: Mapping[Field, Value]) -> bool:
        if self.field not in values:
            return False
        value = values[self.field]
        if self.aspect == "nonfinite":
            return math.isnan(value.low) or value.low == -math.inf or value.high == math.inf
        return (max(-value.low, value.high) > self.threshold) == (self.aspect == "larger")


def outliers_in(scan: Scan) -> Iterator[Outliers]:
    for field, column in scan.columns.items():
        if column.statistics is None or (column.text_spans is not None and column.commonest().family == "text"):
            continue
        if _HEADER.search(field or ""):
            continue
        low, high = column.statistics["low"], column.statistics["high"]
        measured = scan.fine & ~(low > high)
        nonfinite = measured & ~(np.isfinite(low) & np.isfinite(high))
        # An attention mask is meant to hold 0 and minus infinity.
        additive_mask = (high[measured] == 0).all() and nonfinite.sum() > measured.sum() / 2
        if nonfinite.any() and not additive_mask:
            yield Outliers("nonfinite", field, np.flatnonzero(nonfinite), np.flatnonzero(measured & ~nonfinite))
        if any(map(_has_a_scale, column.forms)):
            rows = np.flatnonzero(measured & ~nonfinite & column.where(_has_a_scale) & (column.statistics["level"] > 0))
            if len(rows) >= MIN_SAMPLES:
                yield from _off_scale(column, field, rows)


def _has_a_scale(form: Form) -> bool:
    """Token ids and counts have none, and a handful of numbers is no evidence."""
    continuous = "float" in form.dtype or len(form.shape) >= 2
    return form.is_array and continuous and math.prod(form.shape) >= MIN_FOR_LEVEL


def _off_scale(column: Column, field: Field, rows: np.ndarray) -> Iterator[Outliers]:
    assert column.statistics is not None
    statistics = column.statistics[rows]
    peak, level = np.maximum(-statistics["low"], statistics["high"]), statistics["level"]
    usual_peak, usual_level = np.median(peak), np.median(level)
    # The level shows that the whole sample is scaled, and not one cell.
    larger = (peak >= TIMES_LARGER * usual_peak) & (level >= TIMES_LARGER * usual_level)
    if (peak % 1 == 0).all() and ((peak > 1) & (peak < 255)).any():
        larger &= peak != 255  # the label that segmentation losses ignore
    if 0 < larger.sum() <= len(rows) / 3 and level[larger].min() >= GAP * np.quantile(level[~larger], 0.99):
        yield Outliers("larger", field, rows[larger], rows[~larger], usual_peak * GAP)
    # Quiet recordings and blank slices are healthy, so only pictures whose range is otherwise steady count.
    smaller = (peak <= usual_peak / TIMES_SMALLER) & (level <= usual_level / TIMES_SMALLER)
    smaller &= (statistics["low"] < statistics["high"]) & column.where(_is_picture)[rows]
    if 0 < smaller.sum() <= len(rows) / 3 and np.quantile(peak[~smaller], 0.02) >= usual_peak / GAP:
        yield Outliers("smaller", field, rows[smaller], rows[~smaller], usual_peak / GAP)


def _is_picture(form: Form) -> bool:
    return sum(size > 4 for size in form.shape) >= 2
