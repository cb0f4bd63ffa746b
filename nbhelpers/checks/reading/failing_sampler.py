"""The sampler raises, crashes or hangs before the epoch is over."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    fault, setup = evidence.plan.fault, evidence.setup
    if fault is None:
        return
    remedy = "Correct the sampler. The code below runs it without reading any sample."
    if "has no len()" in fault.message:
        remedy = "Give the dataset a __len__ method, or make it an IterableDataset."
    elif "is not iterable" in fault.message and not setup.torch_makes_batches:
        remedy = "A batch_sampler has to yield lists of indices. Pass one that yields single indices as sampler=."
    yield Finding(
        "length",
        "error",
        words.sentence(f"The {setup.sampler} fails after {words.count(evidence.plan.epoch_batches, 'batch')}: {fault}"),
        remedy,
        headline="the sampler fails",
        details=fault.line,
        code="try:\n    print(next(iter(loader.batch_sampler or loader.sampler)))\nexcept Exception as error:\n"
        "    print(repr(error))",
    )


CHECK = Check(
    "failing_sampler",
    "a sampler that raises, crashes or hangs",
    Stage.SAMPLER,
    find,
    kinds=("length",),
    finds_errors=True,
    needs_samples=False,
    only_for="indexed datasets",
)
