"""Compares two texts by their pairs of neighbouring words, leaving out those that belong to a template."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from nbhelpers.measure.hashes import digest

MAX_WORDS = 4096
MIN_OWN = 6
"""Pairs of words that two texts have to share, beside those of a template."""
MIN_ALIKE, MIN_OWN_ALIKE = 0.6, 0.6
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]|\w+")
"""In scripts without spaces, each character counts as a word."""

Shingles = frozenset[int]


def shingles_of(value: str | bytes | np.ndarray) -> Shingles:
    if isinstance(value, np.ndarray):
        units = value.reshape(-1)[:MAX_WORDS].tolist()
    else:
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        units = _WORD.findall(text[: 16 * MAX_WORDS].lower())[:MAX_WORDS]
    return frozenset(digest(f"{first} {second}") for first, second in zip(units, [*units[1:], ""], strict=False))


def template_of(texts: Iterable[Shingles]) -> Shingles:
    """What several of these texts, which come from all over the dataset, have in common."""
    counts = Counter(shingle for text in set(texts) for shingle in text)
    return frozenset(shingle for shingle, count in counts.items() if count > 2)


def likeness(ours: Shingles, theirs: Shingles) -> float:
    """Dice's coefficient."""
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1


def score_of(ours: Shingles, theirs: Shingles, template: Shingles, rivals: list[Shingles]) -> float:
    """0 unless they are near copies."""
    own, others = (each.difference(template, *rivals) for each in (ours, theirs))
    is_copy = len(own & others) >= MIN_OWN and likeness(own, others) >= MIN_OWN_ALIKE
    return score if is_copy and (score := likeness(ours, theirs)) >= MIN_ALIKE else 0


def score_by_signature(ours: Shingles, distance: float, template: Shingles) -> float:
    """The other text is not at hand. It has to differ by a small part of what is this text's own."""
    own = len(ours - template)
    return 1 - distance if own >= 2 * MIN_OWN and distance <= 0.3 * own / len(ours) else 0
