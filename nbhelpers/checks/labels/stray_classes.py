"""A class far outside the others, or a stray -1. The loss then raises "Target 333 is out of bounds"."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.strays import are_rare, strays_among
from nbhelpers.checks.labels.targets import (
    MEASURES,
    fields_with,
    held_values,
    label_check,
    listed,
    require_fields,
    results_of,
)
from nbhelpers.measure.box_extents import BOX_COLUMNS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.model.records import Field
from nbhelpers.model.roles import IGNORE_INDEX, FieldRole, Role


def find(evidence: Evidence) -> Iterator[Finding]:
    boxes = [(field, role) for field, role in fields_with(evidence, Role.BOXES) if has_class_column(role)]
    for field, role in [*fields_with(evidence, Role.CLASS), *boxes] if boxes else require_fields(evidence, Role.CLASS):
        rows, values = column_classes(evidence, field) if has_class_column(role) else held_values(evidence.scan, field)
        distinct, counts = np.unique(values, return_counts=True)
        total = int(np.count_nonzero(np.bincount(rows)))
        for odd, classes, sure in _odd_values(distinct, counts, total, role):
            held = np.isin(values, odd)
            blamed = np.unique(rows[held])
            yield _finding(
                evidence, field, blamed, values[held & (rows == blamed[0])], classes, sure and role.is_target
            )


def has_class_column(role: FieldRole) -> bool:
    return role.box_format is not None and role.box_format.class_column is not None


def column_classes(evidence: Evidence, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """A (row, class) for the lowest and the highest class among each sample's boxes."""
    format = evidence.roles[field].box_format
    assert format
    rows, columns = results_of(evidence.scan, field, BOX_COLUMNS)
    low, high = (columns[end][:, format.class_column].astype(float) for end in ("low", "high"))
    rows, values = np.concatenate([rows, rows[high > low]]), np.concatenate([low, high[high > low]])
    return rows[np.isfinite(values)], values[np.isfinite(values)]


def _odd_values(
    distinct: np.ndarray, counts: np.ndarray, total: int, role: FieldRole
) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    classes = distinct[distinct >= 0]
    if strays := strays_among(distinct, counts, total):
        classes = strays.classes
        yield strays
    if len(classes) < 2:  # -1 and 1 are two classes
        return
    negative = (distinct < 0) & (distinct != IGNORE_INDEX)
    if are_rare(counts[negative].sum(), total):
        yield distinct[negative], classes, not role.belongs_to  # among boxes, -1 may mark a region to ignore
    if classes[-1] == 255 and classes[-2] < 128 and are_rare(counts[distinct == 255].sum(), total):
        yield classes[-1:], classes[:-1], False


def _finding(
    evidence: Evidence, field: Field, rows: np.ndarray, first: np.ndarray, classes: np.ndarray, sure: bool
) -> Finding:
    place = "the class column of " * has_class_column(evidence.roles[field]) + words.named(field)
    message = (
        f"At {evidence.index(rows[0])}, {place} holds {listed(first)}. "
        f"The other samples hold the classes {listed(classes)}."
    )
    if sure:
        message += " A loss that takes class numbers will raise on it, and on a GPU that is a device-side assert."
        remedy = "Correct the label at its source; it may be a typing error or a code for a missing value."
    else:
        remedy = "If it is a rare class, or a value that your loss ignores, all is well. If not, correct it."
    predicate = f"has a class {'outside' if sure else 'apart from'} the others" + words.in_field(field)
    remedy += f" Or {words.skip(rows)}."
    severity: Severity = "warning" if sure else "note"
    return evidence.blame("labels", severity, rows, predicate, message, remedy, field=field, repair=actions.Skip())


CHECK = label_check("stray_classes", "a class far outside the others, or a stray -1", find, (*MEASURES, BOX_COLUMNS))
