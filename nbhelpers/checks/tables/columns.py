"""Finds the fields that are tables, and names and compares their columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role
from nbhelpers.model.tables import Table

MIN_ROWS = 20
MIN_STEADY = 0.6
"""The correlation of a column's neighbouring rows from which on they follow one another in time."""


def table_of(evidence: Evidence, field: Field) -> Table | None:
    table, role = evidence.scan.columns[field].table, evidence.roles.get(field)
    return table if table and table.width and role and role.role is Role.UNKNOWN else None


def input_tables(evidence: Evidence) -> Iterator[tuple[Field, Table]]:
    for field, role in evidence.roles.items():
        is_input = not role.is_target and hint_of(field) not in (Hint.LATER, Hint.TARGET)
        if is_input and (table := table_of(evidence, field)):
            yield field, table


def required_tables(evidence: Evidence) -> list[tuple[Field, Table]]:
    evidence.require(tables := list(input_tables(evidence)), "No input was recognised as a row of features.")
    return tables


def named(columns: Any) -> str:
    """Such as "columns 3 and 7". They count from 0."""
    return f"column{'s' * (len(columns) > 1)} {words.listed(np.asarray(columns).tolist())}"


def finite_sorted(table: Table) -> list[np.ndarray]:
    return [each[np.isfinite(each)] for each in np.sort(table.values, axis=0).T]


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Kolmogorov-Smirnov distance of two sorted samples: 0 if they are alike, and 1 if they lie apart."""
    if not len(ours) or not len(theirs):
        return np.nan
    both = np.concatenate([ours, theirs])
    own, others = (each.searchsorted(both, "right") / len(each) for each in (ours, theirs))
    return float(np.abs(own - others).max())


def continues_in_time(ours: Table, theirs: Table) -> np.ndarray:
    """For each column, whether it changes little from row to row, and starts about where the other split's lies."""
    values, (low, high) = ours.in_order()[1], theirs.ends
    if len(values) < MIN_ROWS:
        return np.zeros(ours.width, bool)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(values - values.mean(axis=0, where=np.isfinite(values)), posinf=0, neginf=0)
        is_steady = (centred[1:] * centred[:-1]).sum(axis=0) > MIN_STEADY * (centred**2).sum(axis=0)
        return is_steady & (np.abs(values[0] - (low + high) / 2) <= high - low)
