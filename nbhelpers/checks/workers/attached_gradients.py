"""Samples are still attached to an autograd graph, which cannot leave a worker."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.differences import suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Flaw


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.setup.num_workers, "The loader has no workers.")
    evidence.require_default_collate()
    if not evidence.setup.batched:
        return
    for difference in evidence.differing("flaw"):
        if (rows := difference.variants.get(Flaw.GRADIENT)) is None:
            continue
        field = difference.field
        message = (
            f"In {words.count(len(rows), 'sample')}, {words.named(field)} requires grad. "
            "A worker cannot stack such tensors, and gradients cannot flow back from another process."
        )
        remedy = (
            "Call .detach() in the dataset, or compute it under torch.no_grad(). Or use no workers, which is slower."
        )
        repair = actions.SetWorkers(0)
        if len(blamed := np.intersect1d(rows, evidence.blamed(difference))):
            predicate = f"requires grad in {words.named(field)}"
            yield evidence.blame("worker", "error", blamed, predicate, message, remedy, field=field, repair=repair)
        else:
            headline = f"{words.named(field)} requires grad"
            yield Finding("worker", "error", message, remedy, field=field, headline=headline, repair=repair)


CHECK = Check(
    "attached_gradients",
    "tensors that require grad in a worker",
    Stage.WORKERS,
    find,
    kinds=("worker",),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("flaw")),
)
