"""Tells the rows of a table that were copied into both splits from rows that are equal by chance.

Where rows are equal by chance, many more are nearly equal. Copies have no such neighbours.
"""

import math
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.checks.splits.matching import Keyed
from nbhelpers.measure.base import Draw, DrawMeasure
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.measure.hashes import digest
from nbhelpers.model.roles import SIGNALS
from nbhelpers.model.unique import unique
from nbhelpers.scan.needs import Draws

FALSE_ALARM_CHANCE = 0.002
MAX_READ = 400
MAX_COLUMNS = 1024
MAX_MEAN_REPEATS = 8
"""With more, the inputs come from a short list, and both splits are bound to hold all of it."""
FAR = 6
"""Columns in which a row differs from every other, from which on its twin is no coincidence."""
MIN_FAR = 0.9
"""The share of rows that have to be so far from the others. Where many have a neighbour, any may have a twin."""


class AsRow(DrawMeasure[np.ndarray]):
    """A sample's inputs as one row of numbers. A text counts as one column, and NaN is made equal to NaN."""

    name = "inputs as a row"

    def __init__(self, evidence: Evidence) -> None:
        self._fields = matching.inputs_of(evidence)

    def of(self, draws: list[Draw]) -> np.ndarray:
        parts = []
        for part, value in walk(draws[0].sample):
            if part.field in self._fields:
                numbers = numbers_of(value, part.form)
                parts.append([digest(ascii(value)) % 2**32] if numbers is None else numbers.ravel())
        row = np.concatenate(parts, dtype=float)[:MAX_COLUMNS]
        return np.nan_to_num(row, nan=-1e300, posinf=1e300, neginf=-2e300)


def rows_to_compare(evidence: Evidence, other: Evidence, ours: Keyed, theirs: Keyed) -> Iterator[Draws]:
    """Some distinct rows, those with a twin first. A scan keeps no columns, so they are read again."""
    twins = np.intersect1d(unique(ours.keys), unique(theirs.keys), assume_unique=True)
    if not len(twins) or matching.is_rich(evidence) or matching.is_rich(other):
        return
    keys, places = np.unique(ours.keys, return_index=True)
    chosen = np.argsort(~np.isin(keys, twins), kind="stable")[: MAX_READ * 3 // 4]
    yield Draws(AsRow(evidence), ours.rows[places[chosen]].tolist())
    rest = theirs.only(~np.isin(theirs.keys, keys[chosen]))
    rows = rest.rows[np.unique(rest.keys, return_index=True)[1]][: MAX_READ - len(chosen)]
    yield Draws(AsRow(other), rows.tolist(), of_other_split=True)


def copied(evidence: Evidence, other: Evidence, ours: Keyed, theirs: Keyed, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, which have an equal in the other split, whether that is more than chance."""
    every = np.ones(len(rows), bool)
    if any(evidence.roles[field].role in SIGNALS for field in matching.inputs_of(evidence)):
        return every
    keys = ours.keys[np.searchsorted(ours.rows, rows)]
    distinct, counts = np.unique(np.concatenate([ours.keys, theirs.keys]), return_counts=True)
    if counts.mean() <= MAX_MEAN_REPEATS:
        # One row that is far commoner than any other is a default, as where every missing value was filled in.
        second, first = np.sort(np.append(counts, 1))[-2:]
        is_default = (keys == distinct[counts.argmax()]) & (first >= max(MAX_MEAN_REPEATS, 4 * second))
        if matching.is_rich(evidence) or matching.is_rich(other):
            return ~is_default
        if (found := _unlike_the_rest(evidence, other, ours, theirs, keys)) is not None and (found & ~is_default).any():
            return found & ~is_default
    sizes = np.array([len(ours.rows), len(theirs.rows)], float)
    repeats = sum(float((side.sharing() - 1).sum()) / 2 for side in (ours, theirs))
    return every & _is_far_above(len(rows), (repeats + 0.5) / max((sizes * (sizes - 1) / 2).sum(), 1) * sizes.prod())


def _is_far_above(found: int, expected: float) -> bool:
    """By Chernoff's bound on the tail of a Poisson distribution."""
    return found > expected and found - expected - found * math.log(found / expected) < math.log(FALSE_ALARM_CHANCE)


def _unlike_the_rest(
    evidence: Evidence, other: Evidence, ours: Keyed, theirs: Keyed, keys: np.ndarray
) -> np.ndarray | None:
    """None if the rows could not be read again."""
    read: dict[np.uint64, np.ndarray] = {}
    for side, keyed in (evidence, ours), (other, theirs):
        drawn = side.scan.draw_records(AsRow(side))
        read |= {keyed.keys[np.searchsorted(keyed.rows, row)]: values for row, values in drawn.items()}
    if len(read) < 2 * MAX_MEAN_REPEATS or len({len(row) for row in read.values()}) > 1:
        return None
    table = np.array(list(read.values()))
    differing, agreeing = np.empty((len(table), len(table)), int), np.zeros(table.shape[1])
    for place, row in enumerate(table):
        equal = table == row
        differing[place], agreeing = (~equal).sum(axis=1), agreeing + equal.sum(axis=0) - 1
    np.fill_diagonal(differing, MAX_COLUMNS)
    pairs = len(table) * (len(table) - 1)
    if (np.ptp(table, axis=0) > 0).sum() > 2:
        # Chance makes two rows equal less often than it makes them nearly equal, or equal in any one column.
        chance = (min((differing <= 2).sum(), agreeing.min()) + 2) / pairs
        if _is_far_above(len(unique(keys)), chance * len(ours.rows) * len(theirs.rows)):
            return np.ones(len(keys), bool)
    is_far = differing.min(axis=1) >= FAR
    return np.isin(keys, np.array(list(read), np.uint64)[is_far & (is_far.mean() >= MIN_FAR)])
