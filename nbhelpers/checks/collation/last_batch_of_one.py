"""The epoch ends on a batch of one, on which batch normalisation cannot train."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(not evidence.plan.cut and not evidence.plan.fault, "The epoch was not read to its end.")
    plan, setup = evidence.plan, evidence.setup
    sizes = plan.sizes
    if len(sizes) < 2 or sizes[-1] != 1 or sizes.max() == 1 or not evidence.scan.finished:
        return
    if setup.stream and evidence.scan.faults:
        return
    if setup.torch_makes_batches:
        cause = f"{words.count(int(sizes.sum()), 'sample')} in batches of {sizes.max()} leave a last batch of one."
        remedy = "For training, set drop_last=True, which leaves out one sample in each epoch."
    else:  # torch refuses drop_last beside a batch sampler
        cause = "The batch sampler ends the epoch with a batch of one sample."
        remedy = "For training, make the batch sampler leave that batch out, or join it to the one before."
    yield Finding(
        "last_batch",
        "note",
        f"{cause} Batch normalisation cannot train on it, and squeeze() removes its batch axis.",
        remedy,
        headline="the last batch has one sample",
        repair=actions.SetDropLast(True) if setup.torch_makes_batches else None,
    )


CHECK = Check("last_batch_of_one", "a last batch of one sample", Stage.SURPRISES, find, kinds=("last_batch",))
