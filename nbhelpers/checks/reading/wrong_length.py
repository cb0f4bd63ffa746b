"""`len` promises another number than the epoch delivers, which throws off progress bars and schedulers."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

TOLERANCE = 0.1


def find(evidence: Evidence) -> Iterator[Finding]:
    plan, scan, setup, owner = evidence.plan, evidence.scan, evidence.setup, evidence.setup.terms.ordered_by
    if setup.stream:  # other checks report one that each worker repeats, or that ends at a fault
        noun, claimed, real = setup.terms.unit, setup.length, evidence.read
        copies, ends_early = max(setup.num_workers, 1), bool(scan.batches.faults)
    else:
        noun, claimed, real = "batch", plan.claimed_batches, plan.epoch_batches
        copies, ends_early = 1, False
    if plan.cut and claimed is not None and real > (1 + TOLERANCE) * claimed * copies + 1:
        yield _runs_past_its_length(owner, noun, claimed, real)
        return
    evidence.require(not plan.cut and not plan.fault, "The epoch was not read to its end.")
    if claimed is None or real in (claimed, claimed * copies):
        return
    if ends_early or not scan.finished or not plan.epoch_batches:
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


def _runs_past_its_length(owner: str, noun: str, claimed: int, read: int) -> Finding:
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


CHECK = Check("wrong_length", "a wrong len(loader)", Stage.REPEATS, find, kinds=("length",), needs_samples=False)
