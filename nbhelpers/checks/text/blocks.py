"""Hashes of short blocks of tokens, by which a long run is found again in another split.

Every scan keeps the blocks that lie end to end in each text. A scan with `against=` looks up the block at every
offset among those of the other split. So any shared run of `SURE_RUN` tokens holds three whole blocks in a row.
"""

from typing import NamedTuple

import numpy as np

BLOCK, CHAIN = 12, 3
SURE_RUN = BLOCK * (CHAIN + 1) - 1
MATCH = np.dtype([("sequence", "<i4"), ("offset", "<i4"), ("block", "<i4")])
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Blocks(NamedTuple):
    """Those of the other split that are worth looking up, sorted by hash."""

    hashes: np.ndarray
    numbers: np.ndarray
    """Each one's place among all the blocks of that split."""


class Hashed(NamedTuple):
    texts: np.ndarray
    """One hash for each whole text."""
    blocks: bytes
    matches: bytes


def hashed(flat: np.ndarray, lengths: np.ndarray, other: Blocks | None) -> Hashed:
    """`flat` has the ids of all texts end to end."""
    ids = flat.view(np.uint64)
    # A hash is the sum of the mixed pairs of neighbours, so that one running sum gives that of every stretch.
    pairs = (ids[:-1] * _ODD[0] + ids[1:]) * _ODD[1]
    pairs ^= pairs >> np.uint64(29)
    sums = np.zeros(len(ids) + 1, np.uint64)
    np.cumsum(pairs * _ODD[2], out=sums[1 : len(ids)])
    stops = lengths.cumsum()
    starts = stops - lengths
    texts = sums[np.maximum(stops - 1, starts)] - sums[starts]

    def blocks_at(places: np.ndarray) -> np.ndarray:
        return ((sums[places + (BLOCK - 1)] - sums[places]) >> np.uint64(32)).astype("<u4")

    sequences, offsets = _counted(lengths // BLOCK)
    blocks = blocks_at(starts[sequences] + offsets * BLOCK).tobytes()
    if other is None or not len(other.hashes):
        return Hashed(texts, blocks, b"")
    sequences, offsets = _counted(np.maximum(lengths - BLOCK + 1, 0))
    own = blocks_at(starts[sequences] + offsets)
    places = np.minimum(other.hashes.searchsorted(own), len(other.hashes) - 1)
    found = other.hashes[places] == own
    matches = np.rec.fromarrays([sequences[found], offsets[found], other.numbers[places[found]]], MATCH)
    return Hashed(texts, blocks, matches.tobytes())


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [2, 3]: [0, 0, 1, 1, 1] and [0, 1, 0, 1, 2]."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
