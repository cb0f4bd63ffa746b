"""There is one tag for each word, but the model reads one for each token. They drift apart at the first split word."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, [Task.TAGGING])
    chosen = texts["tags_words"]
    evidence_for = "the tags fill the first tokens one by one, and the last words have none"
    if not texts.tokenizer:  # a healthy text whose only split word is its last looks the same
        evidence.require(texts.names.are_standard, "Without a tokenizer, it needs input_ids and labels.")
        chosen = chosen & (chosen.mean() > 0.6)
    # The tags may have been filled up to the number of tokens. The first word's tag then lies on the start token.
    elif len(np.unique(texts["first_tag"][texts["first_tag"] >= 0])) > 1 and not chosen.any():
        is_gapless = texts["targets"] == texts["length"] - texts["before"] - texts["behind"]
        chosen = (texts["first_tag"] >= 0) & is_gapless.all() & (texts["targets"] > 1)
        evidence_for = "the tag of the first word lies on the special token before it"
    if chosen.any():
        yield texts.finding(
            evidence,
            chosen,
            "has tags for words laid on its tokens",
            f"In {texts.share(chosen)}, {words.named(texts.names.labels)} seems to have one tag for each word: "
            f"{evidence_for}. Special tokens and split words push the tokens along, so the tags lie on the wrong ones.",
            "Align the tags with encoding.word_ids(): give each word's tag to its first token, and -100 to the "
            "special tokens and the other pieces.",
            texts.names.labels,
            most=0.1,
        )


CHECK = text_check("tags_on_subwords", "tags of words that lie on subwords", find)
