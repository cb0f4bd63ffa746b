"""A sample has a valid label, but its vector lies deep among those of another class."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.embedding.doubts import Judged, judged
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Doubt, Doubts

SHOWN = 5


def find(evidence: Evidence) -> Iterator[Finding]:
    for found in judged(evidence):
        if found.scores.any():
            yield _finding(evidence, found)


def _finding(evidence: Evidence, found: Judged) -> Finding:
    places, index = np.argsort(-found.scores, kind="stable")[: np.count_nonzero(found.scores)], evidence.scan.index
    rows = found.rows[places].tolist()
    doubts = [
        Doubt(
            index(row),
            round(float(found.scores[place]), 4),
            tuple(map(index, found.neighbours[row])),
            found.classes[found.codes[place]],
            found.classes[found.predicted[place]],
        )
        for place, row in zip(places, rows, strict=True)
    ]
    lines = [
        f"index {words.key(each.index)} is labelled {words.key(each.label)} and is likelier {words.key(each.likelier)} "
        f"(score {each.score:.2f})"
        for each in doubts[:SHOWN]
    ]
    predicate, indices = "probably has the wrong label" + words.in_field(found.field), [each.index for each in doubts]
    return Finding(
        "labels",
        "warning",
        f"Judging by the vectors of embed=, {words.out_of(len(rows), len(found.rows))} probably "
        f"{'belongs' if len(rows) == 1 else 'belong'} to another class. Most certain: {lines[0]}. This is inferred "
        "from the classes of similar samples, and may be mistaken.",
        "Look at each beside its neighbours in the explorer, or give report.to_csv(path) to whoever owns the data, and "
        f"correct the labels there. fix() never changes a label. It can {words.skip(rows)}.",
        field=found.field,
        indices=indices,
        headline=evidence.headline(rows, predicate),
        predicate=predicate,
        details=(("origin", str(evidence.origin(rows[0]))), *(("doubt", line) for line in lines[1:])),
        repair=actions.Skip(),
        highlight=Doubts(tuple(doubts)),
    )


CHECK = Check(
    "wrong_labels",
    "labels that similar samples contradict",
    Stage.LABELS,
    find,
    kinds=("labels",),
    measures=targets.MEASURES,
)
