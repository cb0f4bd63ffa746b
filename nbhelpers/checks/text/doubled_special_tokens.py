"""A text starts or ends with the same special token twice, which the model never saw in pretraining."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.measure import commonest
from nbhelpers.checks.text.table import NO_TOKENIZER, Task, Texts, text_check, texts_in
from nbhelpers.checks.text.vocabulary import EDGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence)
    names, field = texts.names, texts.names.ids
    sides = {"starts": (texts["first"], texts["starts_twice"]), "ends": (texts["last"], texts["ends_twice"])}
    doubled = {side: _doubled(texts, *each) for side, each in sides.items()}
    if texts.task is Task.SEQ2SEQ and not any(each.any() for each in doubled.values()):
        sides = {"ends": (texts["label_last"], (texts["label_run"] == 2) & (texts["labels"] > 2))}
        doubled, field = {"ends": _doubled(texts, *sides["ends"]) & ~texts.padding_labels.any()}, names.labels
    if not (chosen := np.any(list(doubled.values()), axis=0)).any():
        evidence.require(texts.tokenizer, NO_TOKENIZER)
        return
    found = [
        f"{side} with {texts.token(commonest(sides[side][0][rows])[0])} twice"
        for side, rows in doubled.items()
        if rows.any()
    ]
    yield texts.finding(
        evidence,
        chosen,
        "has a special token twice",
        f"In {texts.share(chosen)}, {words.named(field)} {' and '.join(found)}. The text or its chat template holds "
        "the token already, and the tokenizer adds it again. The model gets other input than in pretraining or in use.",
        "Tokenise with add_special_tokens=False, or take the special tokens out of the text.",
        field,
        kind="values",
    )


def _doubled(texts: Texts, ids: np.ndarray, is_twice: np.ndarray) -> np.ndarray:
    if not texts.tokenizer:  # no word stands twice at the same end of nearly every text
        token, times = commonest(ids[is_twice])
        return is_twice & (ids == token) & (times > max(0.9 * len(texts), 7))
    # Where padding is not masked, one token of it looks the same.
    is_padding = texts.has_unmasked_padding.any() & texts.is_padding_id(ids, texts["unmasked"])
    return is_twice & (texts.vocabulary.kinds_of(ids) & EDGE > 0) & ~is_padding


CHECK = text_check("doubled_special_tokens", "special tokens that are added twice", find, "values")
