"""A sample has no target left in its batch, most often because truncation has cut its answer off."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import in_same_field
from nbhelpers.checks.text.table import Task, Texts, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, set(Task) - {Task.UNLABELLED, Task.MASKED})
    at_limit, empty = texts["length"] == texts["length"].max(), (texts.targets == 0) & (texts["hidden"] == 0)
    if texts.task is Task.CAUSAL:  # the end token was put back after truncation
        is_only_end = (texts.targets == 1) & (texts["end_labels"] == 1)
        empty |= is_only_end & at_limit & (is_only_end.mean() < 0.5)
    if not empty.any():
        return
    was_cut = bool(at_limit[empty].all() and (np.ptp(texts["length"]) or empty.all() or texts["cut"].any()))
    was_cut &= texts.task is not Task.SEQ2SEQ
    remedy = "Check how the answer is found: a marker may be tokenised differently in its context, or be missing."
    if was_cut:
        remedy = "Raise max_length, or shorten the prompt and not the answer."
    is_test_set = empty.all() and evidence.plan.order == "fixed"
    yield texts.finding(
        evidence,
        empty,
        "has no target left after truncation" if was_cut else "has no target",
        f"In {texts.share(empty)}, the loss ignores every token of the text, by {words.named(texts.names.targets)}."
        f"{_cost(texts, empty) if was_cut else ''} Such a sample teaches nothing, and a batch of only such samples "
        "has a NaN loss.",
        remedy,
        texts.names.targets,
        severity="note" if is_test_set else "warning",
        skips=True,
    )


def _cost(texts: Texts, empty: np.ndarray) -> str:
    filled = f" The prompt fills all {words.count(int(texts['length'].max()), 'token')}, so the answer was cut off."
    if cut := int(texts["cut"][empty].sum()):
        return f"{filled} Truncation drops {words.count(cut, 'token')} there."
    whole = texts.targets[~texts.at_limit & ~empty]
    if not len(whole):
        return filled
    lost = words.count(round(whole.mean() * empty.sum()), "target token")
    return f"{filled} Judging by the other answers, truncation costs about {lost} there."


CHECK = text_check(
    "no_targets", "samples that have no target in their batch", find, explains={"ignored_labels": in_same_field}
)
