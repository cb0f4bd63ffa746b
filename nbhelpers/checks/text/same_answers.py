"""The chosen and the rejected answer of a pair are the same, so the pair states no preference."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence)
    evidence.require(texts.records[0].is_pair, "The samples are no pairs of a chosen and a rejected answer.")
    chosen = texts["same_answers"] & ((texts.targets > 0) | (texts.task is Task.UNLABELLED))
    if not chosen.any():
        return
    cause, remedy = "", "Correct the pairs in the data."
    if (cut := chosen & ((texts["cut"] > 0) | (texts.at_limit & (texts.at_limit.sum() > 2)))).any():
        dropped = int(texts["cut"][cut].sum())
        cause = f" In {texts.count(cut):,} of them, both are cut at {texts['length'][cut].max():,} tokens"
        cause += f", which drops {words.count(dropped, 'token')}." if dropped else "."
        remedy = "Raise max_length, so that the place where the answers differ is kept."
    yield texts.finding(
        evidence,
        chosen,
        "has the same chosen and rejected answer",
        f"In {texts.share(chosen)}, the chosen and the rejected answer have the same tokens in the batch.{cause} "
        "Such a pair gives no gradient.",
        remedy,
        texts.names.ids,
        skips=True,
    )


def _with_truncation(own: Finding, truncation: Finding) -> Finding | None:
    return own if own.covers(truncation) and bool(own.indices) == bool(truncation.indices) else None


CHECK = text_check(
    "same_answers", "pairs whose two answers are the same", find, explains={"truncated_texts": _with_truncation}
)
