"""How time and memory grow with the number and the size of the samples."""

import contextlib
import gc
import tempfile
import threading
import tracemalloc
from pathlib import Path

import psutil
import torch
from torch.utils.data import DataLoader

from benchmarks.speed import diagnose, medians
from benchmarks.workloads import Rows, VolumeFiles

BATCH_BYTES = 8 * 100 * 250 * 250 * 2


def rows() -> None:
    small, large = (DataLoader(Rows(count), 256) for count in (100_000, 1_000_000))
    times = medians({"small": lambda: diagnose(small), "large": lambda: diagnose(large)}, 3)
    print(f"1,000,000 rows take {times['large'] / times['small']:.1f} times as long as 100,000")
    tracemalloc.start()
    report = diagnose(large)
    gc.collect()
    held, peak = (size / len(large.dataset) for size in tracemalloc.get_traced_memory())
    print(f"the report holds {held:.0f} bytes a sample, and this process peaks at {peak:.0f}")
    tracemalloc.stop()
    del report
    others = {"small": DataLoader(Rows(100_000, seed=1), 256), "large": DataLoader(Rows(1_000_000, seed=1), 256)}
    reports = {"small": diagnose(small), "large": diagnose(large)}
    times = medians({size: lambda size=size: diagnose(others[size], against=reports[size]) for size in others}, 3)
    print(f"against as many other rows, {times['large'] / times['small']:.1f} times as long")


def volumes() -> None:
    """For a child, what counts is its anonymous memory beyond what it inherited."""
    me, peaks, done = psutil.Process(), {"this process": 0, "any child": 0}, threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            peaks["this process"] = max(peaks["this process"], me.memory_info().rss - baseline)
            for child in me.children():
                with contextlib.suppress(psutil.Error):
                    memory = child.memory_info()
                    private = memory.rss - memory.shared - (start.rss - start.shared)
                    peaks["any child"] = max(peaks["any child"], private)

    with tempfile.TemporaryDirectory() as folder:
        loader = DataLoader(VolumeFiles(Path(folder), 700, 100), 8)
        start = me.memory_info()
        baseline = start.rss
        sampler = threading.Thread(target=sample)
        sampler.start()
        diagnose(loader)
        done.set()
        sampler.join()
    for name, peak in peaks.items():
        print(f"700 volumes from disk: {name} peaks {peak / BATCH_BYTES:.2f} batches above its baseline")


def main() -> None:
    torch.set_num_threads(1)
    volumes()
    rows()


if __name__ == "__main__":
    main()
