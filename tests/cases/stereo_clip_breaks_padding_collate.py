"""Speech clips of many lengths are grouped by duration and padded, but one batch fails inside the padding
function.

Two clips are stereo while the padding collate assumes one channel; the varying length is handled and is not the fault.
"""

import random

import torch
from torch.utils.data import DataLoader, Dataset


class Speech(Dataset):
    def __init__(self):
        rng = random.Random(21)
        self.lengths = [rng.randint(200, 900) for _ in range(120)]

    def __len__(self):
        return len(self.lengths)

    def __getitem__(self, i):
        channels = 2 if i in (17, 94) else 1
        wave = torch.randn(channels, self.lengths[i], generator=torch.Generator().manual_seed(i))
        return {"wave": wave / 10, "speaker": i % 6}


def pad_waves(samples):
    padded = torch.zeros(len(samples), 1, max(s["wave"].shape[1] for s in samples))
    for row, s in zip(padded, samples, strict=True):
        row[:, : s["wave"].shape[1]] = s["wave"]
    return padded, torch.tensor([s["speaker"] for s in samples])


def build():
    speech = Speech()
    by_length = sorted(range(len(speech)), key=speech.lengths.__getitem__)
    buckets = [by_length[k : k + 8] for k in range(0, len(by_length), 8)]
    return DataLoader(speech, batch_sampler=buckets, collate_fn=pad_waves)


EXPECT = {
    "raises": "RuntimeError",
    "first_batch": 4,
    "kind": "collate",
    "culprits": [17, 94],
    "field": "wave",
    "also": ["shape"],
}
