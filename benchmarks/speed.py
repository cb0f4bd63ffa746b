"""A default diagnosis as a share of the faster plain epoch, and what `watch` adds. Interleaved medians of one run."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

import nbhelpers as nbh
from benchmarks.workloads import Augmented, Photos, Rows, SlowStorage, VolumeFiles, volumes_in_memory

ROUNDS = 5


def medians(runs: dict[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(rounds):
        for name in random.Random(turn).sample(list(runs), len(runs)):
            start = time.perf_counter()
            runs[name]()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def drain(batches) -> None:
    for _ in batches:
        pass


def diagnose(loader: DataLoader, **options) -> nbh.Report:
    report = nbh.diagnose(loader, progress=False, **options)
    assert report.ok and not report.partial, report
    return report


def compare(name: str, dataset, batch_size: int, target: float) -> None:
    times = medians(
        {
            "bare": lambda: drain(dataset[index] for index in range(len(dataset))),
            "serial": lambda: drain(DataLoader(dataset, batch_size)),
            "workers": lambda: drain(DataLoader(dataset, batch_size, num_workers=2)),
            "diagnose": lambda: diagnose(DataLoader(dataset, batch_size)),
        }
    )
    epoch = min(times["serial"], times["workers"])
    shares = f"{times['diagnose'] / epoch:.2f} | {target} | {times['bare'] / epoch:.2f}"
    print(f"| {name} | {shares} | {epoch:.2f} s |", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    print("| Workload | Diagnosis | Target | Bare loop | Faster epoch |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        compare("200 volumes in memory, batch 8", volumes_in_memory(200), 8, 0.25)
        compare("200 volumes from .npy files, batch 8", VolumeFiles(Path(folder), 200, 200), 8, 0.35)
        photos = Photos(Path(folder), 2000)
        compare("2,000 JPEGs, batch 32", photos, 32, 0.65)
        compare("The same with a random crop and brightness", Augmented(photos), 32, 0.7)
        slow = DataLoader(SlowStorage(), 4, num_workers=16)
        times = medians({"epoch": lambda: drain(slow), "diagnose": lambda: diagnose(slow)}, 3)
        print(
            f"| Slow storage, 16 workers | {times['diagnose'] / times['epoch']:.2f} | 0.8 | | {times['epoch']:.2f} s |"
        )
        compare("200,000 rows, batch 256", Rows(200_000), 256, 0.8)
        compare(
            "The same in a TensorDataset", TensorDataset(torch.randn(200_000, 16), torch.arange(200_000) % 10), 256, 0.8
        )
        for workers in (0, 2):
            loader = DataLoader(photos, 32, num_workers=workers)
            runs = {"plain": loader, "watched": nbh.watch(loader)}
            times = medians({name: lambda batches=batches: drain(batches) for name, batches in runs.items()}, 9)
            print(f"watch on the JPEGs, {workers} workers: {times['watched'] / times['plain']:.2f} of the plain epoch")


if __name__ == "__main__":
    main()
