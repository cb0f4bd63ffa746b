"""Masks that were resized like photos, which leaves values between the classes along every edge."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.targets import Suspects, label_check, results_of
from nbhelpers.measure.label_counts import LABEL_COUNTS
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkFractions
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import Role

MIN_WHOLE_LEVELS = 6
_NEAREST = "Resize and rotate masks with nearest-neighbour interpolation, and store them as PNG, not JPEG."


def _are_blurred(counts: np.ndarray, high: Any) -> np.ndarray:
    """Interpolation leaves ramps: values that rise step by step across an edge.

    Label smoothing gives fractions but no ramps, and a thin structure gives ramps but few distinct values.
    """
    with_fractions = (counts["fractions"] > 0) & (counts["ramps"] > 0.1 * counts["edges"])
    rounded = (counts["distinct"] >= MIN_WHOLE_LEVELS) & (counts["ramps"] > 0.35 * counts["edges"])
    # JPEG leaves noise just above 0 and just below 255.
    noisy = (high == 255) & (counts["distinct"] > 24) & (counts["values"][..., 5] == 5)
    rounded |= noisy & (counts["ramps"] > 0.12 * counts["edges"])
    return with_fractions | (rounded & (counts["edges"] < 0.6))


def _shows(field: Field, reading: Mapping[Field, Value]) -> bool:
    counts = reading[field].results.get(LABEL_COUNTS.name)
    return counts is not None and bool(_are_blurred(counts, reading[field].high))


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    for field, role in targets.fields_with(evidence, Role.MASK):
        rows, counts = results_of(evidence.scan, field, LABEL_COUNTS)
        if not len(rows):
            continue
        highs = evidence.scan.columns[field].by_measure[RANGE.name]["high"][rows]
        blurred, filled = _are_blurred(counts, highs), counts["foreground"] > 0
        # Among masks with many classes, a few look like ramps by chance.
        is_clear = counts["fractions"][blurred].any() or np.median(counts["distinct"]) <= 3
        if role.is_target and blurred.any() and (is_clear or blurred.sum() > filled.sum() / 2):
            yield Suspects("blurred", field, rows[blurred], int(filled.sum()), partial(_shows, field), (LABEL_COUNTS,))


def find(evidence: Evidence) -> Iterator[Finding]:
    targets.require_fields(evidence, Role.MASK)
    for suspects in suspects_in(evidence):
        field, column = suspects.field, evidence.scan.columns[suspects.field]
        counts, highs = (column.by_measure[each.name][suspects.rows] for each in (LABEL_COUNTS, RANGE))
        highest, in_floats = float(np.median(highs["high"])), bool(counts["fractions"].any())
        few = len(suspects.confirmed(evidence)) and len(suspects.rows) <= suspects.total / 3
        named = hint_of(field) in (Hint.MASK, Hint.CLASS)
        if in_floats:
            example = counts["least_fraction"][counts["fractions"] > 0][0]
            what, sure = f"holds fractions such as {example:.3g}", few or (highest > 1 and named)
            sure = sure or bool(np.mean(np.isin(highs["high"], np.arange(2, 255))) > 0.5)
        else:
            what, sure = f"holds {counts['distinct'][0]} values or so", named and highest > 127
        is_soft = in_floats and highest <= 1
        yield suspects.finding(
            evidence,
            "warning" if sure else "note",
            "has a blurred mask",
            f"In {suspects.share}, {words.named(field)} {what}, along the edges of its regions. Interpolation does "
            "that, and a value between two classes is neither of them.",
            _NEAREST + " If soft edges are meant, and your loss takes probabilities, all is well." * is_soft,
            highlight=MarkFractions() if in_floats else None,
        )


CHECK = label_check(
    "blurred_masks",
    "values left in masks by interpolation",
    find,
    suspects=suspects_in,
    explains=("stray_mask_values", "off_scale"),
)
