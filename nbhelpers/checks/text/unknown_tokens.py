"""A text is mostly the unknown token, so the model cannot read it."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_SHARE = 0.45
"""SentencePiece puts a token for the space before each unknown word, so those never make up more than half."""


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, needs_tokenizer=True)
    assert texts.tokenizer
    unknown = texts.tokenizer.named.get("unk")
    fields = {texts.names.ids: (texts["unknown"], texts["plain"])}
    if texts.task is Task.SEQ2SEQ and unknown != texts.vocabulary.pad:
        fields[texts.names.labels] = texts["unknown_labels"], texts.targets - texts["end_labels"]
    for field, (count, total) in fields.items():
        # One unknown word of two is no fault.
        if (chosen := (count > MIN_SHARE * total) & ((count > 2) | (count >= total)) & (count > 0)).any():
            yield texts.finding(
                evidence,
                chosen,
                f"is mostly unknown tokens{words.in_field(field)}",
                f"In {texts.share(chosen)}, {count[chosen].sum() / total[chosen].sum():.0%} of the tokens in "
                f"{words.named(field)} are {texts.token(unknown)}. The tokenizer does not know their script or their "
                "symbols, or the text was read in the wrong encoding.",
                "Check the encoding, or use a tokenizer that covers this language.",
                field,
                kind="values",
                skips=True,
            )


CHECK = text_check("unknown_tokens", "texts that are mostly unknown tokens", find, "values")
