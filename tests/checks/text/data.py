"""A tokenizer of a few hundred made-up words, chats in it, and collate functions."""

import numpy as np
import torch
from torch.utils.data import DataLoader

SPECIAL = ["<pad>", "<s>", "</s>", "<unk>", "<mask>"]
PAD, BOS, EOS, UNK, MASK = range(5)
PIECES = [*SPECIAL, "<", "|", ">", "▁user", "▁$<b>", "▁ann@example.org", "ing", *(f"▁w{n}" for n in range(12, 400))]
SUFFIX = PIECES.index("ing")


class Tokenizer:
    bos_token_id, eos_token_id, unk_token_id, mask_token_id = BOS, EOS, UNK, MASK

    def __init__(self, pad=PAD):
        self.pad_token_id = pad

    def get_vocab(self):
        return {piece: token for token, piece in enumerate(PIECES)}

    def decode(self, ids):
        return "".join(PIECES[token] for token in ids).replace("▁", " ").strip()


def said(seed, least=6, spread=7):
    return np.random.default_rng(seed).integers(12, len(PIECES), least + seed % spread).tolist()


def text(i, ids=None):
    ids = [BOS, *said(i), EOS] if ids is None else ids
    return {"input_ids": ids, "labels": ids}


def chat(i, asked=8):
    prompt, answer = [BOS, *said(i, asked)], [*said(i + 1000, 3, 5), EOS]
    return {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}


class Padder:
    """`change` gets each padded batch, and returns the fields to replace."""

    def __init__(self, change=None, pad=PAD, most=None, left=False, tokenizer=True):
        self.change, self.pad, self.most, self.left = change, pad, most, left
        self.tokenizer = Tokenizer(pad) if tokenizer else None

    def padded(self, rows, value):
        rows = [row[: self.most] for row in rows]
        fills = [[value] * (max(map(len, rows)) - len(row)) for row in rows]
        return torch.tensor([fill + row if self.left else row + fill for row, fill in zip(rows, fills, strict=True)])

    def __call__(self, samples):
        ids = [sample["input_ids"] for sample in samples]
        batch = {"input_ids": self.padded(ids, self.pad), "attention_mask": self.padded([[1] * len(r) for r in ids], 0)}
        if "labels" in samples[0]:
            batch["labels"] = self.padded([sample["labels"] for sample in samples], -100)
        return batch | (self.change(batch) if self.change else {})


def batches(make=chat, collate=None, size=24, first=0, **settings):
    rows = [make(first + i) for i in range(size)]
    order = {"shuffle": True, "generator": torch.Generator().manual_seed(0)}
    return DataLoader(rows, 4, collate_fn=collate or Padder(**settings), **order)


def flattener(restarts):
    def collate(samples):
        sizes = [len(sample["input_ids"]) for sample in samples]
        positions = torch.cat([*map(torch.arange, sizes)]) if restarts else torch.arange(sum(sizes))
        joined = {key: torch.tensor([[token for sample in samples for token in sample[key]]]) for key in samples[0]}
        return joined | {"position_ids": positions[None]}

    return collate


def pairs(shared_at=None, most=30):
    def make(i):
        shared = said(7, 40) * (i == shared_at)
        answers = {
            name: [*shared, *said(i + seed, 3), EOS] for name, seed in (("chosen_ids", 50), ("rejected_ids", 90))
        }
        return {"prompt_ids": [BOS, *said(i)], **answers}

    padder = Padder(most=most)

    def collate(samples):
        both = [(each["prompt_ids"], each[side]) for side in ("chosen_ids", "rejected_ids") for each in samples]
        batch = padder([{"input_ids": prompt + answer} for prompt, answer in both])
        return batch | {"completion_mask": padder.padded([[0] * len(p) + [1] * len(a) for p, a in both], 0)}

    return batches(make, collate)


def tagged(aligned):
    def make(i):
        words = [[word, *[SUFFIX] * (place % 3 == 0)] for place, word in enumerate(said(i))]
        ids, tags = [BOS, *(piece for word in words for piece in word), EOS], [word[0] % 5 for word in words]
        spread = [label for word, tag in zip(words, tags, strict=True) for label in [tag, -100][: len(word)]]
        return {"input_ids": ids, "labels": ([-100, *spread] if aligned else tags) + [-100] * len(ids)}

    return batches(lambda i: {key: row[: len(make(i)["input_ids"])] for key, row in make(i).items()})
