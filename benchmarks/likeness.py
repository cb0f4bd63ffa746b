"""The search among a million signatures, and what near copies add to a diagnosis of JPEGs."""

import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import nbhelpers as nbh
from nbhelpers.checks.likeness import candidates
from nbhelpers.measure.thumbnails import COARSE, turns

SIGNATURES, PLANTED = 1_000_000, 1000


def search() -> None:
    """Random signatures have no clusters, which is the worst case for the index."""
    dice = np.random.default_rng(0)
    parts = [dice.normal(0, 35, (SIGNATURES // 100, COARSE)).clip(-127, 127).astype(np.int8) for _ in range(100)]
    signatures = np.concatenate(parts)
    del parts
    edits = {"re-encoded or stamped": 5, "cropped by a twentieth": 12}  # noise that moves a signature as far
    for number, noise in enumerate(edits.values()):
        for row in range(number * PLANTED, (number + 1) * PLANTED):
            turned = signatures[row] @ turns(2)[row % 8] + dice.normal(0, noise, COARSE)
            signatures[-1 - row] = turned.clip(-127, 127)
    start = time.perf_counter()
    found = candidates.within(signatures, turns(2), 0.4)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{SIGNATURES:,} signatures in 8 orientations: {seconds:.0f} s, and the whole process peaks at {peak:.0f} MB")
    hits = np.bincount(found.theirs[found.ours + found.theirs == SIGNATURES - 1] // PLANTED, minlength=len(edits))
    print("; ".join(f"{name}: {hit} of {PLANTED}" for name, hit in zip(edits, hits, strict=False)))


class Photos(Dataset):
    def __init__(self, folder: Path) -> None:
        dice, self.files = np.random.default_rng(0), [folder / f"{index}.jpg" for index in range(2000)]
        for file in self.files:
            Image.fromarray(dice.integers(0, 255, (64, 64, 3), "u1")).resize((256, 256)).save(file, quality=90)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.from_numpy(np.array(Image.open(self.files[index]))).permute(2, 0, 1) / 255, index % 10


def cost() -> None:
    def seconds(**options: object) -> float:
        start = time.perf_counter()
        nbh.diagnose(loader, progress=False, **options)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        loader = DataLoader(Photos(Path(folder)), 32, shuffle=True)
        ratios = [seconds() / seconds(ignore=["near_copies", "near_leaks"]) for _ in range(11)]
    print(f"near copies add {statistics.median(ratios) - 1:.0%} to a diagnosis of JPEGs")


if __name__ == "__main__":
    search()
    cost()
