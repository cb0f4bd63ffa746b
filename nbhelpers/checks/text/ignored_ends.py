"""The token that ends a text is never a target, so the model never learns to stop."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.measure import commonest
from nbhelpers.checks.text.table import NO_TOKENIZER, Task, text_check, texts_in
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, [Task.CAUSAL])
    names, lost = texts.names, (texts["lost_ends"] > 0) & (texts["end_labels"] == 0) & ~texts["learns_prompt"]
    end, times = commonest(texts["lost_end"][lost])
    if not texts.tokenizer:
        # A chat template may end with a line break that is rightly ignored. The pad token is no such thing.
        is_end = end == texts.pad or not (texts["before"] > 1).any()
        evidence.require(is_end and times > max(int((~texts.at_limit).sum()), 2) / 2, NO_TOKENIZER)
        lost &= texts["lost_end"] == end
    if not lost.any():
        return
    cause = remedy = ""
    if end in (texts.pad, texts.vocabulary.pad):
        cause = " It is also the pad token, and labels that equal the pad token were masked."
        remedy = "Give the tokenizer a pad token of its own, or mask the labels by attention_mask and not by id."
    ends = tuple(np.unique(texts["lost_end"][lost]).tolist())
    can_repair = names.labels and not names.loss_mask and not texts.records[0].is_pair
    yield texts.finding(
        evidence,
        lost,
        "has an end token that the loss ignores",
        f"In {texts.share(lost)}, the text ends with {texts.token(end)}, but {words.named(names.targets)} ignores it "
        f"there.{cause} The model does not learn to stop, and will write until it reaches its limit.",
        remedy or "Keep the end token of each answer among the labels: end the mask of the answer one token later.",
        names.targets,
        most=0.1,
        repair=actions.WrapCollate.of("LearnEnds", ends=ends, labels=names.labels, ids=names.ids)
        if can_repair
        else None,
    )


CHECK = text_check("ignored_ends", "end tokens that are never a target", find)
