"""Counts a field's samples by size on each axis, and by whatever else they differ in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nbhelpers.checks.values.intensities import are_finite
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.plots.measurements import MOST_AXES, Measurement
from nbhelpers.plots.values import distinct_labels
from nbhelpers.report.results import Results
from nbhelpers.scan.columns import ABSENT, Column

MOST_NAMED = 7
"""Up to this many different values get a labelled bar each; more are binned."""
BINS = 24


@dataclass(frozen=True, eq=False)
class Histogram:
    title: str
    labels: list[str]
    bars: np.ndarray
    """For each row, its bar; -1 where it is in none."""
    ends: tuple[str, str] | None = None
    """Where the bars are bins, the least and the greatest value in those."""
    outer: tuple[bool, bool] = (False, False)
    """Whether the first bar, and the last, lie beyond the bins. The axis is broken there."""
    subject: Literal["types", "shapes", "values"] = "values"
    blamed: np.ndarray | None = None
    """For each row, whether it is blamed for this field."""

    @cached_property
    def counts(self) -> list[int]:
        return self._count(self.bars).tolist()

    @cached_property
    def marked(self) -> list[bool]:
        """For each bar, whether most of its samples are culprits."""
        culprits = self.bars[:0] if self.blamed is None else self.bars[self.blamed]
        return (2 * self._count(culprits) > self.counts).tolist()

    def _count(self, bars: np.ndarray) -> np.ndarray:
        return np.bincount(bars + 1, minlength=len(self.labels) + 1)[1:]

    def rows(self, bar: int) -> np.ndarray:
        return np.flatnonzero(self.bars == bar)


def histograms_of(results: Results, field: Field) -> list[Histogram]:
    if field not in results.scan.columns:
        return []
    findings = [each for each in results.findings if results.fields.at_fault(each) == field and each.severity != "note"]
    blamed = np.zeros(len(results.scan.state), bool)
    for finding in (each for each in findings if each.fails):
        blamed[results.plan.keys.rows(finding.indices)] = True
    wants_values = any(finding.kind in ("values", "step") for finding in findings)
    histograms = _histograms(results.scan.columns[field], results.scan.fine, wants_values)
    return [replace(histogram, blamed=blamed) for histogram in histograms]


def varying(histograms: list[Histogram]) -> list[Histogram]:
    """Those with more than one bar."""
    return [histogram for histogram in histograms if len(histogram.labels) > 1]


def subject_of(histograms: list[Histogram]) -> str:
    """What they count, for a title."""
    return words.listed([*dict.fromkeys(histogram.subject for histogram in histograms)]).capitalize()


def _histograms(column: Column, fine: np.ndarray, wants_values: bool) -> Iterator[Histogram]:
    if not fine.any():
        return
    forms, axes = column.forms, len(column.commonest().shape)
    used = np.bincount(column.ids[fine], minlength=len(forms)) > 0

    def by_form(title: str, values: list[Any]) -> Histogram:
        binned = _binned(title, np.where(used, np.array(values, float), np.nan))
        return replace(binned, bars=np.where(fine, binned.bars[column.ids], -1).astype(np.int8), subject="shapes")

    kinds = [
        "missing" if form == ABSENT else "None" if form.family == "none" else form.flaw or form.dtype or form.type
        for form in forms
    ]
    names = sorted({str(kind) for kind, occurs in zip(kinds, used, strict=True) if occurs})
    ranges = column.results(RANGE)
    if len(names) > 1 or (not axes and ranges is None):
        shown = names if len(names) <= MOST_NAMED else [*names[: MOST_NAMED - 1], "other"]
        codes = np.array([shown.index(kind) if kind in shown else len(shown) - 1 for kind in kinds], np.int8)
        yield Histogram("type", shown, np.where(fine, codes[column.ids], -1).astype(np.int8), subject="types")
    ranks = [len(form.shape) if form.is_array or form.shape else math.nan for form in forms]
    if len({rank for rank, occurs in zip(ranks, used, strict=True) if occurs and not math.isnan(rank)}) > 1:
        yield by_form("number of axes", ranks)
    for axis in range(min(axes, MOST_AXES)):
        sizes = [form.shape[axis] if len(form.shape) == axes else math.nan for form in forms]
        yield by_form(f"axis {axis}", sizes)
    if ranges is not None and (wants_values or not axes):
        low, high, finite = ranges["low"], ranges["high"], are_finite(ranges)
        present = fine & (column.ids > 0) & ~(low > high)
        if (present & ~finite).any():
            yield Histogram("values", ["finite", "NaN or inf"], np.where(present, ~finite, -1).astype(np.int8))
        elif axes and present.any():
            yield _binned("lowest value", np.where(present, low, np.nan))
            yield _binned("highest value", np.where(present, high, np.nan))
        if not axes and (present & finite).any():
            yield _binned("value", np.where(present, high, np.nan))


def histogram_of(measurement: Measurement, most_named: int = MOST_NAMED, usual: np.ndarray | None = None) -> Histogram:
    """The bins span the `usual` rows. Values beyond them get a bar at either end, so that they squeeze no others."""
    if not (labels := list(measurement.categories)):
        return _with_outer_bars(measurement, most_named, usual)
    if len(labels) > most_named:
        labels[most_named - 1 :] = [f"one of {len(labels) - most_named + 1:,} others"]
    bars = np.nan_to_num(measurement.values, nan=-1).clip(max=len(labels) - 1)
    return Histogram(measurement.title, labels, bars.astype(np.int8))


def _with_outer_bars(measurement: Measurement, most_named: int, usual: np.ndarray | None) -> Histogram:
    values = np.where(np.isfinite(measurement.values), measurement.values, np.nan)
    spanned = values[:0] if usual is None else values[usual & ~np.isnan(values)]
    low, high = (spanned.min(), spanned.max()) if spanned.size else (-np.inf, np.inf)
    inner = _binned(measurement.title, np.where((values < low) | (values > high), np.nan, values), most_named)
    bars, labels = inner.bars.copy(), inner.labels
    for outside, first in ((values > high, False), (values < low, True)):
        if outside.any():
            label = " to ".join(distinct_labels(np.unique([values[outside].min(), values[outside].max()])))
            bars[bars >= 0] += first
            bars[outside], labels = (0, [label, *labels]) if first else (len(labels), [*labels, label])
    outer = (bool((values < low).any()), bool((values > high).any())) if inner.ends else (False, False)
    return replace(inner, labels=labels, bars=bars, outer=outer)


def _binned(title: str, values: np.ndarray, most_named: int = MOST_NAMED) -> Histogram:
    known = np.isfinite(values)
    distinct = np.unique(values[known])
    bars = np.full(len(values), -1, np.int8)
    if len(distinct) <= most_named:
        bars[known] = np.searchsorted(distinct, values[known])
        return Histogram(title, distinct_labels(distinct), bars)
    whole = bool((distinct == distinct.round()).all()) and np.abs(distinct).max() < 2**53
    low, high = float(distinct[0]), float(distinct[-1])
    width = math.ceil((high - low + 1) / BINS) if whole else high / BINS - low / BINS
    count = math.ceil((high - low + 1) / width) if whole else BINS
    starts = low + width * np.arange(count, dtype=float)
    bars[known] = np.searchsorted(starts, values[known], side="right") - 1
    edges = distinct_labels(np.concatenate([starts, np.append(starts[1:] - whole, high)]))
    labels = [
        start if start == end else f"{start} to {end}" for start, end in zip(edges[:count], edges[count:], strict=True)
    ]
    return Histogram(title, labels, bars, (edges[0], edges[-1]))
