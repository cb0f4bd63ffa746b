"""A sample's vector is far from all others, as for a picture of something else."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.embedding.doubts import NEIGHBOURS
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.likeness.neighbours import nearest
from nbhelpers.checks.likeness.vectors import lifted, require_vectors
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Doubt, Doubts

MIN_RATIO, MIN_SPREADS = 1.4, 5
"""How far beyond the usual distance an outlier is: as a ratio, and in standard deviations of the logarithm."""
MIN_DISTANCE = 0.6
"""As a share of the typical distance from the middle. In few dimensions, ordinary samples at the edge are sparse."""
MAX_SHARE = 0.05


def find(evidence: Evidence) -> Iterator[Finding]:
    embedded = require_vectors(evidence)
    evidence.require(evidence.scan.finished, "The scan did not finish.")
    vectors = embedded.centred()
    base, count = lifted(vectors), min(NEIGHBOURS, len(vectors) // 5)
    distances = _distances(vectors, np.arange(len(base)), nearest(base, None, count, None, 2**28).places[:, -1])
    low, usual, high = np.quantile(np.log(distances.clip(1e-3)), (0.16, 0.5, 0.84))
    limit = max(np.exp(usual + max(np.log(MIN_RATIO), MIN_SPREADS * min(high - usual, (high - low) / 2))), MIN_DISTANCE)
    if not 0 < len(far := np.flatnonzero(distances > limit)) <= max(MAX_SHARE * len(base), 1):
        return
    # The index may have missed their neighbours, so these are compared with every sample.
    places = nearest(base[far], base, count + 1, None, np.inf).places[:, 1:]
    distances = _distances(vectors, far, places[:, -1])
    is_far = (distances > limit) & ~_is_of_a_rare_class(evidence, embedded.rows[far], count)
    if not len(order := np.argsort(-distances * is_far, kind="stable")[: is_far.sum()]):
        return
    rows, index = embedded.rows[far[order]], evidence.scan.index
    ratios = distances[order] / np.exp(usual)
    doubts = (
        Doubt(index(row), round(float(1 - 1 / ratio), 4), tuple(map(index, others)))
        for row, ratio, others in zip(rows.tolist(), ratios, embedded.rows[places[order]].tolist(), strict=True)
    )
    yield evidence.blame(
        "values",
        "note",
        rows,
        "seems to be an outlier",
        f"Judging by the vectors of embed=, {words.count(len(rows), 'sample')} of {len(base):,} "
        f"{'is' if len(rows) == 1 else 'are'} unlike all others. The farthest, {evidence.index(rows[0])}, is "
        f"{ratios[0]:.1f} times as far from its neighbours as is usual.",
        f"Look at {words.them(rows)} in the explorer. A rare but sound sample is worth keeping. "
        f"Otherwise, {words.skip(rows)}.",
        repair=actions.Skip(),
        highlight=Doubts(tuple(doubts)),
    )


def _distances(vectors: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    parts = np.array_split(np.arange(len(ours)), len(ours) // 2**14 + 1)
    return np.concatenate(
        [np.linalg.norm(vectors[ours[part]].astype("f4") - vectors[theirs[part]], axis=1) for part in parts]
    )


def _is_of_a_rare_class(evidence: Evidence, rows: np.ndarray, count: int) -> np.ndarray:
    """A class with fewer samples than there are neighbours is bound to look far from them."""
    found = np.zeros(len(rows), bool)
    for field, role in evidence.roles.items():
        if role.is_sample_class:
            codes = targets.classes_of(evidence.scan, field)[1] + 1
            found |= np.bincount(codes)[codes[rows]] <= count
    return found


CHECK = Check(
    "outliers",
    "samples that are unlike all others",
    Stage.SURPRISES,
    find,
    kinds=("values",),
    measures=targets.MEASURES,
)
