"""A sample, a file or a group such as a patient is in both splits, so the validation score is too good."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.checks.splits.coincidence import copied, rows_to_compare
from nbhelpers.checks.splits.fields import other_split
from nbhelpers.checks.splits.groups import identifiers_in, unusable_group
from nbhelpers.checks.splits.matching import Keyed, Pairs, between
from nbhelpers.checks.subjects import subjects
from nbhelpers.model import actions, words
from nbhelpers.model.file_names import Content, content_of, suffix_of
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterpart, Counterparts
from nbhelpers.model.records import Field
from nbhelpers.scan.needs import Draws, WholeFiles
from nbhelpers.scan.origin import Origins

PAIRS_SHOWN = 3
MIN_OWN = 0.2
"""The share of samples with data of their own, from which on the others are repeats and not parts of one file."""
_SHARD = re.compile(r"(?i)(shard|part|chunk|batch|block|bucket|fold|class|data|train|val|test|all)[^/]*$")
_BY_GROUP = "Split by {}, as sklearn's GroupShuffleSplit does, and not by sample."


class Leak(NamedTuple):
    pairs: Pairs
    predicate: str
    relation: str
    """What stands between "index 5" and "index 7 of the other split"."""
    remedy: str = "Split the data once, and take the copies out before you do."
    doubt: str = ""
    """Why it may be no leak."""
    field: Field = None


def draws(evidence: Evidence) -> Iterator[Draws | WholeFiles]:
    other = other_split(evidence)
    for keyed in matching.by_file_content, matching.as_loaded:
        yield from matching.to_confirm(*_without_shards(evidence, keyed(evidence), keyed(other)))
    ours, theirs = matching.as_served(evidence), matching.as_served(other)
    yield from matching.to_confirm(ours, theirs)
    yield from rows_to_compare(evidence, other, ours, theirs)


def find(evidence: Evidence) -> Iterator[Finding]:
    other, named = other_split(evidence), np.zeros(len(evidence.scan.state), bool)
    for leak in sorted(_leaks(evidence, other), key=lambda leak: bool(leak.doubt)):
        rows, matches = (side[~named[leak.pairs[0]]] for side in leak.pairs)
        named[rows] = True
        if len(rows):
            yield _finding(evidence, other, leak, rows, matches)
    yield from unusable_group(evidence, other)
    if not named.any():
        evidence.require(other.scan.measures, "The other report is in format 1, which holds no fingerprints or files.")
        whole = other.scan.finished and other.scan.state.all() and not other.plan.cut
        evidence.require(whole, "Only a part of the other split was read, and no leak is in that part.")


def leaked_rows(evidence: Evidence, other: Evidence) -> np.ndarray:
    """Those that this check warns of."""
    return np.concatenate([leak.pairs[0] for leak in _leaks(evidence, other) if not leak.doubt])


def _leaks(evidence: Evidence, other: Evidence) -> Iterator[Leak]:
    ours, theirs = _items(evidence), _items(other)
    for dataset in ours.keys() & theirs.keys():
        remedy = "Give the two subsets indices that do not overlap, as one call of random_split does."
        yield Leak(between(ours[dataset], theirs[dataset]), "is in both splits", "is the same item as", remedy)
    yield from _same_files(evidence, other)
    for keyed, relation in (
        (matching.by_file_content, "reads a copy of the file of"),
        (matching.as_loaded, "loads the same data as"),
    ):
        own, others = _without_shards(evidence, keyed(evidence), keyed(other))
        yield Leak(between(own, others), "has a copy in the other split", relation)
    yield from _same_inputs(evidence, other)
    for ids in identifiers_in(evidence, other):
        per_split = ids.counted_per_split and not ours.keys() & theirs.keys()
        doubt = "Both splits count these from the start, so they may be different ones." * per_split
        if ids.is_guess:
            doubt = (
                "That is a leak if the model will meet new ones in use, and no fault if these go on in a later period. "
                f"To hold them apart, run nbh.diagnose(loader, against=..., group={ids.field!r})."
            )
        predicate = (
            f"shares {ids.source} with the other split" if ids.is_guess else f"has its {ids.noun} in both splits"
        )
        relation, remedy = f"has the same {ids.source} as", _BY_GROUP.format(ids.noun)
        yield Leak(between(ids.ours, ids.theirs), predicate, relation, remedy, doubt, ids.field)


def _without_shards(evidence: Evidence, own: Keyed, others: Keyed) -> tuple[Keyed, Keyed]:
    """And without blank samples."""
    shards = np.concatenate([side.keys[side.sharing() > matching.MAX_SHARING] for side in (own, others)])
    is_part = np.isin(own.keys, shards) & (not _are_mostly_own(own, others))
    return own.only(~is_part & ~matching.are_blank(evidence)[own.rows]), others


def _are_mostly_own(*sides: Keyed) -> bool:
    """Oversampling repeats the samples of some classes. A shard or a scan is shared by all samples."""
    keys = np.concatenate([side.keys for side in sides])
    return bool(np.count_nonzero(np.unique(keys, return_counts=True)[1] <= 2) > MIN_OWN * len(keys))


def _items(evidence: Evidence) -> dict[int, Keyed]:
    """By the id of each innermost dataset, the rows that lead to it and their indices there."""
    if not isinstance(evidence.origin, Origins) or evidence.setup.stream:
        return {}
    found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for route in evidence.origin.followed(np.flatnonzero(evidence.scan.state)):
        keys = route.keys[-1]
        keys = np.array([*map(hash, keys)], np.int64) if keys.dtype == object else keys
        found.setdefault(id(route.datasets[-1]), []).append((route.rows, keys))
    return {dataset: matching.exact(*map(np.concatenate, zip(*parts, strict=True))) for dataset, parts in found.items()}


def _same_files(evidence: Evidence, other: Evidence) -> Iterator[Leak]:
    """A file with several samples is a scan, whose slices belong together, or else a shard, whose samples do not."""
    sides = []
    for each, common_too in (evidence, True), (other, False):
        rows, numbers = matching.input_files(each, common_too)
        sides.append((matching.exact(rows, each.scan.files.entries["identity"][numbers]), numbers))
    (ours, numbers), (theirs, _) = sides
    if not len((pairs := between(ours, theirs))[0]):
        return
    name = str(evidence.scan.files.name(int(numbers[np.searchsorted(ours.rows, pairs[0][0])])))
    scans = [is_volume for subject in subjects() for is_volume in subject.scans(evidence).values()]
    is_oversampled = not scans and _are_mostly_own(ours, theirs)
    if max(np.median(side.sharing()) for side in (ours, theirs)) == 1 or is_oversampled:
        yield Leak(pairs, "reads a file of the other split", "reads the same file as", "Take the file off one list.")
        return
    is_scan = content_of(name) == Content.MEDIA or any(scans)
    if is_scan or not (_SHARD.search(name) or suffix_of(name) in ("parquet", "arrow", "tar", "zip", "mdb")):
        doubt = "If such a file holds unrelated samples, all is well." * (not is_scan)
        predicate = f"comes from a {'scan' if is_scan else 'file'} that is in both splits"
        yield Leak(
            pairs, predicate, "is cut from the same file as", _BY_GROUP.format("scan" if is_scan else "file"), doubt
        )


def _same_inputs(evidence: Evidence, other: Evidence) -> Iterator[Leak]:
    # Both scans start from the same random state, so made-up samples would come out the same.
    if all(set(matching.inputs_of(each)) & set(each.scan.randomness.varying) for each in (evidence, other)):
        return
    ours, theirs = matching.as_served(evidence), matching.as_served(other)
    rows, matches = between(ours, theirs)
    if len(rows):
        chosen = copied(evidence, other, ours, theirs, rows)
        remedy = "Split the data first. Take copies out before that, and oversample only the training split, after it."
        yield Leak(
            (rows[chosen], matches[chosen]), "has a copy in the other split", "holds exactly the same input as", remedy
        )


def _finding(evidence: Evidence, other: Evidence, leak: Leak, rows: np.ndarray, matches: np.ndarray) -> Finding:
    order = np.argsort(rows)[: matching.MAX_PAIRS]
    pairs = [
        Counterpart(evidence.scan.index(row), other.scan.index(match), str(other.origin(match)))
        for row, match in zip(rows[order].tolist(), matches[order].tolist(), strict=True)
    ]
    first = (
        f"index {words.key(pairs[0].index)} {leak.relation} index {words.key(pairs[0].other_index)} of the other split"
    )
    effect = leak.doubt or "The model is scored on data that it has trained on, so the score is too good."
    return evidence.blame(
        "leak",
        "note" if leak.doubt else "warning",
        rows,
        leak.predicate,
        f"{words.sentence(first)} That holds for {words.out_of(len(rows), evidence.read)}. {effect}",
        f"{leak.remedy} Or leave {words.these(rows)} out of this loader.",
        field=leak.field,
        repair=actions.Skip(),
        highlight=Counterparts(tuple(pairs), other_split=True),
        details=[("matches", pair.other_origin) for pair in pairs[:PAIRS_SHOWN]],
    )


CHECK = Check(
    "leaks",
    "samples, files and groups that are in both splits",
    Stage.COPIES,
    find,
    kinds=("leak",),
    measures=matching.MEASURES,
    draws=draws,
)
