"""A validation text, or a long run of its tokens, occurs in the training split."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.labels.targets import read_whole
from nbhelpers.checks.text.blocks import BLOCK, CHAIN, MATCH
from nbhelpers.checks.text.table import Texts, has_texts, table_of, text_check, texts_in
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterpart, Counterparts

MIN_WHOLE_TEXT = 8
"""Shorter texts, such as "Thank you!", are the same by chance."""
MAX_PAIRS = 200


class _Leaks(NamedTuple):
    ours: np.ndarray
    theirs: np.ndarray
    tokens: np.ndarray


def _whole(texts: Texts, other: Texts) -> _Leaks:
    order = np.argsort(other["text"], kind="stable")
    theirs = order[np.minimum(other["text"][order].searchsorted(texts["text"]), len(order) - 1)]
    ours = np.flatnonzero((other["text"][theirs] == texts["text"]) & (texts["length"] >= MIN_WHOLE_TEXT))
    return _Leaks(ours, theirs[ours], texts["length"][ours])


def _runs(texts: Texts, other: Texts) -> _Leaks:
    matches = np.frombuffer(b"".join(each.matches for each in texts.records), MATCH)
    firsts = (texts.sizes.cumsum() - texts.sizes).repeat(
        [len(each.matches) // MATCH.itemsize for each in texts.records]
    )
    ours, offsets, blocks = firsts + matches["sequence"], matches["offset"], matches["block"]
    # A block that many texts of this split hold is a template, even if it is rare in a small training split.
    pairs = np.unique(np.stack([blocks.astype(np.uint64), texts["text"][ours]]), axis=1)
    distinct, holders = np.unique(pairs[0].astype(np.int64), return_counts=True)
    kept = np.isin(blocks, distinct[holders <= np.clip(len(texts) // 10, 2, 20) * (1 + texts.records[0].is_pair)])
    ours, offsets, blocks = ours[kept], offsets[kept], blocks[kept]
    # The blocks of one run follow each other in both texts.
    diagonals, theirs = offsets - BLOCK * blocks.astype(np.int64), other.owners_of_blocks[blocks]
    order = np.lexsort((blocks, diagonals, ours))
    ours, theirs, blocks, diagonals = ours[order], theirs[order], blocks[order], diagonals[order]
    goes_on = (np.diff(ours) == 0) & (np.diff(theirs) == 0) & (np.diff(diagonals) == 0) & (np.diff(blocks) == 1)
    starts = np.flatnonzero(np.append(True, ~goes_on))[: len(ours)]
    lengths = np.diff(starts, append=len(ours))
    longest_first = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths >= CHAIN)]
    return _Leaks(ours[starts[longest_first]], theirs[starts[longest_first]], BLOCK * lengths[longest_first])


def find(evidence: Evidence) -> Iterator[Finding]:
    if (other_split := evidence.given.against) is None:
        raise NotRun("No against= was given.")
    texts = texts_in(evidence)
    evidence.require(has_texts(other_split), "The other split has no batches of tokens, or its report is too old.")
    other = table_of(other_split)
    whole = _whole(texts, other)
    ours, theirs, tokens = map(np.concatenate, zip(whole, _runs(texts, other), strict=True))
    if not len(ours):
        evidence.require(
            read_whole(other_split), "Only a part of the other split was read, and no text is in that part."
        )
        return
    chosen, copied = np.isin(np.arange(len(texts)), ours), np.isin(np.arange(len(texts)), whole.ours)
    partial = ~np.isin(ours, whole.ours)
    found = [f"{texts.count(copied):,} whole"] if copied.any() else []
    if partial.any():
        found.append(
            f"{texts.count(chosen & ~copied):,} in part, with runs of {tokens[partial].max():,} tokens or more"
        )
    message = (
        f"The texts of {texts.share(chosen)} occur in the other split: {words.listed(found)}. The model is scored on "
        "text that it has trained on, so the score is too good."
    )
    remedy = "Take repeated texts out before you split, and split by document and not by chunk."
    predicate = "has text that is in the other split"
    if (texts.rows[ours] < 0).any():
        yield texts.finding(evidence, chosen, predicate, message, remedy, texts.names.ids, kind="leak")
        return
    rows, first = np.unique(texts.rows[ours], return_index=True)
    pairs = [
        Counterpart(evidence.scan.index(row), other_split.scan.index(match), str(other_split.origin(match)))
        for row, match in zip(rows[:MAX_PAIRS].tolist(), other.rows[theirs[first]].tolist(), strict=False)
        if match >= 0
    ]
    if pairs:
        message += f" Index {words.key(pairs[0].index)} matches index {words.key(pairs[0].other_index)} there."
    yield evidence.blame(
        "leak",
        "warning",
        rows,
        predicate,
        message,
        f"{remedy} Or leave {words.these(rows)} out of this loader.",
        field=texts.names.ids,
        repair=actions.Skip(),
        highlight=Counterparts(tuple(pairs), other_split=True),
    )


def _with_leak(own: Finding, leak: Finding) -> Finding | None:
    """A sample that is the same item as one of the other split also has its text."""
    if leak.severity != "note" and own.indices and leak.covers(own):
        return leak
    return own if leak.indices and own.covers(leak) else None


CHECK = text_check(
    "leaked_texts",
    "texts and long runs of tokens that are in both splits",
    find,
    "leak",
    stage=Stage.COPIES,
    explains={"leaks": _with_leak},
)
