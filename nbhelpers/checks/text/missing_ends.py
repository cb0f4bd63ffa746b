"""Texts have no end token, so the model never learns to stop."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import GENERATIVE, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_WHOLE = 4


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, GENERATIVE, needs_tokenizer=True)
    assert texts.tokenizer
    end = texts.tokenizer.named.get("eos")
    evidence.require(end is not None, "The tokenizer has no end token.")
    answered = (texts.targets > 0) & ~texts["learns_prompt"]
    ends = texts.has_end
    # A text at the limit may have been cut, as may the last of the blocks of one long text.
    whole = answered & ~texts.may_be_cut
    missing = whole & ~ends
    if np.count_nonzero(whole) < min(MIN_WHOLE, len(texts)) or not missing.any():
        return
    if missing.sum() < 0.9 * whole.sum():
        ends_there = texts.is_end(texts["label_last"]) | (texts["before"] > 1)
        if ends_there[whole & ends].mean() < 0.9:  # they are blocks, in which an end lies anywhere or nowhere
            return
    elif ends[answered].mean() > 0.5:
        return
    remedy = "Add tokenizer.eos_token to each text before it is tokenised: most tokenizers add none by themselves."
    if end in (texts.pad, texts.vocabulary.pad):
        remedy += (
            " It is also the pad token, so do not make the labels or the mask by comparing ids with pad_token_id, "
            "or give the tokenizer a pad token of its own."
        )
    yield texts.finding(
        evidence,
        missing,
        "has no end token among its targets",
        f"In {texts.share(missing)}, {words.named(texts.names.targets)} has no {texts.token(end)}, though these texts "
        "are shorter than others, and so do not seem to be truncated. They do not teach the model to stop.",
        remedy,
        texts.names.targets,
        most=0.25,
    )


CHECK = text_check("missing_ends", "texts without an end token", find)
