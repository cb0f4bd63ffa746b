"""Truncation cuts texts short. Some of that is usual, but an answer that is cut has no end to learn."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import GENERATIVE, Task, Texts, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_AT_LIMIT = 3


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence)
    has_answer = (texts.targets > 0) | (texts.task in (Task.UNLABELLED, Task.MASKED))
    cut = texts["cut"] * (texts["cut"].max() > 1)  # shifting the labels takes one token
    endless = _endless(texts) & has_answer
    if not (chosen := ((cut > 0) & has_answer) | endless).any():
        return
    message = f"{texts.share(chosen)} are cut at {words.count(int(texts['length'][chosen].max()), 'token')}."
    if texts.task is Task.SEQ2SEQ and not cut.any():
        message = f"The targets of {texts.share(chosen)} are cut at {words.count(int(texts.targets.max()), 'token')}."
    if lost := int(cut.sum()):
        message += f" The collate function drops {words.count(lost, 'token')}, "
        message += f"{lost / (lost + texts['length'].sum()):.1%} of all, and up to {cut.max():,} of one text."
    else:
        message += " That was before the loader, so how much they have lost is not known."
    if endless.any():
        message += f" The end token is lost in {texts.count(endless):,}, which do not teach the model to stop."
    # Plain text goes on after the cut. An answer behind an ignored prompt should have ended.
    are_answers = texts.task is Task.SEQ2SEQ or np.median(texts["before"]) > 1
    yield texts.finding(
        evidence,
        chosen,
        "is truncated",
        message,
        "Raise max_length if memory allows, or leave out or split the longest samples.",
        texts.names.ids or texts.names.labels,
        severity="warning" if are_answers and endless.mean() > 0.5 else "note",
    )


def _endless(texts: Texts) -> np.ndarray:
    """Texts of the greatest length without an end token. Blocks of one long text are all that long, and uncut."""
    ends = texts["end_labels"] + texts["lost_ends"] > 0
    endless, whole = texts.at_limit & ~ends & ~texts["learns_prompt"], ~texts.at_limit & (texts.targets > 0)
    if texts.task not in GENERATIVE or not texts.tokenizer or "eos" not in texts.tokenizer.named:
        return endless & False
    if whole.sum() >= MIN_AT_LIMIT:
        return endless & (ends[whole].mean() > 0.9)
    return endless & (texts.task is Task.CAUSAL and np.median(texts["before"]) > 1 and endless.sum() >= MIN_AT_LIMIT)


CHECK = text_check("truncated_texts", "texts that are cut short", find, stage=Stage.SURPRISES)
