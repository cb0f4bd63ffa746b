"""Finds out whether a stream yields its samples in the same order in every epoch."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import digests_of
from nbhelpers.model.records import Field
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.process.randomness import reseed
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.reader import WorkerContext, attempt
from nbhelpers.scan.stream import opened
from nbhelpers.scan.table import Scan

EPOCHS, SAMPLES = 4, 8
Start = list[dict[Field, int]]
"""The hashes of the fields of an epoch's first samples."""


@dataclass(frozen=True)
class EpochStarts:
    """A job that starts several epochs, each with other seeds, and yields the start of each."""

    context: WorkerContext

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Start]:
        for epoch in range(EPOCHS):
            if hasattr(spec.dataset, "set_epoch"):
                spec.dataset.set_epoch(epoch)
            reseed(epoch, resources_of(spec.dataset).generators)
            context = replace(self.context, base_seed=self.context.base_seed // (epoch + 1), random_state=None)
            start = []
            with context.entered(spec, slot), opened(spec.dataset) as stream:
                slot[PHASE] = Phase.READ
                for _ in range(SAMPLES):
                    slot[TASK] += 1
                    sample, fault = attempt(next, stream)
                    start.append({} if fault else attempt(digests_of, sample)[0] or {})
            yield start


def keeps_its_order(scan: Scan, fetcher: Fetcher) -> bool | None:
    """None where the stream cannot be started again without a risk to what training gets."""
    starts = [each for each in fetcher.run_harmlessly(EpochStarts(WorkerContext.of(scan.plan))) if type(each) is list]
    if len(starts) < EPOCHS or not any(starts[0]):
        return None
    # A random transform changes the image, but a label or an id still shows the order.
    for field in set(itertools.chain(*starts[0])):
        first, *later = ([sample.get(field) for sample in start] for start in starts)
        if len(set(first) - {None}) > 1 and all(other == first for other in later):
            return True
    return all(start == starts[0] for start in starts)
