"""Judges each sample's label by the vectors of `embed=`."""

from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.embedding.estimator import Estimator, Predictions
from nbhelpers.checks.embedding.noise import CLEAR, Margins
from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.labels import targets
from nbhelpers.checks.likeness.memory import remembered
from nbhelpers.checks.likeness.neighbours import nearest
from nbhelpers.checks.likeness.vectors import MIN_SAMPLES, lifted, require_vectors
from nbhelpers.model.records import Field
from nbhelpers.model.roles import IGNORE_INDEX

MIN_CLASS = 8
"""A smaller class does not show what belongs to it."""
NEIGHBOURS = 8
MIN_SCORE = 0.7
MAX_MISCLASSIFIED = 0.4
"""Of a class. With more, the vectors do not tell it from the others, and none of its labels is doubted."""


class Judged(NamedTuple):
    """The samples that have a vector and a class, in one order."""

    field: Field
    classes: list[Any]
    rows: np.ndarray
    codes: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    """How likely it is that the label is wrong. 0 where it is not doubted."""
    neighbours: dict[int, list[int]]
    """Rows, by the row of each doubted sample."""


def judged(evidence: Evidence) -> list[Judged]:
    require_vectors(evidence)
    fields = [each for each in targets.require_sample_classes(evidence) if each not in evidence.scan.randomness.varying]
    found = remembered(
        lambda: [*filter(None, (_judge(evidence, each) for each in fields))], evidence, evidence, "labels"
    )
    if not found:
        raise NotRun(f"No field has two classes of {MIN_CLASS} samples or more, and the same class in every draw.")
    return found


def _judge(evidence: Evidence, field: Field) -> Judged | None:
    embedded, (classes, codes) = require_vectors(evidence), targets.classes_of(evidence.scan, field)
    is_ignored = [
        isinstance(each, int) and (each == IGNORE_INDEX or (each == -1 and classes != [-1, 1])) for each in classes
    ]
    is_known = (np.bincount(codes[embedded.rows] + 1, minlength=len(classes) + 1) > 0) & ~np.array([True, *is_ignored])
    embedded = embedded._replace(rows=embedded.rows[is_known[codes[embedded.rows] + 1]])
    codes = codes[embedded.rows]
    if len(codes) < MIN_SAMPLES or np.count_nonzero(np.bincount(codes) >= MIN_CLASS) < 2:
        return None
    vectors = embedded.centred()
    predictions = predicted(vectors, codes)
    misclassified = np.flatnonzero(predictions.margin < 0)
    scores = scores_of(codes, predictions)
    doubted, base = np.flatnonzero(scores), lifted(vectors)
    places = nearest(base[doubted], base, NEIGHBOURS + 1, None, 2**34).places
    neighbours = {}
    for place, others in zip(doubted.tolist(), places, strict=True):
        others = others[(others != place) & (others >= 0)][:NEIGHBOURS]
        neighbours[int(embedded.rows[place])] = embedded.rows[others].tolist()
        # If its nearest neighbours share its label, it is in a small cluster of that class, and not mislabelled.
        scores[place] *= np.mean(codes[others[:3]] == codes[place]) < 0.5
    likeliest = codes.copy()
    likeliest[misclassified] = predictions.rival[misclassified]
    return Judged(field, classes, embedded.rows, codes, likeliest, scores, neighbours)


def predicted(vectors: np.ndarray, codes: np.ndarray) -> Predictions:
    """A second round learns without the labels that the first has doubted."""
    estimator = Estimator(vectors, codes)
    first = estimator.predict()
    if not (is_doubted := scores_of(codes, first) > 0).any():
        return first
    estimator.leave_out(is_doubted)
    return estimator.predict()


def scores_of(codes: np.ndarray, predictions: Predictions) -> np.ndarray:
    (rival, margin), counts, scores = predictions, np.bincount(codes), np.zeros(len(codes))
    is_judged = (counts >= MIN_CLASS) & (np.bincount(codes, margin < 0) <= MAX_MISCLASSIFIED * counts)
    margins = Margins(margin[is_judged[codes]])
    if not is_judged.any() or not margins.show_wrong_labels():
        return scores
    wrong = max(margins.wrong_labels(), 1)
    for code in np.flatnonzero(is_judged):
        own = Margins(margin[codes == code])
        misclassified = np.flatnonzero((codes == code) & (margin < 0) & (counts[rival] >= MIN_CLASS))
        # This class may overlap with another far more than the classes do on the whole.
        hard = margins.hard_near(margin[misclassified], wrong)
        if np.count_nonzero(margin[misclassified] > -CLEAR * margins.typical) >= MIN_CLASS / 2:
            hard = np.maximum(hard, own.hard_near(margin[misclassified], own.wrong_labels()))
        noise = margins.wrong_near(margin[misclassified], wrong)
        scores[misclassified] = noise / (noise + hard)
    return np.where(scores >= MIN_SCORE, scores, 0)
