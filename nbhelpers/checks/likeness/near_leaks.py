"""A sample is an edited copy of one in the other split, or a neighbouring slice or frame."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.likeness import wording
from nbhelpers.checks.likeness.pairs import Match, comparisons, matches_by_vectors
from nbhelpers.checks.likeness.signed import MEASURES
from nbhelpers.checks.splits.fields import other_split
from nbhelpers.measure.signatures import PICTURE_SIGNATURE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.scan.needs import Draws

PAIRS_SHOWN = 3


def draws(evidence: Evidence) -> Iterator[Draws]:
    for comparison in comparisons(evidence, other_split(evidence)):
        yield from comparison.draws()


def find(evidence: Evidence) -> Iterator[Finding]:
    other, named = other_split(evidence), set[int]()
    evidence.require(PICTURE_SIGNATURE.name in other.scan.measures, "The other report holds no signatures.")
    compared = comparisons(evidence, other)
    evidence.require(compared or evidence.given.embed, wording.NOTHING_TO_COMPARE)
    for comparison in compared:
        if matches := comparison.matches():
            named |= {match.row for match in matches}
            relation = wording.relation(comparison, matches[0])
            basis = "" if comparison.theirs.is_at_hand else " That is judged from the saved report's signatures."
            basis += wording.left_out(comparison)
            yield _finding(evidence, other, matches, "warning", "has a near copy in the other split", relation, basis)
    if matches := matches_by_vectors(evidence, other, named):
        # Where the samples themselves were compared and differ, the vectors alone are weaker evidence.
        predicate = "probably has a near copy in the other split"
        yield _finding(evidence, other, matches, "note" if compared else "warning", predicate, *wording.BY_VECTORS)
    elif not named:
        whole = other.scan.finished and other.scan.state.all() and not other.plan.cut
        evidence.require(whole, "Only a part of the other split was read, and no near copy is in that part.")


def _finding(
    evidence: Evidence,
    other: Evidence,
    matches: list[Match],
    severity: Severity,
    predicate: str,
    relation: str,
    basis: str,
) -> Finding:
    rows, highlight = [match.row for match in matches], wording.counterparts(evidence, other, matches)
    first = f"{evidence.index(rows[0])} {relation} {other.index(matches[0].match)} of the other split"
    return evidence.blame(
        "leak",
        severity,
        rows,
        predicate,
        f"{words.sentence(first)} That holds for {words.out_of(len(rows), evidence.read)}.{basis} The "
        "model is scored on data that it has all but seen, so the score is too good.",
        "Look at the pairs in report.review or the explorer. Take copies out before you split, and keep the slices of "
        f"a scan or the frames of a video in one split. Or leave {words.these(rows)} out of this loader.",
        repair=actions.Skip(),
        highlight=highlight,
        details=[("matches", pair.other_origin) for pair in highlight.pairs[:PAIRS_SHOWN]],
    )


def _with_leaked_texts(own: Finding, runs: Finding) -> Finding | None:
    """A long text with a few other words also shares long runs of tokens."""
    if runs.indices and runs.covers(own):
        return runs
    return own if own.severity != "note" and runs.indices and own.covers(runs) else None


CHECK = Check(
    "near_leaks",
    "edited copies and neighbouring slices in the other split",
    Stage.COPIES,
    find,
    kinds=("leak",),
    explains={"leaked_texts": _with_leaked_texts},
    measures=MEASURES,
    draws=draws,
)
