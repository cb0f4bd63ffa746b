"""Random crops of one large scan come in identical pairs of batches, and the same crops return every epoch.

Each worker gets a copy of the dataset's own random generator in the same state and draws the same crops.
"""

import numpy as np
from torch.utils.data import DataLoader, Dataset


class RandomCrops(Dataset):
    def __init__(self):
        self.scan = np.random.default_rng(31).random((256, 256), dtype=np.float32)
        self.rng = np.random.default_rng(32)

    def __len__(self):
        return 64

    def __getitem__(self, i):
        top, left = self.rng.integers(0, 248, size=2)
        return {"crop": self.scan[None, top : top + 8, left : left + 8].copy()}


def build():
    return DataLoader(RandomCrops(), batch_size=8, num_workers=2)


EXPECT = {
    "raises": None,
    "first_batch": None,
    "kind": "duplicates",
    "culprits": [],
    "field": "crop",
    "also": ["worker"],
}
