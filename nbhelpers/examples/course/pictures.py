"""Made-up photographs, with enough texture to tell one from another."""

import torch
from torch.nn.functional import interpolate

SIDE = 48
_GREEN, _RUST = torch.tensor([[0.25, 0.55, 0.2], [0.9, 0.7, 0.15]])[..., None, None]


def stones(count: int, seed: int = 0) -> torch.Tensor:
    """Close-ups of stone, as (count, 3, SIDE, SIDE) from 0 to 1."""
    generator = torch.Generator().manual_seed(seed)
    return (0.45 + 0.12 * _texture(count, 1, generator) + 0.04 * _texture(count, 3, generator)).clamp(0, 1)


def spotted_leaves(count: int, seed: int = 0) -> list[dict[str, torch.Tensor]]:
    """Close-ups of leaves, each an `image` with one spot of rust and the spot's `mask`."""
    generator = torch.Generator().manual_seed(seed)
    rows, columns = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    leaves = []
    for veins in _texture(count, 1, generator):
        y, x = torch.randint(9, SIDE - 9, (2,), generator=generator)
        height, width = torch.randint(4, 9, (2,), generator=generator)
        spot = ((rows - y) / height) ** 2 + ((columns - x) / width) ** 2 < 0.9
        leaves.append({"image": (torch.where(spot, _RUST, _GREEN) + 0.05 * veins).clamp(0, 1), "mask": spot.long()})
    return leaves


def _texture(count: int, channels: int, generator: torch.Generator) -> torch.Tensor:
    """Noise at three scales, with a deviation near 1."""
    scales = [torch.randn(count, channels, cells, cells, generator=generator) for cells in (4, 10, 24)]
    return 0.8 * torch.stack([interpolate(noise, SIDE, mode="bilinear") for noise in scales]).sum(dim=0)
