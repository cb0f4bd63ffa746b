"""`len` promises another number than the epoch delivers, which throws off progress bars and schedulers."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

TOLERANCE = 0.1


def find(evidence: Evidence) -> Iterator[Finding]:
    plan, setup, scan = evidence.plan, evidence.setup, evidence.scan
    if plan.cut and (finding := _runs_past_its_length(evidence)):
        yield finding
        return
    evidence.require(not plan.cut and not plan.fault, "The epoch was not read to its end.")
    if not scan.finished or not plan.epoch_batches:
        return
    if setup.stream:
        owner, noun, claimed, real = "stream", setup.unit, setup.length, evidence.read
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


def _runs_past_its_length(evidence: Evidence) -> Finding | None:
    """Each worker may serve the whole length, which is another fault."""
    setup, plan = evidence.setup, evidence.plan
    owner, noun, claimed, read = "sampler", "batch", plan.claimed_batches, plan.epoch_batches
    if setup.stream:
        owner, noun, claimed, read = "stream", setup.unit, setup.length, evidence.read
    if claimed is None or read <= (1 + TOLERANCE) * claimed * max(setup.num_workers * setup.stream, 1) + 1:
        return None
    return Finding(
        "length",
        "warning",
        f"The {owner}'s __len__ promises {words.count(claimed, noun)}, but it had not ended after {read:,}. A "
        "DataLoader does not stop there, so `for batch in loader` may never reach the end of its first epoch.",
        f"End the {owner}'s __iter__ after that many, as with itertools.islice. If it is meant to be endless, remove "
        "__len__ and count the steps in the loop.",
        headline=f"the {owner} runs far past its length",
        code="print(len(loader), sum(1 for _ in zip(range(3 * len(loader)), loader)))",
    )


CHECK = Check("wrong_length", "a wrong len(loader)", Stage.REPEATS, find, needs_samples=False)
