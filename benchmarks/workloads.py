"""The loaders that the speed targets are stated for. Files are written to the given folder."""

import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from nbhelpers.examples import head_phantom


def volume(seed: int) -> np.ndarray:
    """Two phantoms may be the very same, which a diagnosis would then confirm."""
    return head_phantom(seed) + np.int16(seed % 16) - np.int16(seed // 16)


class VolumeFiles(Dataset):
    def __init__(self, folder: Path, count: int, distinct: int) -> None:
        self.paths = [folder / f"{index % distinct}.npy" for index in range(count)]
        for seed, path in enumerate(self.paths[:distinct]):
            if not path.exists():
                np.save(path, volume(seed))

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


class Augmented(Dataset):
    def __init__(self, photos: Photos) -> None:
        self.photos = photos

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int):
        (image, label), (top, left) = self.photos[index], torch.randint(32, (2,))
        return image[:, top : top + 224, left : left + 224] * (0.8 + 0.4 * torch.rand(())), label


class SlowStorage(Dataset):
    def __len__(self) -> int:
        return 1600

    def __getitem__(self, index: int):
        time.sleep(0.05)
        return torch.rand(16, generator=torch.Generator().manual_seed(index)), index % 10


class Rows(Dataset):
    def __init__(self, count: int, seed: int = 0) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.features = torch.randn(count, 16, generator=generator)
        self.labels = torch.randint(10, (count,), generator=generator)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: int):
        return self.features[index], self.labels[index]


def volumes_in_memory(count: int) -> list:
    return [(volume(seed), seed % 2) for seed in range(count)]
