"""Shares the batches out among processes, and keeps the random draws of the loader's own epoch where it can."""

import math

import numpy as np

from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import Fault, ReadCost
from nbhelpers.process.machine import usable_memory
from nbhelpers.scan.placement import Placement
from nbhelpers.scan.reader import WorkerContext
from nbhelpers.scan.sweep import Shard, share_of
from nbhelpers.scan.table import Scan

EXACT_SECONDS = 1.0
"""If reading a random dataset takes less, it is read in the loader's own number of processes, for the same draws."""
TASK_SECONDS = 20
"""The most work in one Dask task. A task reports only when it ends, so an interrupt loses what it has read."""
MAX_WAITING_PROCESSES = 32
PROCESS_BYTES = 2**27
"""What a forked reader comes to own, beside its samples."""


def width_for(placement: Placement, cost: ReadCost, samples: int = 0, startup_seconds: float = 0) -> int:
    """How many processes read at once. Reads that wait for storage leave the cores idle, and so get more."""
    setup, width = placement.spec.setup, placement.width
    if placement.may_write or placement.cluster or placement.workers:
        return width
    # Starting one more has to pay for itself, and together they may take half of the memory.
    worthwhile = int(math.sqrt(cost.seconds * samples / max(startup_seconds, 0.01)))
    wanted = max(width, setup.num_workers, min(MAX_WAITING_PROCESSES, worthwhile)) if cost.waits else width
    affordable = usable_memory() / 2 / (PROCESS_BYTES + 2 * cost.sample_bytes * (setup.batch_size or 1))
    useful = wanted if cost.waits else min(wanted, max(worthwhile, placement.loader_processes, 2))
    return max(int(min(useful, affordable)), min(width, placement.loader_processes))


def shard_count(placement: Placement, scan: Scan, samples: int, width: int, startup_seconds: float) -> int:
    """A multiple of the loader's number of workers, so that all batches of a shard are those of one worker."""
    own, seconds = placement.loader_processes, scan.cost.seconds * samples
    if (collating := scan.cost.collate_seconds * samples) > EXACT_SECONDS:  # it may be random, as for masked words
        seconds += collating
    if placement.cluster and not placement.may_write:
        width = max(width, math.ceil(seconds / TASK_SECONDS))
    asked = placement.workers is not None or placement.cluster is not None
    quick = seconds < (max(EXACT_SECONDS, 2 * startup_seconds) if scan.randomness.is_random else 2 * startup_seconds)
    if not asked and (quick or scan.side_effects.drifting):
        return own
    return own * max(width // own, 1)


def shards_of(
    scan: Scan, wanted: np.ndarray, count: int, hangs: dict[int, Fault], measures: MeasurePlan
) -> list[Shard]:
    """Shard `j` takes every `count`-th batch, as worker `j` does if the loader has `count` workers."""
    plan, workers = scan.plan, max(scan.setup.num_workers, 1)
    numbers, sizes = np.arange(len(plan.starts) - 1), np.diff(plan.starts)
    shards = []
    for shard in np.unique(numbers[wanted] % count).tolist():
        own = wanted & (numbers % count == shard)
        by_others = np.cumsum(sizes * ((numbers % workers == shard % workers) & ~own))
        shards.append(
            Shard(
                WorkerContext.of(plan, shard % workers),
                measures,
                plan.keys,
                fatal_rows=hangs,
                skipped=np.diff(by_others[own], prepend=0) if scan.randomness.random and by_others[-1] else None,
                draws=scan.randomness.draws,
                **share_of(numbers, sizes, plan.draws, own),
            )
        )
    return shards
