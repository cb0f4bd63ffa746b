"""Workers start from the same random state as each other, or as in the last epoch, so augmentations repeat."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.setup.num_workers, "The loader has no workers.")
    evidence.require(not evidence.setup.stream, "A sample of a stream cannot be read twice.")
    probe, setup = evidence.scan.probe, evidence.setup
    fields = [field for field in (*probe.cloned, *probe.repeated) if field not in probe.drifting]
    if not fields:
        return
    repeats = ["in every worker"] * (fields[0] in probe.cloned) + ["in every epoch"] * (fields[0] in probe.repeated)
    cause = (
        "A generator that the dataset holds is copied into each worker with its state, and so is a fixed seed in "
        "worker_init_fn"
        if fields[0] in probe.cloned or setup.num_workers == 1
        else "Each epoch starts new workers, so a seed such as 42 + worker_id starts the same draws again"
    )
    yield Finding(
        "duplicates",
        "warning",
        words.sentence(
            f"{words.named(fields[0])} is random, but the draws are the same {words.listed(repeats)}. {cause}"
        ),
        "Draw from torch's, numpy's or Python's global generator, which torch seeds for each worker, or seed yours "
        "with get_worker_info().seed in worker_init_fn. Or use no workers, which is slower.",
        field=fields[0],
        headline="the workers repeat the same random draws",
        repair=actions.SetWorkers(0),
    )


CHECK = Check(
    "cloned_random_state", "workers that repeat the same random draws", Stage.REPEATS, find, kinds=("duplicates",)
)
