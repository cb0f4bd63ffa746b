"""Two samples of one loader hold exactly the same input. With different labels, one of them is wrong."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.checks.splits.matching import Keyed, Pairs
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterpart, Counterparts
from nbhelpers.model.records import Field
from nbhelpers.scan.needs import Draws, WholeFiles

MAX_SHARE = 0.25
"""Of the samples. More repeats are by design, as where a class is oversampled or each scan gives several patches."""


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.scan.fine.any(), "No sample could be read.")
    evidence.require(matching.is_rich(evidence), "The samples hold too few values to tell a copy from a coincidence.")
    rows, firsts = _pairs(evidence)
    labels = [field for field, role in evidence.roles.items() if role.is_target and _is_deterministic(evidence, field)]
    differing = {field: _differ(evidence, field, rows, firsts) for field in labels}
    conflict = np.isin(firsts, firsts[np.any([np.zeros(len(rows), bool), *differing.values()], axis=0)])
    if conflict.any():
        field = next(field for field in labels if differing[field].any())
        yield _conflict(evidence, rows[conflict], firsts[conflict], field, int(differing[field][conflict].argmax()))
    if not conflict.all():
        rows, firsts = rows[~conflict], firsts[~conflict]
        yield evidence.blame(
            "duplicates",
            "note",
            rows,
            "is a copy of another sample",
            f"{words.sentence(_pair_text(evidence, rows[0], firsts[0]))} A copy counts twice in training, and a random "
            "split may put the two on different sides.",
            f"Remove the copies before you split the data. Or {words.skip(rows)}.",
            repair=actions.Skip(),
            highlight=_counterparts(evidence, rows, firsts),
            details=[("copy of", str(evidence.origin(int(firsts[0]))))],
        )


def draws(evidence: Evidence) -> Iterator[Draws | WholeFiles]:
    if evidence.scan.files or evidence.scan.observed or matching.has_sampled_keys(evidence):
        for keyed in _with_a_few_repeats(evidence):
            yield from matching.to_confirm(keyed)


def _with_a_few_repeats(evidence: Evidence) -> Iterator[Keyed]:
    """Samples that open one and the same file take different parts of it, unless they are served alike."""
    file_rows, numbers = matching.input_files(evidence, common_too=True)
    own_file = matching.exact(file_rows, evidence.scan.files.entries["identity"][numbers])
    sharing = own_file.rows[own_file.sharing() > 1]
    before = [matching.by_file_content(evidence), matching.as_loaded(evidence)]
    unshared = [matching.unshared(each.only(~np.isin(each.rows, sharing))) for each in before]
    return filter(_has_a_few_repeats, [*unshared, matching.as_served(evidence)])


def _pairs(evidence: Evidence) -> Pairs:
    found: dict[int, int] = {}
    for keyed in _with_a_few_repeats(evidence):
        rows, firsts = matching.within(keyed.only(~np.isin(keyed.rows, list(found))))
        found |= dict(zip(rows.tolist(), firsts.tolist(), strict=True))
    rows, firsts = np.array(sorted(found.items()), np.intp).reshape(-1, 2).T
    # One picture with two questions or two captions is no copy.
    for field in matching.other_content(evidence):
        if len(rows) and _is_deterministic(evidence, field) and not _is_name(evidence, field, int(rows[0])):
            same = ~_differ(evidence, field, rows, firsts)
            rows, firsts = rows[same], firsts[same]
    return rows, firsts


def _has_a_few_repeats(keyed: Keyed) -> bool:
    keys = np.sort(keyed.keys)
    return 0 < int(np.count_nonzero(keys[1:] == keys[:-1])) <= max(MAX_SHARE * len(keys), len(keys) > 3)


def _is_name(evidence: Evidence, field: Field, row: int) -> bool:
    column = evidence.scan.columns[field]
    return column.texts is not None and " " not in column.text_at(row)


def _is_deterministic(evidence: Evidence, field: Field) -> bool:
    randomness = evidence.scan.randomness
    is_single = not evidence.scan.columns[field].commonest().shape
    return field not in randomness.varying and (is_single or not randomness.is_random)


def _differ(evidence: Evidence, field: Field, rows: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    column, keys = evidence.scan.columns[field], matching.keys_in(evidence, [field]) if len(rows) else rows
    texts = [column.text_at(row) != column.text_at(first) for row, first in zip(rows, firsts, strict=True)]
    return (keys[rows] != keys[firsts]) | np.array(texts, bool)


def _conflict(evidence: Evidence, rows: np.ndarray, firsts: np.ndarray, field: Field, place: int) -> Finding:
    column, row, first = evidence.scan.columns[field], int(rows[place]), int(firsts[place])
    held = [column.text_at(each) or words.span(*column.value(each)[1:3]) for each in (row, first)]
    labels = "differs" if column.commonest().shape else f"is {held[0]} in one and {held[1]} in the other"
    blamed = np.union1d(rows, firsts)
    return evidence.blame(
        "duplicates",
        "warning",
        blamed,
        "has a copy with another label",
        f"{words.sentence(_pair_text(evidence, row, first))} Yet {words.named(field)} {labels}.",
        f"Decide which label is right, and keep one of the two. Or {words.skip(blamed)}.",
        field=field,
        repair=actions.Skip(),
        highlight=_counterparts(evidence, rows, firsts),
    )


def _pair_text(evidence: Evidence, row: int, first: int) -> str:
    return f"{evidence.index(row)} holds exactly the same input as {evidence.index(first)}"


def _counterparts(evidence: Evidence, rows: np.ndarray, firsts: np.ndarray) -> Counterparts:
    index = evidence.scan.index
    pairs = zip(rows[: matching.MAX_PAIRS].tolist(), firsts.tolist(), strict=False)
    return Counterparts(tuple(Counterpart(index(row), index(first)) for row, first in pairs))


CHECK = Check(
    "copies",
    "exact copies, with the same label or another",
    Stage.COPIES,
    find,
    kinds=("duplicates",),
    measures=matching.MEASURES,
    draws=draws,
)
