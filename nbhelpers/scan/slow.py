"""Times the slowest samples again, since a first read also pays for imports and cold caches."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader
from nbhelpers.scan.table import Scan

SLOW_SECONDS = 0.15
TIMES_SLOWER = 10
MAX_SECONDS = 2.0
"""A sample that takes longer is timed only once more."""


def slow_rows(scan: Scan) -> list[int]:
    seconds = np.where(scan.fine, scan.seconds, 0)
    rows = np.flatnonzero(seconds >= SLOW_SECONDS)
    if len(rows):
        rows = rows[seconds[rows] >= TIMES_SLOWER * np.median(seconds[scan.fine])]
    return rows[np.argsort(-seconds[rows])][:3].tolist()


@dataclass(frozen=True)
class Retiming:
    """A job that yields (row, seconds) for the rows that stay slow."""

    context: WorkerContext
    keys: dict[int, Any]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, float]]:
        with self.context.entered(spec, slot):
            slot[PHASE] = Phase.READ
            for row, key in self.keys.items():
                times: list[float] = []
                while len(times) < 2 and sum(times) < MAX_SECONDS:
                    slot[TASK], start = slot[TASK] + 1, time.perf_counter()
                    attempt(sample_reader(spec), key)
                    times.append(time.perf_counter() - start)
                if min(times) >= SLOW_SECONDS:
                    yield row, min(times)
