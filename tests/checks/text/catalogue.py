"""For each check of text: what `tests/checks/catalogue.py` holds for the others."""

import torch

from tests.checks.text.data import BOS, EOS, PIECES, UNK, batches, chat, flattener, pairs, said, tagged, text


def one(odd, usual=chat, **settings):
    return lambda: batches(lambda i: odd(i) if i == 7 else usual(i), **settings)


def by_id(batch):
    return {"labels": batch["input_ids"].masked_fill(batch["input_ids"] == EOS, -100)}


def inverted(i):
    row = chat(i)
    return row | {"labels": [token if label == -100 else -100 for token, label in zip(*row.values(), strict=True)]}


def shifted(i):
    ids = text(i)["input_ids"]
    return {"input_ids": ids[:-1], "labels": ids[1:]}


def marked(i):
    return text(i, [BOS, *map(PIECES.index, ["<", "|", "▁user", "|", ">"]), *said(i), EOS])


def document(i, inside=()):
    """Each has the same long instruction, at its own offset."""
    return text(i, [BOS, *said(i, 20), *said(0, 70), *said(i + 5000, 20), *inside, *said(i + 9000, 20), EOS])


TRAINING = batches(lambda i: document(i, said(i + 300, 60)))
NOTE, BY_HAND, VALUES = {"severity": "note"}, {"repairs": False}, {"kind": "values"}
# check: (a faulty loader, its culprits, the field, what else differs from the usual, a healthy loader)
CASES = {
    "ignored_ends": (lambda: batches(text, pad=EOS, change=by_id), [], "labels", {}, lambda: batches(text, pad=EOS)),
    "missing_ends": (
        lambda: batches(lambda i: text(i, said(i))),
        [],
        "labels",
        BY_HAND,
        lambda: batches(lambda i: text(i, said(i, 32, 1))),
    ),
    "learnt_padding": (
        lambda: batches(text, change=lambda batch: {"labels": batch["input_ids"]}),
        [],
        "labels",
        {},
        lambda: batches(left=True),
    ),
    "wrong_attention_mask": (
        lambda: batches(change=lambda batch: {"attention_mask": batch["attention_mask"].flip(1)}),
        [],
        "attention_mask",
        VALUES,
        lambda: batches(change=lambda batch: {"attention_mask": batch["attention_mask"].to(torch.bool)}),
    ),
    "unbroken_positions": (
        lambda: batches(collate=flattener(restarts=False)),
        [],
        "position_ids",
        VALUES | BY_HAND,
        lambda: batches(collate=flattener(restarts=True)),
    ),
    "no_targets": (one(lambda i: chat(i, 50), most=40), [7], "labels", {"says": "drops 17 tokens"}, batches),
    "truncated_texts": (
        one(lambda i: text(i, [*said(i, 50), EOS]), text, most=40),
        [7],
        "input_ids",
        NOTE | {"says": "drops 11 tokens"},
        one(lambda i: text(i, [*said(i, 39), EOS]), text, most=40),
    ),
    "learnt_prompts": (lambda: batches(inverted), [], "labels", BY_HAND, lambda: batches(text)),
    "shifted_labels": (lambda: batches(shifted), [], "labels", NOTE, lambda: batches(tokenizer=False)),
    "differing_labels": (
        one(lambda i: text(i) | {"labels": [BOS, *said(i + 70), EOS]}),
        [7],
        "labels",
        {},
        lambda: batches(lambda i: text(i) | {"labels": [*said(i + 70, 3), EOS]}),
    ),
    "tags_on_subwords": (lambda: tagged(aligned=False), [], "labels", BY_HAND, lambda: tagged(aligned=True)),
    "same_answers": (lambda: pairs(shared_at=7), [7], "input_ids", {}, pairs),
    "doubled_special_tokens": (
        lambda: batches(lambda i: text(i, [BOS, *text(i)["input_ids"]])),
        [],
        "input_ids",
        VALUES | BY_HAND,
        one(lambda i: text(i, [20, 20, *said(i), EOS]), text),
    ),
    "split_markers": (lambda: batches(marked), [], "input_ids", VALUES | BY_HAND, one(marked, text)),
    "unknown_tokens": (
        one(lambda i: text(i, [BOS, UNK, 20, UNK, UNK, EOS]), text),
        [7],
        "input_ids",
        VALUES,
        one(lambda i: text(i, [BOS, UNK, *said(i), UNK, EOS]), text),
    ),
    "outside_vocabulary": (
        one(lambda i: text(i, [*said(i), len(PIECES), EOS]), text),
        [7],
        "input_ids",
        VALUES,
        one(lambda i: text(i, [*said(i), len(PIECES) - 1, EOS]), text),
    ),
    "leaked_texts": (
        lambda: batches(lambda i: document(i, said(305, 60)[:47] * (i == 107)), first=100),
        [7],
        "input_ids",
        {"kind": "leak", "says": "matches index 5", "options": {"against": TRAINING}},
        lambda: batches(document, first=100),
    ),
}
