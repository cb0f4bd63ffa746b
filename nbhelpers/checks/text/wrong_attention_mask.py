"""The attention mask and the padding disagree: the model attends to padding, or does not see real tokens."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.measure import commonest
from nbhelpers.checks.text.table import Task, Texts, text_check, texts_in
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

_REMEDY = (
    "Keep the mask that the tokenizer gives, and pad it with 0 on the same side as the ids. If the samples are padded "
    "already, a collator that makes the mask takes that padding for text."
)


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence)
    names, unmasked, hidden = texts.names, texts.has_unmasked_padding, texts["hidden"] > 0
    evidence.require(names.ids, "The batch has no input ids.")
    if not names.mask:
        yield from _without_mask(evidence, texts)
        return
    if not (chosen := unmasked | hidden).any():
        return
    parts = []
    if unmasked.any():
        token, _ = commonest(texts["last"][unmasked])
        which = texts.token(token if token == texts.pad or texts.vocabulary.pad is None else texts.vocabulary.pad)
        parts.append(f"is 1 on {words.count(int(texts['unmasked'][unmasked].sum()), 'token')} of padding, {which}")
    if hidden.any():
        parts.append(f"is 0 on {words.count(int(texts['hidden'].sum()), 'token')} of text")
    pad = texts.vocabulary.pad
    is_certain = pad is not None and not texts.is_end(pad) and not texts.records[0].is_pair
    is_certain &= bool(((texts["last"] == pad) | (texts["first"] == pad) | (texts["filler"] == pad))[chosen].all())
    yield texts.finding(
        evidence,
        chosen,
        "has an attention mask that does not fit its padding",
        f"In {texts.share(chosen)}, {words.named(names.mask)} {' and '.join(parts)}. So the model "
        f"{'does not see all of the text' if hidden.any() else 'takes the padding for text'}.",
        _REMEDY,
        names.mask,
        kind="values",
        most=0.25,
        repair=actions.WrapCollate.of("MaskPadding", pad=pad, mask=names.mask, ids=names.ids) if is_certain else None,
    )


def _without_mask(evidence: Evidence, texts: Texts) -> Iterator[Finding]:
    """A causal model never looks at the padding on the right."""
    names, padded = texts.names, texts.has_unmasked_padding
    if texts.task in (Task.CAUSAL, Task.SHIFTED) or not texts.tokenizer or texts.tokenizer.is_causal:
        padded = padded & (texts["first"] == texts.vocabulary.pad) & (texts["last"] != texts.vocabulary.pad)
    is_left_out = names.ids == "input_ids" and not (names.marks_boundaries or names.positions)
    evidence.require(is_left_out and padded.any(), "The batch has no attention mask.")
    yield texts.finding(
        evidence,
        padded,
        "is padded, and has no attention mask",
        f"In {texts.share(padded)}, {words.named(names.ids)} is padded, but the batch has no attention_mask. Unless "
        "the model makes one itself, it takes the padding for text.",
        "Pass on the attention_mask that the tokenizer gives.",
        names.ids,
        kind="values",
        severity="note",
        most=0,
    )


CHECK = text_check("wrong_attention_mask", "an attention mask that does not fit the padding", find, "values")
