"""A sample is an edited copy of another in the same loader. With different classes, one of them is likely wrong."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.likeness import wording
from nbhelpers.checks.likeness.pairs import Comparison, Match, comparisons, matches_by_vectors
from nbhelpers.checks.likeness.signed import MEASURES, Medium
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.roles import Role
from nbhelpers.scan.needs import Draws

SURE = 0.9


def draws(evidence: Evidence) -> Iterator[Draws]:
    for comparison in comparisons(evidence):
        yield from comparison.draws()


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.scan.fine.any(), "No sample could be read.")
    compared, named = comparisons(evidence), set[int]()
    evidence.require(compared or evidence.given.embed, wording.NOTHING_TO_COMPARE)
    for comparison in compared:
        matches = comparison.matches()
        named |= {row for match in matches for row in match[:2]}
        if conflict := _conflict(evidence, comparison, matches):
            yield conflict
            matches = [match for match in matches if evidence.scan.index(match.row) not in conflict.indices]
        if matches:
            relation, rest = wording.relation(comparison, matches[0]), wording.left_out(comparison)
            yield _note(evidence, matches, "is a near copy of another sample", relation, rest)
    if matches := matches_by_vectors(evidence, evidence, named):
        yield _note(evidence, matches, "is probably a near copy of another sample", *wording.BY_VECTORS)


def _note(evidence: Evidence, matches: list[Match], predicate: str, relation: str, basis: str) -> Finding:
    rows, first = [match.row for match in matches], matches[0]
    return evidence.blame(
        "duplicates",
        "note",
        rows,
        predicate,
        f"{words.sentence(f'{evidence.index(first.row)} {relation} {evidence.index(first.match)}')}{basis} A copy "
        "counts twice in training, and a random split may put the two on different sides.",
        f"Look at the pairs in report.review, and remove the copies before you split the data. Or {words.skip(rows)}.",
        repair=actions.Skip(),
        highlight=wording.counterparts(evidence, evidence, matches),
        details=[("copy of", str(evidence.origin(first.match)))],
    )


def _conflict(evidence: Evidence, comparison: Comparison, matches: list[Match]) -> Finding | None:
    """A turn or a crop can rightly change the class of a picture, and one word that of a text."""
    matches = [match for match in matches if match.score >= SURE and not (match.is_turned or match.is_cropped)]
    for field, role in targets.fields_with(evidence, Role.CLASS) if matches else ():
        if comparison.medium is Medium.TEXT or not role.is_sample_class or field in evidence.scan.randomness.varying:
            continue
        classes, codes = targets.classes_of(evidence.scan, field)
        if differing := [each for each in matches if 0 <= codes[each.row] != codes[each.match] >= 0]:
            first, rows = differing[0], sorted({row for match in differing for row in match[:2]})
            pair = f"{evidence.index(first.row)} {wording.relation(comparison, first)} {evidence.index(first.match)}"
            own, others = (words.key(classes[codes[row]]) for row in first[:2])
            return evidence.blame(
                "duplicates",
                "warning",
                rows,
                "has a near copy with another label",
                f"{words.sentence(pair)} Yet {words.named(field)} is {own} in one and {others} in the other.",
                f"Decide which label is right, and keep one of the two. Or {words.skip(rows)}.",
                field=field,
                repair=actions.Skip(),
                highlight=wording.counterparts(evidence, evidence, differing),
            )
    return None


CHECK = Check(
    "near_copies",
    "edited copies of pictures, volumes and texts",
    Stage.COPIES,
    find,
    kinds=("duplicates",),
    measures=MEASURES,
    draws=draws,
)
