"""Two classes cannot be told apart by their vectors, although each can be told from the rest."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.embedding.doubts import MIN_CLASS, Judged, judged
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_CONFUSED = 0.33
"""The mean share of each class that is taken for the other. Guessing gives a half."""
MIN_WITHIN = 0.8
"""The share of their samples that are taken for one of the two."""


def find(evidence: Evidence) -> Iterator[Finding]:
    for found in judged(evidence):
        if pairs := _confused(found):
            names = [f"{words.key(found.classes[a])} and {words.key(found.classes[b])}" for _, a, b in pairs]
            others = f" The same holds for {'; '.join(names[1 : words.LISTED + 1])}." * (len(names) > 1)
            yield Finding(
                "labels",
                "note",
                f"Judging by the vectors of embed=, the classes {names[0]} of {words.named(found.field)} are confused "
                f"as a whole: {pairs[0][0]:.0%} of each is taken for the other, on average.{others}",
                "They may be two names for one class, or be labelled inconsistently. If they differ in a way that "
                "embed= does not see, all is well.",
                field=found.field,
                headline=f"the classes {names[0]} seem to be confused",
            )


def _confused(found: Judged) -> list[tuple[float, int, int]]:
    """Most confused first. With no class that the vectors do tell apart, they are the vectors' fault."""
    counts = np.bincount(found.codes)
    taken = Counter(zip(found.codes.tolist(), found.predicted.tolist(), strict=True))
    pairs = []
    for a, b in {(min(pair), max(pair)) for pair in taken if pair[0] != pair[1]}:
        fewer, more = sorted(counts[[a, b]])
        share = float(taken[a, b] / counts[a] + taken[b, a] / counts[b]) / 2
        if share < MIN_CONFUSED or fewer < max(2 * MIN_CLASS, more / 10) or fewer + more > 0.9 * counts.sum():
            continue
        is_either, is_taken = np.isin(found.codes, (a, b)), np.isin(found.predicted, (a, b))
        if (is_either & is_taken).sum() >= MIN_WITHIN * (is_either | is_taken).sum():
            pairs.append((share, a, b))
    return sorted(pairs, reverse=True)


CHECK = Check(
    "confused_classes",
    "pairs of classes that are confused as a whole",
    Stage.SURPRISES,
    find,
    kinds=("labels",),
    measures=targets.MEASURES,
)
