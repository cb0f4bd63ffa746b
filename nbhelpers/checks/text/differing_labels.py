"""Labels are not the tokens that the model should predict there."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import in_same_field
from nbhelpers.checks.text.table import NO_TOKENIZER, Task, Texts, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

_FOLLOWING = ("learnt_padding", "ignored_ends", "missing_ends", "no_targets")


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, [Task.CAUSAL, Task.SHIFTED, Task.MASKED])
    if texts.task is Task.MASKED:
        yield from _of_masked(evidence, texts)
        return
    is_encoder = texts.tokenizer and "cls" in texts.tokenizer.named and not evidence.given.trainer
    evidence.require(not is_encoder, "The tokenizer is an encoder's, whose labels may be corrections of the text.")
    names, is_shifted = texts.names, texts.task is Task.SHIFTED
    # The last of shifted labels has no next token to be compared with.
    differ = texts["targets"] - (texts["next"] + 1 if is_shifted else texts["same"])
    chosen = differ > (0.2 * texts["targets"] if is_shifted else 0)
    if chosen.any():
        yield texts.finding(
            evidence,
            chosen,
            "has labels that differ from its ids",
            f"In {texts.share(chosen)}, {differ[chosen].sum():,} of the {texts['targets'][chosen].sum():,} targets in "
            f"{words.named(names.labels)} are not the {'next token' if is_shifted else 'token at the same place'} in "
            f"{words.named(names.ids)}. A causal model learns each token from those before it, so it is taught "
            "tokens that do not follow.",
            "Tokenise the prompt and the answer as one text, copy its ids to the labels, and only then set some to "
            "-100. Pad and truncate both on the same side.",
            names.labels,
            skips=True,
        )


def _of_masked(evidence: Evidence, texts: Texts) -> Iterator[Finding]:
    evidence.require(texts.tokenizer, NO_TOKENIZER)
    if texts["mask_labels"].sum() > texts["masked"].sum() / 2:
        chosen = texts["mask_labels"] > 0
        yield texts.finding(
            evidence,
            chosen,
            "has the mask token as its label",
            f"In {texts.share(chosen)}, {words.named(texts.names.labels)} holds the mask token where it should hold "
            "the word that was masked. The model learns only to copy it.",
            "Clone the ids into the labels before any of them is masked.",
            texts.names.labels,
            most=0,
        )


CHECK = text_check(
    "differing_labels", "labels that differ from the ids", find, explains=dict.fromkeys(_FOLLOWING, in_same_field)
)
