"""The datasets that lesson 7 gives to workers. A spawned worker can import a class from here, but not from a cell."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info


class OwnNoise(Dataset):
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.rng.integers(100, size=4))


class TorchNoise(Dataset):
    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.randint(100, (4,))


class Stream(IterableDataset):
    def __iter__(self) -> Iterator[int]:
        yield from range(8)


class SharedStream(IterableDataset):
    def __iter__(self) -> Iterator[int]:
        worker = get_worker_info()  # None in the main process
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        yield from range(first, 8, step)
