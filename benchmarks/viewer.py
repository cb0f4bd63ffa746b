"""Time the viewer's Python side: opening volumes, small and large, and swapping a pair.

Run `python -m benchmarks.viewer`. It writes a 500 MB file into a temporary folder.
"""

import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nbhelpers.examples import head_phantom
from nbhelpers.widgets.viewer import view_volume


def report(name: str, action: Callable[[], object]) -> None:
    print(f"{name:<40}{1000 * statistics.median(timeit.repeat(action, number=1, repeat=9)):6.0f} ms")


def open_and_display(scan: np.ndarray) -> None:
    viewer = view_volume(scan)
    viewer.still()
    viewer.close()


def main() -> None:
    small = head_phantom(0, (20, 512, 512))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.npy"
        np.lib.format.open_memmap(path, "w+", np.int16, (50, *small.shape))[:] = small
        report("open 20 x 512 x 512", lambda: open_and_display(small))
        report(
            "open a 1000 x 512 x 512 memory map",
            lambda: open_and_display(np.load(path, mmap_mode="r").reshape(1000, 512, 512)),
        )
    first, second = head_phantom(1), head_phantom(2)
    viewer = view_volume(first, compact=True)
    report("swap a pair of 100 x 250 x 250", lambda: viewer.show(first, compare=second))


if __name__ == "__main__":
    main()
