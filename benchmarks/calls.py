"""Each call that users make, on a small and a large input of each subject, as a share of a plain diagnosis of it."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import nbhelpers as nbh
from benchmarks.speed import drain

SIZES = {"pictures": (200, 5000), "volumes": (16, 120), "tokens": (300, 10_000), "table": (500, 100_000)}
BATCH_SIZES = {"pictures": 32, "volumes": 4, "tokens": 16, "table": 128}
CLASSES = 5


class Made(Dataset):
    """One sample near the end has another shape, or a class that the model lacks, if asked."""

    def __init__(self, subject: str, count: int, fault: str = "", seed: int = 0) -> None:
        generator = torch.Generator().manual_seed(seed)
        shape = {"pictures": (3, 48, 48), "volumes": (1, 32, 96, 96), "tokens": (128,), "table": (40,)}[subject]
        self.values = torch.rand(count, *shape, generator=generator)
        self.values = (self.values * 30_000).long() if subject == "tokens" else self.values
        self.labels, self.fault = torch.randint(CLASSES, (count,), generator=generator).tolist(), fault

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int):
        fault = self.fault * (index == len(self) - 3)
        return self.values[index][..., fault == "shape" :], CLASSES if fault == "class" else self.labels[index]


def features(batch) -> torch.Tensor:
    return batch[0].flatten(1)[:, :32].float()


def step(batch) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(features(batch)[:, :CLASSES], batch[1])


def error_of(loader: DataLoader) -> Exception:
    try:
        for batch in loader:
            step(batch)
    except Exception as error:
        return error
    raise AssertionError("The loop ran.")


def first_paint(loader: DataLoader) -> Callable[[], None]:
    """The time to build the widget. `benchmarks.explorer` has the browser's share."""
    return nbh.explore(loader).close


def calls(subject: str, count: int, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each call is timed as it is yielded, and what comes between them is not."""
    size, diagnose = BATCH_SIZES[subject], partial(nbh.diagnose, progress=False)
    healthy, odd, stray = (DataLoader(Made(subject, count, fault), size) for fault in ("", "shape", "class"))
    other, data, saved = DataLoader(Made(subject, count, seed=1), size), healthy.dataset, folder / "report.nbh"
    report = diagnose(odd)
    yield "diagnose", partial(diagnose, healthy)
    yield "epoch", partial(drain, healthy)
    yield "watched epoch", partial(drain, nbh.watch(healthy))
    yield "why, loader", partial(nbh.why, error_of(odd), progress=False)
    yield "why, model", partial(nbh.why, error_of(stray), progress=False)
    yield "fix", partial(report.fix, quiet=True)
    yield "against", partial(diagnose, healthy, against=other)
    yield "step", partial(diagnose, healthy, step=step)
    yield "4 ranks", partial(diagnose, lambda: DataLoader(data, size, sampler=DistributedSampler(data)), ranks=4)
    yield "embed", partial(diagnose, healthy, embed=features)
    yield "save", partial(report.save, saved)
    yield "load", partial(nbh.Report.load, saved)
    yield "HTML", report.to_html
    yield "JSON", report.to_json
    yield "first paint", partial(first_paint, healthy)
    (folder / "job.py").write_text(f"from benchmarks.calls import Made\ndata = Made({subject!r}, {count})")
    command = [sys.executable, "-m", "nbhelpers", f"{folder}/job.py:data", "--batch-size", str(size)]
    yield "command", partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    torch.set_num_threads(1)
    nbh.explore(DataLoader(Made("pictures", 8), 4)).wait().report.to_html()  # the imports
    lines: list[str] = []
    for subject in sys.argv[1:] or SIZES:
        for count in SIZES[subject]:
            seconds = {}
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
                for name, call in calls(subject, count, Path(folder)):
                    start = time.perf_counter()
                    result = call()
                    seconds[name] = time.perf_counter() - start
                    if name == "first paint":
                        result()
            plain = seconds.pop("diagnose")
            shares = " | ".join(f"{each / plain:.2g}" for each in seconds.values())
            lines.append(f"| {count:,} {subject} | {plain:.2f} s | {shares} |")
    print(f"| Input | diagnose | {' | '.join(seconds)} |", "|---" * (len(seconds) + 2) + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
