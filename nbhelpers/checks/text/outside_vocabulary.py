"""Ids lie outside the vocabulary. The embedding then raises, on a GPU with a device-side assert."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import NO_TOKENIZER, Task, text_check, texts_in
from nbhelpers.checks.text.tokenizer import model_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

IMAGE_PLACEHOLDER = -200
"""LLaVA and its kin replace it before the embedding."""


def find(evidence: Evidence) -> Iterator[Finding]:
    texts, model = texts_in(evidence), model_in(evidence.given)
    size, owner = len(texts.vocabulary.pieces), "The tokenizer"
    remedy = "Tokenise the data again with the model's own tokenizer. Pad ids with its pad token, and never with -100."
    if model and model.embeddings and not model.has_encoder:
        if size > model.embeddings:
            remedy = "Call model.resize_token_embeddings(len(tokenizer)) after adding tokens."
        size, owner = model.embeddings, "The model's embedding"
    names, is_negative = texts.names, (texts["low"] < 0) & (texts["low"] != IMAGE_PLACEHOLDER)
    field, chosen = names.ids, is_negative | ((texts["high"] >= size) & (size > 0))
    example = texts["low"][is_negative] if is_negative.any() else texts["high"][chosen]
    if size and not chosen.any() and texts.task not in (Task.TAGGING, Task.UNLABELLED):
        field, chosen = names.labels, texts["label_high"] >= size
        example = texts["label_high"][chosen]
    if not chosen.any():
        evidence.require(size, NO_TOKENIZER)
        return
    allowed = f"{owner} has the ids 0 to {size - 1:,}." if size else "Ids count from 0."
    yield texts.finding(
        evidence,
        chosen,
        "has ids outside the vocabulary",
        f"In {texts.share(chosen)}, {words.named(field)} holds ids such as {example[0]}. "
        f"{allowed} A model raises an IndexError on any other, or a device-side assert on a GPU.",
        remedy,
        field,
        kind="values",
        # Negative ids are most often the padding of the batch, and no fault of the shorter samples.
        most=0 if (texts["filler"] < -1).any() else 0.5,
        skips=True,
    )


CHECK = text_check("outside_vocabulary", "token ids that lie outside the vocabulary", find, "values")
