"""700 synthetic head CTs, one of them empty, behind a training split."""

from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, Subset

from nbhelpers.examples.phantom import head_phantom

RECORDS, TRAINING = 700, 560
_EMPTY_RECORD, _ITS_INDEX = 212, 402


class HeadCTs(Dataset):
    """Each volume is made when it is read, since all of them would take 8.75 GB."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.shape = shape
        head_phantom(0, shape)  # builds the template once, and not again in every child or worker

    def __len__(self) -> int:
        return RECORDS

    def __getitem__(self, record: int) -> dict[str, Any]:
        record = range(RECORDS)[record]
        bleed = record % 3 == 0
        volume = head_phantom(record, self.shape, bleed=bleed)
        # Phantoms have few poses, so without some noise of its own a record could be an exact copy of another.
        volume[:, :, :1] += np.random.default_rng(record).integers(2, size=(*self.shape[:2], 1), dtype=np.int16)
        return {
            "Folder": f"{record + 1000}::CT Thin Plain",
            "Label": "Bleed" if bleed else "Normal",
            "Error": 0,
            "Resample": volume[:0] if record == _EMPTY_RECORD else volume,
        }


def head_ct_records(shape: tuple[int, int, int] = (100, 250, 250)) -> HeadCTs:
    """The whole study list: dicts of Folder, Label, Error and Resample, an int16 volume in HU."""
    return HeadCTs(shape)


def head_ct_loader(shape: tuple[int, int, int] = (100, 250, 250)) -> DataLoader:
    """An unshuffled loader over a training split of `head_ct_records`. It fails just after index 400."""
    split = [record for record in np.random.default_rng(1).permutation(RECORDS).tolist() if record != _EMPTY_RECORD]
    split.insert(_ITS_INDEX, _EMPTY_RECORD)
    return DataLoader(Subset(head_ct_records(shape), split[:TRAINING]), batch_size=4)
