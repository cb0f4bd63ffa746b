"""Fixed-size CT patches load with two workers until an error about storage that cannot be resized stops the
epoch.

Two scans have fewer slices than the crop, and inside a worker the shape mismatch surfaces as a storage error.
"""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, i):
        rng = np.random.default_rng(i)
        depth = {42: 11, 77: 15}.get(i, 20 + i % 9)
        y, x = np.ogrid[-8:8, -8:8]
        volume = np.where(x * x + y * y < 40, 40.0, -1000.0) + rng.normal(0, 8, (depth, 16, 16))
        start = max((depth - 16) // 2, 0)
        patch = volume[None, start : start + 16].astype(np.float32)
        return {"image": torch.from_numpy(patch), "label": i % 2}


def build():
    return DataLoader(Patches(), batch_size=4, num_workers=2)


EXPECT = {
    "raises": "RuntimeError",
    "first_batch": 10,
    "kind": "shape",
    "culprits": [42, 77],
    "field": "image",
}
