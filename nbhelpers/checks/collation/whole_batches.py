"""Recognises a loader that gives each batch a size of its own, as rectangular validation of a detector does."""

import numpy as np

from nbhelpers.checks.differences import Difference
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.axes import MAX_CHANNELS

MAX_BANDS = 16


def fills_whole_batches(evidence: Evidence, difference: Difference) -> bool:
    """Whether a height, width or length differs only between batches, in an order that is the same in every epoch."""
    plan, scan = evidence.plan, evidence.scan
    if difference.aspect != "size" or plan.order != "fixed" or not evidence.samples_meet:
        return False
    if not len(difference.agreeing) or counts_channels(evidence, difference):
        return False
    sizes = np.full(len(scan.state), -1)
    for size, rows in difference.groups.items():
        sizes[rows] = size
    sizes, batches = sizes[plan.epoch_draws], np.repeat(np.arange(plan.epoch_batches), plan.sizes)
    sizes, batches = sizes[sizes >= 0], batches[sizes >= 0]
    same_batch = np.diff(batches) == 0
    # One odd sample that happens to be alone in the last batch shows no intent.
    return bool(not np.diff(sizes)[same_batch].any() and (sizes[1:][same_batch] != difference.usual).any())


def counts_channels(evidence: Evidence, difference: Difference) -> bool:
    shape = evidence.form(difference.field, difference.agreeing[0]).shape
    if difference.axis is None or len(shape) < 2:
        return False
    # Beside a height and a width, an axis that is far shorter than both holds bands, also if there are more than four.
    others = [size for axis, size in enumerate(shape) if axis != difference.axis]
    largest = max(difference.groups)
    is_bands = len(shape) == 3 and difference.axis != 1 and largest <= MAX_BANDS and 2 * largest <= min(others)
    return largest <= MAX_CHANNELS or is_bands
