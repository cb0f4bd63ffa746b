"""The vectors of `embed=`, and the pairs among them that are closer than chance would bring any."""

from typing import NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.likeness import candidates
from nbhelpers.checks.likeness.candidates import Candidates
from nbhelpers.checks.likeness.exact import without_exact
from nbhelpers.checks.likeness.memory import remembered
from nbhelpers.checks.likeness.neighbours import nearest
from nbhelpers.measure import vectors
from nbhelpers.model.records import State

MIN_SAMPLES = 20
MAX_SHARE = 0.4
MAX_RATIO, CHANCE = 0.1, 0.001
_HEIGHT, _FARTHEST, _AT_ONCE = 4, 8, 2**14


class Embedded(NamedTuple):
    rows: np.ndarray
    table: np.ndarray
    """Of every row of the scan."""

    def values(self, places: np.ndarray | slice) -> np.ndarray:
        chosen = self.table[self.rows[places]]
        return chosen["shares"].astype(np.float32) * chosen["peak"][:, None]

    def some(self, count: int) -> np.ndarray:
        return self.values(np.random.default_rng(0).permutation(len(self.rows))[:count])

    def centred(self, like: "Embedded | None" = None) -> np.ndarray:
        """In half precision, and scaled so that the typical vector of `like`, or of these, has the length 1."""
        middle = np.median(some := (like or self).some(2000), axis=0)
        lengths = np.linalg.norm((some - middle).astype(float), axis=1)
        typical = float(np.median(lengths[lengths > 0])) if lengths.any() else 1
        found = np.empty((len(self.rows), len(middle)), np.float16)
        for part in (slice(start, start + _AT_ONCE) for start in range(0, len(found), _AT_ONCE)):
            scaled = (self.values(part) - middle).astype(float) / typical
            found[part] = scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True) / _FARTHEST, 1)
        return found


def lifted(centred: np.ndarray) -> np.ndarray:
    """Seen from far above their plane, the angle between two vectors grows with their distance."""
    found = np.zeros((len(centred), centred.shape[1] // 4 * 4 + 4), np.float16)
    found[:, : centred.shape[1]], found[:, -1] = centred, _HEIGHT
    return found


def embedded(evidence: Evidence) -> Embedded | None:
    root = evidence.scan.columns.get(None)
    if root is None or (table := root.by_measure.get(vectors.NAME)) is None:
        return None
    return Embedded(np.flatnonzero(evidence.scan.fine & (table["state"] == State.FINE)), table)


def require_vectors(evidence: Evidence) -> Embedded:
    evidence.require(evidence.given.embed, "No embed= was given.")
    if not (found := embedded(evidence)) or len(found.rows) < MIN_SAMPLES:
        raise NotRun(f"Fewer than {MIN_SAMPLES} samples have a vector.")
    return found


def require_vectors_of_both(evidence: Evidence, other: Evidence) -> tuple[Embedded, Embedded]:
    ours, theirs = require_vectors(evidence), embedded(other)
    if not theirs or theirs.table.dtype != ours.table.dtype:
        raise NotRun("The other report was made without this embed=.")
    evidence.require(
        len(theirs.rows) >= MIN_SAMPLES, f"Fewer than {MIN_SAMPLES} samples of the other split have a vector."
    )
    return ours, theirs


def close_vectors(evidence: Evidence, other: Evidence, is_within: bool) -> Candidates:
    """Rows. `distances` holds the chance that any pair comes so close without being a copy."""
    try:
        ours, theirs = require_vectors_of_both(evidence, other)
    except NotRun:
        nothing = np.zeros(0, np.intp)
        return Candidates(nothing, nothing, nothing.reshape(0, 2), nothing, nothing)

    def search() -> Candidates:
        base = lifted(theirs.centred())
        if is_within:
            found = candidates.within(base, None, 1, resolution=1e-6)
        else:
            found = candidates.between(lifted(ours.centred(theirs)), base, None, 1, resolution=1e-6)
        found = found._replace(distances=_chances(found, base) * len(ours.rows)).of_rows(ours.rows, theirs.rows)
        found = without_exact(found, evidence, other)
        return found.only(slice(0 if is_within and len(inferred(found).ours) > MAX_SHARE * len(base) else None))

    return remembered(search, evidence, other, "vectors", is_within)


def _chances(found: Candidates, base: np.ndarray) -> np.ndarray:
    """In D dimensions, the chance of a neighbour within r grows as r to the D. D is Levina and Bickel's estimate."""
    distances = nearest(base[:: len(base) // 500 + 1], base, 10, None, np.inf).distances[:, 2:].clip(1e-6)
    half_dimension = 1 / max(float(np.median(np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1))), 0.01)
    # Few dimensions, or vectors from a short list, are bound to meet. So are those of a function that gives one value.
    is_spread = np.median(distances[:, 0]) > 1e-5 and half_dimension > 2
    chances = candidates.MAX_NEIGHBOURS * np.maximum(found.ratios, 1e-4) ** (half_dimension / 1.5)
    return chances if is_spread else np.ones(len(chances))


def inferred(found: Candidates) -> Candidates:
    """Those that the vectors alone mark as copies."""
    return found.only((found.distances <= CHANCE) & (found.ratios <= MAX_RATIO))
