"""The loaders that the speed targets are stated for. Files are written to the given folder."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from nbhelpers.examples import head_phantom


class VolumeFiles(Dataset):
    def __init__(self, folder: Path, count: int, distinct: int) -> None:
        self.paths = [folder / f"{index % distinct}.npy" for index in range(count)]
        for seed, path in enumerate(self.paths[:distinct]):
            if not path.exists():
                np.save(path, head_phantom(seed))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int):
        return np.load(self.paths[index]), index % 2


class Photos(Dataset):
    def __init__(self, folder: Path, count: int) -> None:
        rng = np.random.default_rng(0)
        self.paths = [folder / f"{index}.jpg" for index in range(count)]
        for path in self.paths:
            Image.fromarray(rng.integers(0, 256, (32, 32, 3), dtype=np.uint8)).resize((256, 256)).save(path, quality=90)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int):
        with Image.open(self.paths[index]) as picture:
            pixels = torch.from_numpy(np.array(picture.convert("RGB")))
        return pixels.permute(2, 0, 1).contiguous().float().div(255), index % 10


class Rows(Dataset):
    def __init__(self, count: int) -> None:
        generator = torch.Generator().manual_seed(0)
        self.features = torch.randn(count, 16, generator=generator)
        self.labels = torch.randint(10, (count,), generator=generator)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: int):
        return self.features[index], self.labels[index]


def volumes_in_memory(count: int) -> list:
    return [(head_phantom(seed), seed % 2) for seed in range(count)]
