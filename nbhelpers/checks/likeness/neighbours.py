"""The nearest neighbours of vectors by their angle, through an inverted-file index that knows every orientation.

The vectors are put into lists around centroids, each in the orientation that is nearest to its centroid. A query is
compared only with the few lists that it is nearest to, in any orientation.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

EXHAUSTIVE = 2**23
"""Up to this many comparisons are quicker than building an index."""
_AT_ONCE = 2**20
"""About so many cosines are held at once."""
_TRAINED_ON, _ROUNDS = 16, 2


class Neighbours(NamedTuple):
    """For each query, nearest first. Where there are too few, the place is -1 and the distance is over 2."""

    places: np.ndarray
    distances: np.ndarray
    """One minus the cosine."""


def nearest(
    queries: np.ndarray,
    base: np.ndarray | None,
    count: int,
    turns: np.ndarray | None = None,
    exhaustive: float = EXHAUSTIVE,
) -> Neighbours:
    """Without a `base`, the queries' neighbours among themselves. `turns` holds a matrix for each orientation.

    >>> nearest(np.array([[1, 0], [0, 1], [9, 1]]), None, 1).places.ravel().tolist()
    [2, 2, 0]
    """
    is_within, base = base is None, queries if base is None else base
    found = Neighbours(np.full((len(queries), count), -1, np.int32), np.full((len(queries), count), 3, np.float32))
    if len(queries) * len(base) * (1 if turns is None else len(turns)) <= exhaustive or len(base) < 256:
        parts = _compare_all(queries, base, count + is_within, turns)
    else:
        parts = _Index(base, turns).search(queries, count, is_within)
    for start, places, cosines in parts:
        if is_within:
            cosines[places == np.arange(start, start + len(places))[:, None]] = -2
        best = np.argsort(-cosines, axis=1)[:, :count]
        places, cosines = (np.take_along_axis(each, best, 1) for each in (places, cosines))
        where = slice(start, start + len(places)), slice(best.shape[1])
        found.places[where], found.distances[where] = np.where(cosines < -1.5, -1, places), np.maximum(1 - cosines, 0)
    return found


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)[:, None]
    return vectors


Parts = Iterator[tuple[int, np.ndarray, np.ndarray]]
"""The first of some queries, and the places and cosines of their candidates."""


def _compare_all(queries: np.ndarray, base: np.ndarray, count: int, turns: np.ndarray | None) -> Parts:
    if not len(base):
        return
    base, step, count = unit(base), max(_AT_ONCE // 4 // len(base), 32), min(count, len(base))
    for start in range(0, len(queries), step):
        some = unit(queries[start : start + step])
        cosines = some @ base.T
        for turn in () if turns is None else turns[1:]:
            np.maximum(cosines, some @ turn @ base.T, out=cosines)
        places = np.argpartition(cosines, -count, axis=1)[:, -count:]
        yield start, places, np.take_along_axis(cosines, places, 1)


class _Index:
    def __init__(self, base: np.ndarray, turns: np.ndarray | None) -> None:
        self._base, self._turns = base, turns
        self._probes = 3 if len(base) > 200_000 else 6
        dice, size = np.random.default_rng(0), int(math.sqrt(len(base)) * (1.5 if turns is None else 0.7))
        some = base[dice.permutation(len(base))[: _TRAINED_ON * size]]
        self._centroids = unit(some[:size])
        for _ in range(_ROUNDS):  # of k-means
            turned, lists = np.divmod(self._cells(some, 1)[:, 0], size)
            np.add.at(self._centroids, lists, self._turned(some, turned))
            self._centroids = unit(self._centroids)
        self._cells_of_base = self._cells(base, self._probes)
        self._turn_of, lists = np.divmod(self._cells_of_base[:, 0], size)
        shuffled = dice.permutation(len(base))  # or neighbouring frames would share a group in `_best_of_groups`
        self._members = [shuffled[each] for each in _grouped(lists[shuffled], size)]
        self._place_in_list = np.empty(len(base), np.int32)
        for members in self._members:
            self._place_in_list[members] = np.arange(len(members))

    def search(self, queries: np.ndarray, count: int, is_base: bool) -> Parts:
        size, probes, at_once = len(self._centroids), self._probes, _AT_ONCE // count
        for start in range(0, len(queries), at_once):
            some = queries[start : start + at_once]
            cells = self._cells_of_base[start : start + len(some)] if is_base else self._cells(some, probes)
            turned, lists = np.divmod(cells.ravel(), size)
            places, cosines = np.full((cells.size, count), -1, np.int32), np.full((cells.size, count), -2, np.float32)
            for asking, members in zip(_grouped(lists, size), self._members, strict=True):
                if not len(asking) or not len(members):
                    continue
                known, members = len(members), np.resize(members, -(-len(members) // count) * count)
                listed, step = self._turned(self._base[members], self._turn_of[members]), _AT_ONCE // len(members) + 1
                for part in (asking[first : first + step] for first in range(0, len(asking), step)):
                    table = self._turned(some[part // probes], turned[part]) @ listed.T
                    table[:, known:] = -2
                    if is_base:  # a vector is not its own neighbour
                        own = self._place_in_list[start + part // probes].clip(max=known - 1)
                        is_own = members[own] == start + part // probes
                        table[is_own, own[is_own]] = -2
                    best = _best_of_groups(table, count)
                    places[part], cosines[part] = members[best], np.take_along_axis(table, best, 1)
            yield start, *_without_repeats(places.reshape(len(some), -1), cosines.reshape(len(some), -1))

    def _cells(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """The nearest cells of each, where a cell is an orientation times the number of lists, plus a list."""
        cells = self._centroids if self._turns is None else np.concatenate(self._centroids @ self._turns.swapaxes(1, 2))
        found, step = np.empty((len(vectors), count), np.int32), _AT_ONCE // len(cells) + 1
        for start in range(0, len(vectors), step):
            table = vectors[start : start + step].astype(np.float32) @ cells.T
            for probe in range(count):
                found[start : start + step, probe] = best = table.argmax(axis=1)
                table[np.arange(len(table)), best] = -np.inf
        return found

    def _turned(self, vectors: np.ndarray, which: np.ndarray) -> np.ndarray:
        vectors = unit(vectors)
        for number in () if self._turns is None else np.unique(which[which > 0]):
            vectors[which == number] = vectors[which == number] @ self._turns[number]  # type: ignore[index]
        return vectors


def _grouped(lists: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(np.argsort(lists, kind="stable"), np.bincount(lists, minlength=size).cumsum()[:-1])


def _best_of_groups(table: np.ndarray, count: int) -> np.ndarray:
    """The best column in each of so many groups. That has the best of all, most of the next, and needs no sorting."""
    width = table.shape[1] // count
    return table.reshape(len(table), count, width).argmax(axis=2) + np.arange(count) * width


def _without_repeats(places: np.ndarray, cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A vector may be met in several orientations, and its best counts."""
    order = np.argsort(places * 8.0 - cosines, axis=1)
    places, cosines = (np.take_along_axis(each, order, 1) for each in (places, cosines))
    cosines[:, 1:][places[:, 1:] == places[:, :-1]] = -2
    return places, cosines
