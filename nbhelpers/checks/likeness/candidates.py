"""Picks the pairs that are worth reading again: those whose signatures are far closer than their neighbours'.

Look-alikes are close too, but to many others alike. Frames and slices are close in a chain, and copies in a small
group that has no other member.
"""

from typing import NamedTuple

import numpy as np

from nbhelpers.checks.likeness.neighbours import EXHAUSTIVE, nearest
from nbhelpers.checks.likeness.signed import keys_of

MAX_NEIGHBOURS, MAX_GROUP = 16, 4
MAX_RATIO = 0.7
RESOLUTION = 1e-4
"""The distance that rounding gives two signatures."""


class Candidates(NamedTuple):
    """Places among the vectors, likeliest pair first."""

    ours: np.ndarray
    theirs: np.ndarray
    rivals: np.ndarray
    """For each pair, two samples of their side that are like ours and are taken to be no copies. -1 for none."""
    distances: np.ndarray
    ratios: np.ndarray
    """Of the pair's distance to a rival's."""

    def only(self, chosen: np.ndarray | slice) -> "Candidates":
        return Candidates(*(each[chosen] for each in self))

    def of_rows(self, ours: np.ndarray, theirs: np.ndarray) -> "Candidates":
        """With these rows in place of the places."""
        return self._replace(
            ours=ours[self.ours], theirs=theirs[self.theirs], rivals=np.append(theirs, -1)[self.rivals]
        )

    def likeliest_first(self) -> "Candidates":
        return self.only(np.argsort(self.ratios, kind="stable"))


def between(
    ours: np.ndarray, theirs: np.ndarray, turns: np.ndarray | None, max_distance: float, resolution: float = RESOLUTION
) -> Candidates:
    distinct = np.sort(np.unique(keys_of(theirs), return_index=True)[1])
    count = int(np.clip(len(distinct) // 6, 2, MAX_NEIGHBOURS))
    places, distances = nearest(ours, theirs[distinct], count, turns, 64 * EXHAUSTIVE)
    ratios = distances[:, 0].clip(resolution) / distances[:, -1].clip(resolution, 1)
    own = np.flatnonzero((ratios <= MAX_RATIO) & (distances[:, 0] <= max_distance))
    places = np.append(distinct, -1)[places[own][:, [0, (count + 1) // 2, -1]]]
    return Candidates(own, places[:, 0], places[:, 1:], distances[own, 0], ratios[own]).likeliest_first()


def within(
    vectors: np.ndarray, turns: np.ndarray | None, max_distance: float, resolution: float = RESOLUTION
) -> Candidates:
    """Pairs each member of a group with the first."""
    _, distinct, same, repeats = np.unique(keys_of(vectors), return_index=True, return_inverse=True, return_counts=True)
    places, distances = nearest(vectors[distinct], None, MAX_GROUP + 2, turns)
    _make_mutual(places, distances)
    distances = distances.clip(resolution, 1)
    # Each vector's group is itself and its neighbours up to the widest gap. Equal vectors need no neighbour.
    inner = np.column_stack([np.where(repeats > 1, resolution, np.inf), distances[:, : MAX_GROUP - 1]])
    gaps = np.where(inner <= max_distance, inner / distances[:, :MAX_GROUP], np.inf)
    gaps[:, 0] = np.maximum(gaps[:, 0], np.where(gaps[:, 1:].min(axis=1) < 0.1, 0.1, 0))
    sizes, ratios = gaps.argmin(axis=1), gaps.min(axis=1)
    members = np.column_stack([np.arange(len(places)), places[:, : MAX_GROUP - 1]])
    members = np.where(np.arange(MAX_GROUP) <= sizes[:, None], members, members[:, :1])
    firsts = distinct[members].min(axis=1)
    is_closed = ((firsts[members] == firsts[:, None]) & (sizes[members] == sizes[:, None])).all(axis=1)
    is_closed &= (repeats[members] * (np.arange(MAX_GROUP) <= sizes[:, None])).sum(axis=1) <= MAX_GROUP
    ratios = ratios[members].max(axis=1)
    ours = np.flatnonzero((is_closed & (ratios <= MAX_RATIO))[same] & (firsts[same] != np.arange(len(same))))
    each = same[ours]
    rivals = np.append(distinct, -1)[np.take_along_axis(places[each], sizes[each, None] + [0, 2], 1)]
    return Candidates(ours, firsts[each], rivals, inner[each, sizes[each]], ratios[each]).likeliest_first()


def _make_mutual(places: np.ndarray, distances: np.ndarray) -> None:
    """The index may find a pair from only one of its ends. The other end then gets it as its nearest too."""
    ours = np.flatnonzero((places[:, 0] >= 0) & (distances[:, 0] < distances[places[:, 0], 0] - 0.01))
    theirs = places[ours, 0]
    for table, first in (places, ours), (distances, distances[ours, 0]):
        table[theirs] = np.column_stack([first, table[theirs, :-1]])
