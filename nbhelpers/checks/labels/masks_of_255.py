"""Masks of 0 and 255, as image files store them, among masks of 0 and 1."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import label_check, require_fields, results_of
from nbhelpers.measure.label_counts import LABEL_COUNTS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkValues
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role

MIN_BINARY = 0.9
CLEAR_MAJORITY = 2 / 3


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, role in require_fields(evidence, Role.MASK):
        rows, counts = results_of(evidence.scan, field, LABEL_COUNTS)
        filled = counts["foreground"] > 0
        rows, counts = rows[filled], counts[filled]
        values, distinct = counts["values"], counts["distinct"]
        is_binary = ((distinct == 1) | ((distinct == 2) & (values[:, 0] == 0))) & (counts["fractions"] == 0)
        ones, full = (rows[is_binary & (values.max(axis=1) == value)] for value in (1, 255))
        # Beside another class, 255 is the label that segmentation losses ignore.
        ignores = ((values == 255).any(axis=1) & (values == 1).any(axis=1)).any()
        if not len(full) or ignores or len(ones) + len(full) < MIN_BINARY * len(rows) or not role.is_target:
            continue
        if len(ones):
            yield _mixed(evidence, field, ones, full, len(ones) + len(full) == len(rows))
        elif len(full) == len(rows):
            yield Finding(
                "labels",
                "note",
                f"The masks in {words.named(field)} hold 0 and 255. Losses take 0 and 1: cross-entropy raises on 255, "
                "and binary cross-entropy and Dice give nonsense.",
                "Use `mask > 0`, unless your training step already does.",
                field=field,
                headline="the masks hold 255 in place of 1",
            )


def _mixed(evidence: Evidence, field: Field, ones: np.ndarray, full: np.ndarray, all_binary: bool) -> Finding:
    message = (
        f"The masks in {words.named(field)} hold 0 and 255 in {words.count(len(full), 'sample')}, and 0 and 1 in "
        f"{len(ones):,}. No one way of scaling is right for both."
    )
    rows, value, usual = (ones, 1, 255) if len(full) >= CLEAR_MAJORITY * (len(ones) + len(full)) else (full, 255, 1)
    # Where most hold 255, the training step may divide by it, and clipping would spoil that.
    can_clip = value == 255 and all_binary and evidence.form(field, rows[0]).is_array
    return evidence.blame(
        "labels",
        "warning",
        rows,
        f"has a mask of {value} in place of {usual}" + words.in_field(field),
        message,
        "Make every mask 0 and 1 as it is read, with `mask > 0` or `mask.clip(0, 1)`.",
        field=field,
        repair=actions.CallMethod("clip", (0, 1)) if can_clip else None,
        highlight=MarkValues((value,)),
    )


CHECK = label_check(
    "masks_of_255", "masks of 0 and 255 among masks of 0 and 1", find, explains=("stray_mask_values", "off_scale")
)
