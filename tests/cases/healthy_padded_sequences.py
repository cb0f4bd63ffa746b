"""Sentences of very different lengths, given as plain lists, are padded by a custom collate function.

The lengths vary by nature, including one long sentence, and the collate function pads them correctly.
"""

import random

import torch
from torch.utils.data import DataLoader, Dataset


class Sentences(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, i):
        rng = random.Random(i)
        length = 150 if i == 40 else rng.randint(3, 30)
        return {"tokens": [rng.randrange(1, 5000) for _ in range(length)], "label": i % 2}


def pad(samples):
    rows = [torch.tensor(s["tokens"]) for s in samples]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return {"tokens": tokens, "mask": tokens != 0, "label": torch.tensor([s["label"] for s in samples])}


def build():
    return DataLoader(
        Sentences(), batch_size=8, shuffle=True, generator=torch.Generator().manual_seed(40), collate_fn=pad
    )


EXPECT = {
    "raises": None,
    "first_batch": None,
    "kind": "healthy",
    "culprits": [],
    "field": None,
}
