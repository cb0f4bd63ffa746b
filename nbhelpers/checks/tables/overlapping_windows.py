"""Windows of one series are in both splits, so that steps which validation has to predict were seen in training.

A window's target follows its input. So it has been seen if a training window overlaps that input and starts later, or
if a training target overlaps it. An input that only reaches back into the training period is healthy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.tables import ANCHORS, PLACE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterpart, Counterparts
from nbhelpers.model.records import Field
from nbhelpers.model.unique import unique
from nbhelpers.scan.table import Scan

MIN_OVERLAPPING = 0.1
"""The share of windows that overlap another. With fewer, they were not cut from one series with a stride."""
MAX_REPEATS = 1.5
"""How often a stretch may be at the same place of a window, on average. Beyond that the series repeats itself."""
PAIRS_KEPT = 100


class Stretches(NamedTuple):
    """Each is two neighbouring anchors of a window, with the steps between them. One alone may match by chance."""

    rows: np.ndarray
    keys: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, scan: Scan, field: Field) -> "Stretches":
        rows, anchors = _anchors(scan, field)
        hashes, places = anchors & ~PLACE, (anchors & PLACE).astype(np.int64)
        keys = hashes[:, :-1] * np.uint64(3) + hashes[:, 1:] + np.diff(places).astype(np.uint64)
        return cls(rows.repeat(keys.shape[1]), keys.ravel(), places[:, :-1].ravel())

    @property
    def _placed(self) -> int:
        return len(unique(self.keys * np.uint64(5) + self.places.astype(np.uint64)))

    def are_of_windows(self) -> bool:
        return 0 < MIN_OVERLAPPING * (placed := self._placed) <= placed - len(unique(self.keys))

    def are_periodic(self) -> bool:
        return len(self.keys) > MAX_REPEATS * self._placed


def _anchors(scan: Scan, field: Field) -> tuple[np.ndarray, np.ndarray]:
    column = scan.columns[field]
    if (results := column.results(ANCHORS)) is None:
        return np.zeros(0, np.intp), np.zeros((0, 2), np.uint64)
    rows = np.flatnonzero(scan.fine & column.measured(ANCHORS) & (results["anchors"][:, 0] > 0))
    return rows, results["anchors"][rows]


def _matches(ours: Stretches, theirs: Stretches, only_later: bool) -> dict[int, int]:
    """By our row, one of theirs that shares a stretch. The same stretch comes earlier in a window that starts later."""
    order = np.lexsort((theirs.places, theirs.keys))
    first = order[np.minimum(np.searchsorted(theirs.keys[order], ours.keys), len(order) - 1)]
    found = (theirs.keys[first] == ours.keys) & ((theirs.places[first] < ours.places) | (not only_later))
    return dict(zip(ours.rows[found].tolist(), theirs.rows[first[found]].tolist(), strict=True))


def _repeats_input(scan: Scan, target: Field, source: Field) -> bool:
    """As a target does that is the input shifted by one, or that begins with the input's last steps."""
    (rows, own), (other_rows, others) = _anchors(scan, target), _anchors(scan, source)
    _, here, there = np.intersect1d(rows, other_rows, return_indices=True)
    return bool((own[here, :, None] & ~PLACE == others[there, None] & ~PLACE).any())


def _seen(evidence: Evidence, other: Evidence) -> Iterator[tuple[Field, dict[int, int]]]:
    pairs = [
        (field, ours, theirs)
        for field, their_field in shared_fields(evidence, other)
        if len((ours := Stretches.of(evidence.scan, field)).keys)
        and len((theirs := Stretches.of(other.scan, their_field)).keys)
        and theirs.are_of_windows()
        and not theirs.are_periodic()
    ]
    evidence.require(pairs, "The other split's samples are no overlapping windows of a series that never repeats.")
    (source, ours, theirs), *later = pairs
    yield source, _matches(ours, theirs, only_later=True)
    targets = [each for each in later if hint_of(each[0]) in (Hint.TARGET, Hint.LATER) or "future" in (each[0] or "")]
    for field, ours, theirs in targets[:1]:  # further ones are calendars and the like
        if not _repeats_input(evidence.scan, field, source):
            yield field, _matches(ours, theirs, only_later=False)


def find(evidence: Evidence) -> Iterator[Finding]:
    other = other_split(evidence)
    found = list(_seen(evidence, other))
    if seen := dict(sorted(pair for _, pairs in found for pair in pairs.items())):
        pairs = [
            Counterpart(evidence.scan.index(row), other.scan.index(match), str(other.origin(match)))
            for row, match in list(seen.items())[:PAIRS_KEPT]
        ]
        yield evidence.blame(
            "leak",
            "warning",
            list(seen),
            "has its target inside a window of the other split",
            f"The window at index {words.key(pairs[0].index)} overlaps index {words.key(pairs[0].other_index)} of the "
            f"other split, which reaches into the steps to predict. That holds for at least {len(seen):,} of "
            f"{words.count(evidence.read, 'sample')}. The model has trained on those steps, so the score is too good.",
            "Cut the series at a point in time first, and then make the windows of each part. Validation inputs may "
            "start before the cut, but their targets may not.",
            field=next(field for field, each in found if each),
            highlight=Counterparts(tuple(pairs), other_split=True),
            details=[("matches", pairs[0].other_origin)],
        )


CHECK = Check(
    "overlapping_windows", "windows in time that both splits share", Stage.COPIES, find, [ANCHORS], kinds=("leak",)
)
