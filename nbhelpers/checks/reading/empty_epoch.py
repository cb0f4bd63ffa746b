"""The loop's body never runs, now or from the second epoch on."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    plan, setup = evidence.plan, evidence.setup
    if plan.single_use:
        yield Finding(
            "length",
            "warning",
            f"The {setup.terms.ordered_by} is used up by one epoch, so every later epoch is empty.",
            "Build a new iterator in each call of __iter__, or pass a list in place of a generator.",
            headline="the second epoch is empty",
            code="print([sum(1 for _ in loader) for epoch in range(2)])",
        )
    if plan.epoch_batches or plan.fault or not evidence.scan.finished:
        return
    if setup.drop_last and evidence.read:
        yield Finding(
            "length",
            "warning",
            f"{words.count(evidence.read, 'sample')} cannot fill a batch of {setup.batch_size}, and drop_last=True "
            "drops a short batch. The body of the loop never runs.",
            "Lower the batch size, or keep the short batch.",
            headline="the loader yields no batches",
            repair=actions.SetDropLast(False),
        )
        return
    cause = "The sampler yields no index" if setup.length and not setup.stream else "The dataset is empty"
    yield Finding(
        "length",
        "warning",
        f"{cause}, so the body of the loop never runs.",
        "Check the path, the file pattern and any filter or split that chooses the samples.",
        headline=cause.lower(),
        code="import os\nprint(os.getcwd(), loader.dataset)",
    )


CHECK = Check("empty_epoch", "an epoch with no batches", Stage.SAMPLER, find, kinds=("length",), needs_samples=False)
