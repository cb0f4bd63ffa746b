"""The loss covers the padding. It then looks low, while the model mostly learns to pad."""

from collections.abc import Iterator
from typing import Any

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.measure import commonest
from nbhelpers.checks.text.table import Task, Texts, text_check, texts_in
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, set(Task) - {Task.UNLABELLED})
    names, chosen = texts.names, texts.padding_labels > 0
    if not chosen.any():
        return
    pad, _ = commonest(texts["label_last"][chosen])
    count, total = int(texts.padding_labels.sum()), int(texts["labels"].sum())
    what = "" if texts.task is Task.TAGGING or texts["before"][chosen].min() < 0 else f", such as {texts.token(pad)}"
    # A loop of one's own may pass ignore_index=pad. A Hugging Face model cannot.
    doubt = "" if names.are_standard else " If your loss ignores the padding by other means, all is well."
    yield texts.finding(
        evidence,
        chosen,
        "has padding among its targets",
        f"In {texts.share(chosen)}, {words.named(names.targets)} is not -100 on the padding. {count:,} of the "
        f"{total:,} targets ({count / total:.0%}) are padding{what if pad == texts.pad else ''}, so the loss looks "
        f"lower than it is, and the model learns to pad.{doubt}",
        "Set the labels of the padding to -100. DataCollatorForSeq2Seq and DataCollatorForTokenClassification do "
        "that if the samples come unpadded, with padding=False.",
        names.targets,
        severity="note" if doubt else "warning",
        most=0,
        repair=None if doubt else _repair(texts, pad),
    )


def _repair(texts: Texts, pad: int) -> actions.Action | None:
    names, arguments = texts.names, dict[str, Any]()
    if not names.labels or texts.records[0].is_pair:
        return None
    if texts.task is not Task.SEQ2SEQ and texts["masked_padding_labels"].any():
        if texts["hidden"].any():  # the mask is wrong too
            return None
        arguments["mask"] = names.mask
    if (
        texts.task in (Task.SEQ2SEQ, Task.SHIFTED)
        or (texts["unmasked_padding_labels"] * texts.has_unmasked_padding).any()
    ):
        # Only a tokenizer says whether the first of the run is the text's end token.
        is_known = texts.tokenizer and (pad == texts.vocabulary.pad or texts.is_end(pad))
        if texts.task is Task.TAGGING or not is_known:
            return None
        arguments |= {"pad": pad, "pad_is_end": bool(texts.is_end(pad))}
    return actions.WrapCollate.of("IgnorePadding", labels=names.labels, **arguments)


CHECK = text_check("learnt_padding", "padding that the loss covers", find)
