"""Truncation cuts texts short. Some of that is usual, but an answer that is cut has no end to learn."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.measure import commonest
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
    message = f"In {texts.share(chosen)}, the text is cut at {texts['length'][chosen].max():,} tokens."
    if not cut.any() and (texts.task is Task.SEQ2SEQ or not texts.at_limit[chosen].all()):
        message = f"In {texts.share(chosen)}, the answer is cut at {commonest(texts.targets[chosen])[0]:,} tokens."
    if lost := int(cut.sum()):
        message += f" The collate function drops {words.count(lost, 'token')}, "
        message += f"{lost / (lost + texts['length'].sum()):.1%} of all, and up to {cut.max():,} of one text."
    else:
        message += " The samples do not show how many tokens that costs."
    if endless.any():
        message += f" In {texts.count(endless):,} the end token is lost, so they do not teach the model to stop."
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
    ends = texts.has_end
    endless, whole = texts.may_be_cut & ~ends & ~texts["learns_prompt"], ~texts.may_be_cut & (texts.targets > 0)
    if texts.task not in GENERATIVE or not texts.tokenizer or "eos" not in texts.tokenizer.named:
        return endless & False
    if whole.sum() >= MIN_AT_LIMIT:
        return endless & (ends[whole].mean() > 0.9)
    return endless & (texts.task is Task.CAUSAL and np.median(texts["before"]) > 1 and endless.sum() >= MIN_AT_LIMIT)


CHECK = text_check("truncated_texts", "texts that are cut short", find, stage=Stage.SURPRISES)
