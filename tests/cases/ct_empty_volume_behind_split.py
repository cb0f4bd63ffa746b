"""An unshuffled loader over 700 head CTs stops just before index 400. Every record says Error 0, record 400 looks
fine, and a loader over records 350 to the end runs cleanly.

Record 212 resampled to zero slices; the training split puts it at index 402, and records 350 onward do not hold it.
"""

import numpy as np
from torch.utils.data import DataLoader, Subset

EMPTY_RECORD = 212


def records(shape=(10, 25, 25)):
    """The study list; the real volumes are (100, 250, 250)."""
    z, y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j, -1 : 1 : shape[2] * 1j]
    radius = np.sqrt(0.3 * z * z + y * y + x * x)
    head = np.select([radius < 0.68, radius < 0.8], [35, 900], -1024)
    rng = np.random.default_rng(0)
    studies = []
    for i in range(700):
        volume = np.maximum(head + rng.normal(0, 4, shape), -1024).astype(np.int16)
        studies.append(
            {
                "Folder": f"{i + 1000}::CT Thin Plain",
                "Label": "Normal" if i % 3 else "Bleed",
                "Error": 0,
                "Resample": volume[:0] if i == EMPTY_RECORD else volume,
            }
        )
    return studies


def build():
    train = [int(i) for i in np.random.default_rng(1).permutation(700) if i != EMPTY_RECORD][:559]
    train.insert(402, EMPTY_RECORD)
    return DataLoader(Subset(records(), train), batch_size=4)


EXPECT = {
    "raises": "RuntimeError",
    "first_batch": 100,
    "kind": "shape",
    "culprits": [402],
    "field": "Resample",
}
