"""A few samples are on another scale than the rest, such as 0 to 255 among 0 to 1."""

import math
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import Outliers, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.tables.columns import table_of
from nbhelpers.checks.values.intensities import MEASURES, are_finite, intensities_of, numeric_fields
from nbhelpers.measure.statistics import LEVEL, MIN_FOR_LEVEL, RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import FieldRole, Role

MIN_SAMPLES = 8
TIMES_LARGER, TIMES_SMALLER = 50, 100
TIMES_QUIETER = 3000
"""70 dB. Dividing by 32,768 once more takes 90 dB off, and a quiet recording is far louder than that."""
GAP = 8
"""Outliers differ from all other samples by at least this factor. That tells them from a long tail."""


def outliers_in(evidence: Evidence) -> Iterator[Outliers]:
    for field, rows, ranges in numeric_fields(evidence.scan):
        column = evidence.scan.columns[field]
        if (levels := column.results(LEVEL)) is not None and any(map(_has_a_scale, column.forms)):
            usable = are_finite(ranges) & column.where(_has_a_scale)[rows] & (levels["level"][rows] > 0)
            if usable.sum() >= MIN_SAMPLES:
                yield from _off_scale(evidence, field, rows[usable], ranges[usable], levels["level"][rows[usable]])


def _has_a_scale(form: Form) -> bool:
    """Token ids and counts are not scaled, and the scale of a few numbers cannot be judged."""
    continuous = "float" in form.dtype or len(form.shape) >= 2
    return form.is_array and continuous and math.prod(form.shape) >= MIN_FOR_LEVEL


def _off_scale(
    evidence: Evidence, field: Field, rows: np.ndarray, ranges: np.ndarray, level: np.ndarray
) -> Iterator[Outliers]:
    column, peak = evidence.scan.columns[field], np.maximum(-ranges["low"], ranges["high"])
    usual_peak, usual_level = np.median(peak), np.median(level)
    # The level, which is the median magnitude, shows that the whole sample is scaled and not just one value.
    larger = (peak >= TIMES_LARGER * usual_peak) & (level >= TIMES_LARGER * usual_level)
    may_be_padded = evidence.scan.randomness.is_random and evidence.roles.get(field, FieldRole()).role is Role.MASK
    if (peak % 1 == 0).all() and (may_be_padded or ((peak > 1) & (peak < 255)).any()):
        larger &= peak != 255  # the label that segmentation losses ignore, with which random crops are padded
    if 0 < larger.sum() <= len(rows) / 3 and level[larger].min() >= GAP * np.quantile(level[~larger], 0.99):
        yield Outliers("larger", field, rows[larger], rows[~larger], lambda value: value.peak > usual_peak * GAP)
    # Quiet recordings and blank slices are healthy, so a picture counts only where the range is otherwise steady.
    is_audio = evidence.roles.get(field, FieldRole()).role is Role.AUDIO
    times = TIMES_QUIETER if is_audio else TIMES_SMALLER
    smaller = (peak <= usual_peak / times) & (level <= usual_level / times) & (ranges["low"] < ranges["high"])
    if not is_audio and smaller.any():
        smaller &= column.where(_is_picture)[rows] & ~_are_dark(evidence, field, rows, level, peak.max())
    if 0 < smaller.sum() <= len(rows) / 3:
        rest = np.quantile(peak[~smaller], 0.02)
        if rest >= (GAP * peak[smaller].max() if is_audio else usual_peak / GAP):
            limit = usual_peak * GAP / times if is_audio else usual_peak / GAP
            yield Outliers("smaller", field, rows[smaller], rows[~smaller], lambda value: value.peak <= limit)


def _are_dark(evidence: Evidence, field: Field, rows: np.ndarray, level: np.ndarray, brightest: float) -> np.ndarray:
    """A dark picture holds the lowest of the 256 grey levels. One that was scaled twice has values between them."""
    values = intensities_of(evidence.scan, field)
    assert values
    low, high, mean, std = (each[np.searchsorted(values.rows, rows)] for each in values[1:5])
    step = 1 / 255 if brightest <= 1 else 1
    steps = np.array([low, high, level]) / step
    # A scanned page that was scaled twice spans 0 to 1 / 255, both grey levels. Its low deviation shows greys between.
    has_values_between = (high - low < 1.5 * step) & (std**2 < 0.95 * (mean - low) * (high - mean))
    return (np.abs(steps - steps.round()) < 1e-3).all(axis=0) & ~has_values_between & (brightest <= 255)


def _is_picture(form: Form) -> bool:
    return sum(size > 4 for size in form.shape) >= 2


def find(evidence: Evidence) -> Iterator[Finding]:
    for outliers in outliers_in(evidence):
        field, rows = outliers.field, evidence.blamed(outliers)
        ranges = evidence.scan.columns[field].by_measure[RANGE.name]
        usual = words.span(*(float(np.median(ranges[end][outliers.agreeing])) for end in ("low", "high")))
        if not len(rows):
            what = f"{words.named(field)} has far {outliers.aspect} values than the usual {usual}"
            yield evidence.by_chance("values", "warning", outliers.rows, what, field=field)
            continue
        odd = words.span(*ranges[int(rows[0])].tolist()[:2])
        were, use = ("was", "uses") if len(rows) == 1 else ("were", "use")
        step = "missed a scaling step, such as / 255" if outliers.aspect == "larger" else f"{were} scaled twice"
        yield evidence.blame(
            "values",
            "warning",
            rows,
            "is on another scale" + words.in_field(field),
            f"At {evidence.index(rows[0])}, {words.named(field)} holds {odd}; a typical sample holds {usual}."
            + " Most of its columns are off, and not just one." * bool(table_of(evidence, field)),
            f"Check whether {words.these(rows)} {step}, or {use} another unit. "
            f"Or {words.skip(rows, named_before=True)}.",
            field=field,
            repair=actions.Skip(),
        )


CHECK = Check(
    "off_scale",
    "samples on another scale than the rest",
    Stage.SCALE,
    find,
    kinds=("values",),
    measures=[*MEASURES, LEVEL],
    rereads=lambda evidence: suspicions(outliers_in(evidence)),
)
