"""Decides whether two pictures or volumes are near copies. The less detail they hold, the better it has to agree."""

import itertools
from typing import Any

import numpy as np

from nbhelpers.checks.likeness.alignment import Agreement, agreement, cropped, likeliest_turns, with_itself
from nbhelpers.measure.thumbnails import fine_signs, signatures_of

RICH = 60
"""Evidence from which on two pictures do not agree by chance."""
MIN_EVIDENCE = 2
_SAME_TEMPLATE = 0.7
_CROPS = [(0, 0), *(((zoom, zoom * side / 2)) for zoom in (-0.1, -0.05, 0.05, 0.11) for side in (0, -1, 1))]
"""A zoom and a shift for one axis."""


def confirmed(
    ours: np.ndarray, theirs: np.ndarray, rivals: list[np.ndarray], ratio: float, in_chain: bool
) -> Agreement | None:
    """`ratio` is that of their signatures. With `in_chain`, they count even if the rivals are frames of one scene."""
    found = agreement(ours, theirs)
    miss, is_rich = 1 - found.score, found.evidence >= RICH
    if miss > _allowed_miss(found, ratio):
        return None
    if is_rich and in_chain and ratio <= 0.25:
        return found
    rival = max([0, *(agreement(ours, each).score for each in rivals)])
    if is_rich:
        return found if rival < 0.5 or (rival <= 0.95 and miss <= (0.5 if in_chain else 0.1) * (1 - rival)) else None
    return found if rival <= 0.9 and miss <= 0.25 * (1 - rival) ** (1 + found.is_outline) else None


def _allowed_miss(found: Agreement, ratio: float) -> float:
    """By how much the score may fall short of 1. Plain pictures get more if their signatures stand far out."""
    if found.evidence < MIN_EVIDENCE:
        return -1
    by_signatures = 0.15 if found.evidence >= 9 and not found.is_outline else 0.08 if found.evidence >= 9 else 0.02
    by_evidence = float(np.interp(found.evidence, (9, 10, 25, 45, RICH, 100), (-1, 0.004, 0.02, 0.05, 0.12, 0.3)))
    return max(by_evidence, by_signatures if ratio <= (0.05 if found.is_outline else 0.1) else -1)


def are_one_template(panel: list[np.ndarray]) -> bool:
    """Whether most samples from all over the dataset agree, as shifted copies of one phantom do."""
    votes = (agreement(*pair, enough=_SAME_TEMPLATE).score >= _SAME_TEMPLATE for pair in itertools.pairwise(panel))
    first, second = next(votes, False), next(votes, False)
    return first if first == second else next(votes, False)  # two of three, and a vote on volumes takes 0.1 s


def score_by_signature(ours: np.ndarray, theirs: Any, rivals: list[Any]) -> float:
    """The other picture is not at hand. Ours is turned and cropped until its finer signs are those of the signature."""
    own = with_itself(ours)
    if own.evidence < RICH / (2 if own.is_outline else 4):
        return 0
    miss = _signs_that_differ(ours, theirs)
    if miss > (0.2 if own.evidence >= RICH else 0.06):
        return 0
    return 1 - miss if all(max(2 * miss, miss + 0.1) < _signs_that_differ(ours, each) for each in rivals) else 0


def _signs_that_differ(grey: np.ndarray, signature: Any) -> float:
    warps: list[Any] = [[(0, 0)] * 3]
    if grey.ndim == 2:
        warps = [(a, b) for a, b in itertools.product(_CROPS, repeat=2) if a[0] == b[0] or not a[0] * b[0]]
    wanted, shares = fine_signs(signature), []
    for _, turned in likeliest_turns(grey.astype(np.float32), signature["coarse"]):
        versions = signatures_of(np.array([turned, *(cropped(turned, np.array(warp)) for warp in warps[1:])]))
        shares += [np.mean(fine_signs(each) != wanted) for each in versions if each["axes"]]
    return float(min(shares, default=1))
