"""Times the slowest samples again, and each transform of a few. A first read also pays for imports and cold caches."""

import time
from collections import Counter

import numpy as np

from nbhelpers.scan.reader import Key, Reader
from nbhelpers.scan.steps import StepProfiler
from nbhelpers.scan.table import Scan

SLOW_SECONDS = 0.15
TIMES_SLOWER = 10
RETIMING_SECONDS, STEP_TIMING_SECONDS = 2.0, 0.1
"""No further read begins after so long."""


def slow_rows(scan: Scan) -> list[int]:
    seconds = np.where(scan.fine, scan.seconds, 0)
    rows = np.flatnonzero(seconds >= SLOW_SECONDS)
    if len(rows):
        rows = rows[seconds[rows] >= TIMES_SLOWER * np.median(seconds[scan.fine])]
    return rows[np.argsort(-seconds[rows])][:3].tolist()


def seconds_if_slow(reader: Reader, key: Key) -> float | None:
    times: list[float] = []
    while len(times) < 2 and sum(times) < RETIMING_SECONDS:
        times.append(_seconds_to_read(reader, key))
    return min(times) if min(times) >= SLOW_SECONDS else None


def step_shares(keys: list[Key], reader: Reader, first: Key) -> dict[str, float]:
    """Each step's share of the time to read these samples, in the order of the steps."""
    totals, whole = Counter[str](), 0.0
    reader.read(first)
    for key in keys:
        with StepProfiler(reader.spec.dataset, key, lambda *_: None) as profiler:
            whole += _seconds_to_read(reader, key)
        totals.update(profiler.seconds)
        if whole > STEP_TIMING_SECONDS:
            break
    return {name: seconds / whole for name, seconds in totals.items()}


def _seconds_to_read(reader: Reader, key: Key) -> float:
    start = time.perf_counter()
    reader.read(key)
    return time.perf_counter() - start
