"""`len` promises another number than the epoch delivers, which throws off progress bars and schedulers."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

TOLERANCE = 0.1


def find(evidence: Evidence) -> Iterator[Finding]:
    plan, setup, scan = evidence.plan, evidence.setup, evidence.scan
    evidence.require(not plan.cut and not plan.fault, "The epoch was not read to its end.")
    if not scan.finished or not plan.epoch_batches:
        return
    if setup.stream:
        owner, noun, claimed, real = "stream", "sample", setup.length, evidence.read
        # A stream that ends on a fault, or that each worker repeats, has another cause.
        if scan.batch_faults or real == (claimed or 0) * setup.num_workers:
            return
    else:
        owner, noun, claimed, real = "sampler", "batch", plan.claimed_batches, plan.epoch_batches
    if claimed is None or claimed == real:
        return
    yield Finding(
        "length",
        "warning" if abs(claimed - real) > max(TOLERANCE * real, 1) else "note",
        f"The {owner}'s __len__ promises {words.count(claimed, noun)}, but an epoch has {real:,}. "
        "Averages and learning-rate schedules that use len(loader) will be off.",
        f"Make the {owner}'s __len__ count what its __iter__ yields.",
        headline="len(loader) is wrong",
        code="print(len(loader), sum(1 for _ in loader))",
    )


CHECK = Check("wrong_length", "a wrong len(loader)", Stage.REPEATS, find, needs_samples=False)
