"""The datasets of lesson 10. A spawned worker can import a class from here, but not from a cell."""

import time
from collections.abc import Callable

import torch
from torch.utils.data import Dataset


def _fetch_gain_from_the_server() -> float:
    time.sleep(0.01)
    return 1.5


def centre(signal: torch.Tensor) -> torch.Tensor:
    return signal - signal.mean()


def calibrate(signal: torch.Tensor) -> torch.Tensor:
    return signal * _fetch_gain_from_the_server()


def add_noise(signal: torch.Tensor) -> torch.Tensor:
    return signal + 0.01 * torch.randn_like(signal)


class Signals(Dataset):
    def __init__(self, transforms: list[Callable[[torch.Tensor], torch.Tensor]]) -> None:
        self.stored, self.transforms = torch.rand(64, 100, generator=torch.Generator().manual_seed(0)), transforms

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, index: int) -> torch.Tensor:
        signal = self.stored[index]
        for transform in self.transforms:
            signal = transform(signal)
        return signal


class RemoteSignals(Dataset):
    def __len__(self) -> int:
        return 2000

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.02)
        return torch.rand(100, generator=torch.Generator().manual_seed(index))
