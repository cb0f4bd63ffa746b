"""Each worker yields the whole stream, so an epoch holds every sample several times."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions
from nbhelpers.model.findings import Finding
from nbhelpers.model.unique import unique

MIN_SAMPLES = 4
SHARE = 0.9


def find(evidence: Evidence) -> Iterator[Finding]:
    scan, workers = evidence.scan, evidence.setup.num_workers
    evidence.require(workers > 1, "It takes two or more workers.")
    if scan.digests is None or not {0, 1} <= (passes := scan.stream_passes()).keys():
        return
    ours, theirs = (scan.digests[rows[scan.fine[rows]]] for rows in (passes[0], passes[1]))
    if not any(_repeats(one, other) for one, other in zip(ours.T, theirs.T, strict=True)):
        return
    yield Finding(
        "duplicates",
        "warning",
        f"Each of the {workers} workers runs __iter__ from the start and yields the same samples, "
        f"so an epoch holds every sample {workers} times.",
        "In __iter__, let each worker take its own share, using the id and num_workers of get_worker_info(). "
        "Or use one worker, which is slower.",
        headline="every worker repeats the whole stream",
        repair=actions.SetWorkers(1),
    )


def _repeats(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two workers yield the same hashes. Hashes that repeat within one worker, as of labels, prove nothing."""
    shorter, longer = sorted((one, other), key=len)
    distinct = len(unique(shorter))
    return distinct >= max(MIN_SAMPLES, SHARE * len(shorter)) and np.isin(shorter, longer).mean() >= SHARE


CHECK = Check(
    "repeated_stream",
    "a stream that every worker repeats",
    Stage.REPEATS,
    find,
    kinds=("duplicates",),
    only_for="streams",
)
