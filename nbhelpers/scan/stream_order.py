"""Finds out whether a stream yields its samples in the same order in every epoch."""

import itertools
from dataclasses import replace

from nbhelpers.measure.hashes import digests_of
from nbhelpers.model.records import Field
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt
from nbhelpers.scan.reading import Reading
from nbhelpers.scan.table import Scan

EPOCHS, SAMPLES = 4, 8


def keeps_its_order(scan: Scan, fetcher: Fetcher) -> bool | None:
    """None where the stream cannot be started again without a risk to what training gets."""
    context = WorkerContext.of(scan.plan)
    epochs = [replace(context, base_seed=context.base_seed // (epoch + 1), seed=epoch) for epoch in range(EPOCHS)]
    starts = [each for each in fetcher.run_harmlessly(Reading(context, _start_of, epochs)) if type(each) is list]
    if len(starts) < EPOCHS or not any(starts[0]):
        return None
    # A random transform changes the image, but a label or an id still shows the order.
    for field in set(itertools.chain(*starts[0])):
        first, *later = ([sample.get(field) for sample in start] for start in starts)
        if len(set(first) - {None}) > 1 and all(other == first for other in later):
            return True
    return all(start == starts[0] for start in starts)


def _start_of(outer: Reader, epoch: WorkerContext) -> list[dict[Field, int]]:
    """The hashes of the fields of an epoch's first samples."""
    if hasattr(outer.spec.dataset, "set_epoch"):
        outer.spec.dataset.set_epoch(epoch.seed)
    with epoch.entered(outer.spec, outer.slot) as reader:
        reads = (reader.read(Key(position, position)) for position in range(SAMPLES))
        return [{} if fault else attempt(digests_of, sample)[0] or {} for sample, fault in reads]
