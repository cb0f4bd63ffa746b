"""Seeded pictures, volumes, texts and vectors with structure at several scales, as real ones have."""

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset


def field(seed, *shape):
    dice, mode = torch.Generator().manual_seed(seed), "bilinear" if len(shape) == 2 else "trilinear"
    layers = [torch.rand(1, 1, *[side] * len(shape), generator=dice) / side**0.5 for side in (4, 10, 24)]
    total = sum(torch.nn.functional.interpolate(layer, size=shape, mode=mode) for layer in layers)[0, 0]
    return (total - total.min()) / (total.max() - total.min())


def picture(seed, side=64):
    return Image.fromarray((field(seed, side, side) * 200).byte().numpy()).convert("RGB")


def body(seed):
    """One outline for every patient, and organs of their own."""
    z, y, x = np.ogrid[-1:1:24j, -1:1:40j, -1:1:40j]
    inside = np.broadcast_to(x * x / 0.7 + y * y / 0.5 < 1, (len(z), 40, 40))
    return np.where(inside, 900 * field(seed, 24, 40, 40).numpy() - 400, -1000).astype(np.float32)


def sentence(seed, length=30):
    letters = np.random.default_rng(seed).integers(97, 123, (length, 5))
    return " ".join(bytes(word.tolist()).decode() for word in letters)


def points(labels, middles=None, apart=12, seed=0):
    middles = labels if middles is None else middles
    noise = torch.randn(len(labels), 8, generator=torch.Generator().manual_seed(seed))
    return DataLoader(TensorDataset(apart * torch.eye(8)[middles] + noise, labels), 16)


def first_field(batch):
    return batch[0]


CLASSES = torch.arange(160) % 4


def classes_with(changes):
    return torch.tensor([changes.get(index, int(each)) for index, each in enumerate(CLASSES)])
