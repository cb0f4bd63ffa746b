"""What the two checks of near copies say alike."""

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.likeness.pairs import Comparison, Match
from nbhelpers.checks.likeness.signed import Medium
from nbhelpers.checks.splits.matching import MAX_PAIRS
from nbhelpers.model.highlights import Counterpart, Counterparts

NOTHING_TO_COMPARE = "No pictures, volumes or texts are large enough to compare, and no embed= was given."
BY_VECTORS = "has nearly the same vector as", " That it is a copy is inferred from embed= alone."


def relation(comparison: Comparison, match: Match) -> str:
    """What stands between "index 5" and "index 7"."""
    if comparison.medium is Medium.TEXT:
        return "holds nearly the same text as"
    return f"shows{', mirrored or turned,' * match.is_turned} nearly the same {comparison.medium.value} as"


def left_out(comparison: Comparison) -> str:
    return f" Another {comparison.left_out:,} have close signatures, and were not read again." * bool(
        comparison.left_out
    )


def counterparts(evidence: Evidence, other: Evidence, matches: list[Match]) -> Counterparts:
    """Most alike first."""
    is_other = other is not evidence
    pairs = (
        Counterpart(
            evidence.scan.index(row), other.scan.index(match), str(other.origin(match)) if is_other else "", score
        )
        for row, match, score, *_ in sorted(matches, key=lambda match: -match.score)[:MAX_PAIRS]
    )
    return Counterparts(tuple(pairs), is_other)
