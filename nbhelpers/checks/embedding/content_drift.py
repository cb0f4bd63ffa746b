"""The vectors of this split lie elsewhere than those of the other, as after another camera or another site."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.likeness.vectors import Embedded, require_vectors_of_both
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.model.findings import Finding

MAX_COMPARED = 2000
NOTABLE, CLEAR = 0.8, 0.95
"""Areas under the ROC curve of telling the splits apart. Guessing gives 0.5."""
MIN_DEVIATIONS = 4.5


def find(evidence: Evidence) -> Iterator[Finding]:
    other = other_split(evidence)
    sides = _with_the_same_classes(evidence, other, *require_vectors_of_both(evidence, other))
    ours, theirs = (side.some(MAX_COMPARED).astype(float) for side in sides)
    area = _separation(ours, theirs)
    if area < NOTABLE or area - 0.5 < MIN_DEVIATIONS * np.sqrt((1 / len(ours) + 1 / len(theirs)) / 12):
        return
    is_augmented = evidence.scan.randomness.is_random != other.scan.randomness.is_random
    yield Finding(
        "drift",
        "warning" if area >= CLEAR and not is_augmented else "note",
        "Judging by the vectors of embed=, the two splits hold different kinds of samples. A simple rule that is given "
        f"one sample of each says which is which in {area:.0%} of the cases, where guessing gives 50%."
        + " Only one split has random transforms, which may be the whole cause."
        * is_augmented,
        "Compare their sources and their preprocessing, and check that both were given the same embed=. If this split "
        "is meant to come from elsewhere, expect a lower score on it.",
        headline="the samples seem to be of another kind than in the other split",
    )


def _with_the_same_classes(evidence: Evidence, other: Evidence, ours: Embedded, theirs: Embedded) -> list[Embedded]:
    """Equally many of each class on both sides, since another mix of the same classes is no drift of the samples."""
    for field, other_field in shared_fields(evidence, other):
        if evidence.roles[field].is_sample_class and other.roles[other_field].is_sample_class:
            own, others = _by_class(evidence, field, ours.rows), _by_class(other, other_field, theirs.rows)
            counts = {name: min(len(own[name]), len(others[name])) for name in own if name in others}
            if sum(counts.values()) >= min(len(ours.rows), len(theirs.rows)) / 10:
                return [
                    side._replace(rows=np.concatenate([rows[name][:count] for name, count in counts.items()]))
                    for side, rows in ((ours, own), (theirs, others))
                ]
    return [ours, theirs]


def _by_class(evidence: Evidence, field: str | None, rows: np.ndarray) -> dict[object, np.ndarray]:
    classes, codes = targets.classes_of(evidence.scan, field)
    rows = np.random.default_rng(0).permutation(rows)[: 20 * MAX_COMPARED]
    return {name: rows[codes[rows] == code] for code, name in enumerate(classes)}


def _separation(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The ROC area of the better of two scores: which split's mean is nearer, and the distance from their midpoint.

    A sample is left out of its own split's mean.
    """
    if min(len(ours), len(theirs)) < 2:
        return 0.5
    sides, middle = (ours, theirs), (ours.mean(axis=0) + theirs.mean(axis=0)) / 2
    own, others = ((side.sum(axis=0) - side) / (len(side) - 1) for side in sides)
    along = (
        _squares(ours - theirs.mean(axis=0)) - _squares(ours - own),
        _squares(theirs - others) - _squares(theirs - ours.mean(axis=0)),
    )
    spread = _roc_area(*(_squares(side - middle) for side in sides))
    return max(_roc_area(*along), spread, 1 - spread)


def _squares(vectors: np.ndarray) -> np.ndarray:
    return (vectors**2).sum(axis=1)


def _roc_area(higher: np.ndarray, lower: np.ndarray) -> float:
    lower = np.sort(lower)
    return float(
        (np.searchsorted(lower, higher, "left") + np.searchsorted(lower, higher, "right")).mean() / 2 / len(lower)
    )


CHECK = Check(
    "content_drift",
    "another kind of samples than in the other split",
    Stage.SURPRISES,
    find,
    kinds=("drift",),
    measures=targets.MEASURES,
)
