"""A table's columns are in another order or on another scale than in the other split, or have left its range."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.checks.tables.columns import MIN_ROWS, continues_in_time, distance, finite_sorted, input_tables, named
from nbhelpers.measure.tables import COLUMNS
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.tables import Table

ALIKE, UNLIKE = 1.9, 2.3
"""Scaled distances, which samples of one distribution exceed once in 700 times and once in 20,000."""
MIN_APART = 0.35
"""The distance from which on a difference matters, however sure it is."""
OTHER_SCALE, OTHER_SCALE_INSIDE = 8, 50
"""The second is for values inside the other split's range, as those of a dry season are."""
MOST_TRIED = 40
MIN_OUTSIDE = 0.2


def _noise(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.sqrt(1 / len(ours) + 1 / len(theirs)))


def _are_unlike(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if min(len(ours), len(theirs)) < MIN_ROWS:
        return False
    return distance(ours, theirs) > max(UNLIKE * _noise(ours, theirs), MIN_APART)


def _moved(ours: list[np.ndarray], theirs: list[np.ndarray], unlike: list[int]) -> dict[int, int]:
    """Maps each column that differs between the splits to the other split's column that it resembles."""
    moved = {}
    for column in unlike[:MOST_TRIED]:
        other = min(unlike, key=lambda each: distance(ours[column], theirs[each]))
        if distance(ours[column], theirs[other]) < min(ALIKE * _noise(ours[column], theirs[other]) + 0.05, MIN_APART):
            moved[column] = other
    # Two flags also change places where a later period has more of the one and less of the other.
    has_many_values = any(len(np.unique(ours[column])) > 2 for column in moved)
    return moved if has_many_values and len(set(moved.values())) >= max(2, min(len(unlike), MOST_TRIED) / 3) else {}


def _is_rescaled(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Both its size and its spread differ, or its size does by far. A shift in time changes mostly one of them."""
    sizes = np.array([np.quantile(np.abs(each), 0.75) for each in (ours, theirs)])
    spreads = np.array([np.ptp(np.quantile(each, [0.1, 0.9])) for each in (ours, theirs)])
    if not sizes.all() or not spreads.all():
        return False
    large = sizes.argmax()
    size, spread = sizes[large] / sizes[1 - large], spreads[large] / spreads[1 - large]
    if large and theirs[0] <= ours[0] and ours[-1] <= theirs[-1]:
        return bool(size >= OTHER_SCALE_INSIDE)
    return bool(size >= OTHER_SCALE and (spread >= OTHER_SCALE / 2 or size >= 1.5 * OTHER_SCALE))


def _is_standardised(table: Table) -> bool:
    with np.errstate(all="ignore"):
        return bool((np.abs([table.values.mean(axis=0), table.values.std(axis=0) - 1]) < 0.3).all())


def _compared(field: Field, table: Table, other: Table) -> Iterator[Finding]:
    ours, theirs = finite_sorted(table), finite_sorted(other)
    unlike = [column for column in range(table.width) if _are_unlike(ours[column], theirs[column])]
    in_time, where = continues_in_time(table, other), words.named(field)

    one_is_raw = table.width > 2 and any(
        _is_standardised(a) and (b.ends[0] >= 0).all() for a, b in ((table, other), (other, table))
    )

    def contrast(column: int) -> str:
        own, others = (words.span(each[column][0], each[column][-1]) for each in (ours, theirs))
        return f"Column {column} of {where} holds {own} here, and {others} in the other split."

    if (moved := _moved(ours, theirs, unlike)) and not in_time[list(moved)].all():
        column, match = next(iter(moved.items()))
        yield Finding(
            "drift",
            "warning",
            f"{contrast(column)} It looks like column {match} there. Out of place are {named(list(moved))}.",
            "Pick the columns by name from one list in both splits, as in frame[columns]. After pd.get_dummies, use "
            "reindex(columns=...).",
            field=field,
            headline=f"the columns of {where} are in another order than in the other split",
        )
    elif rescaled := [
        each for each in unlike if not in_time[each] and (one_is_raw or _is_rescaled(ours[each], theirs[each]))
    ]:
        yield Finding(
            "drift",
            "warning",
            contrast(rescaled[0]),
            "Check the unit, and apply the scaler that was fitted on the training split to both.",
            field=field,
            headline=f"{where} is on another scale than in the other split, in {named(rescaled)}",
        )
    else:
        low, high = other.ends
        outside = [
            each for each in unlike if np.mean((ours[each] < low[each]) | (ours[each] > high[each])) > MIN_OUTSIDE
        ]
        if outside:
            trend = " It goes on from there, as a trend does." * bool(in_time[outside[0]])
            yield Finding(
                "drift",
                "note",
                f"{contrast(outside[0])}{trend} A model seldom predicts well outside the range that it has seen.",
                "For a trend, give the model changes from step to step, or scale each window by its own values.",
                field=field,
                headline=f"{where} leaves the other split's range in {named(outside)}",
            )


def table_pairs(evidence: Evidence, other: Evidence) -> Iterator[tuple[Field, Table, Table]]:
    ours, theirs = dict(input_tables(evidence)), dict(input_tables(other))
    for field, their_field in shared_fields(evidence, other):
        if field in ours and their_field in theirs and ours[field].width == theirs[their_field].width:
            yield field, ours[field], theirs[their_field]


def find(evidence: Evidence) -> Iterator[Finding]:
    pairs = list(table_pairs(evidence, other_split(evidence)))
    evidence.require(pairs, "The splits share no row of features.")
    for field, table, other in pairs:
        yield from _compared(field, table, other)


def _in_the_same_field(own: Finding, later: Finding) -> Finding | None:
    if own.field != later.field:
        return None
    return own if own.severity == "warning" else replace(later, message=f"{later.message} {own.message}")


CHECK = Check(
    "column_drift",
    "columns in another order, on another scale or out of range",
    Stage.DRIFT,
    find,
    [COLUMNS],
    kinds=("drift",),
    explains={"scale_drift": _in_the_same_field},
)
