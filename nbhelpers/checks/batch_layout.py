"""Tells whether a custom sampler lays its batches out in a pattern, on which the training loop may rely.

Examples are P classes of K samples, labelled and unlabelled halves, pairs, and batches of one task each.
"""

import math

import numpy as np

from nbhelpers.measure.statistics import RANGE
from nbhelpers.scan.table import Scan

MAX_CHANCE = 0.05
"""A pattern counts if random batches would show it less often than this."""
MIN_BATCHES = 3
MAX_BUCKET_VARIANCE = 0.5
"""Of a size within the batches, as a share of its variance in the dataset."""
_BATCHES_COMPARED, _POSITIONS_COMPARED = 200, 256
_WITHOUT_LAYOUT = (
    "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "DistributedSampler", "_Shards", "BucketSampler",
    "FastaiOrder", "RemainingRandomSampler",
)  # fmt: skip


def has_layout(scan: Scan) -> bool:
    plan, setup = scan.plan, scan.setup
    if not setup.batched or setup.sampler in _WITHOUT_LAYOUT:
        return False
    sizes = plan.sizes
    if len(sizes) and (plan.cut or setup.torch_makes_batches) and sizes[-1] < sizes[0]:
        sizes = sizes[:-1]  # cut short by the limit or by torch, not by the sampler
    if not len(sizes) or sizes.min() < sizes.max() or sizes[0] < 2:
        return False  # the loop takes batches of any size
    batches = plan.epoch_draws[: sizes.sum()].reshape(len(sizes), -1)
    steps = np.diff(batches.ravel())
    if min((steps <= 0).sum(), (steps >= 0).sum()) <= (len(batches) >= MIN_BATCHES):
        return False  # in the dataset's own order, as a stream always is, perhaps from another start
    if not setup.torch_makes_batches:
        drawn = len(np.unique(batches))
        fills_a_quota = drawn < batches.size or (not plan.cut and drawn <= len(plan.keys) - sizes[0])
        if (fills_a_quota and not _are_buckets(scan, batches)) or len(batches) < MIN_BATCHES:
            return True
    batches = batches[:_BATCHES_COMPARED, :_POSITIONS_COMPARED]
    are_numbers = plan.keys.kind != "other"  # other keys, such as places on a map, have no order of their own
    return len(batches) >= MIN_BATCHES and (
        (are_numbers and _indices_follow_positions(batches)) or _labels_follow_positions(scan, batches)
    )


def _are_buckets(scan: Scan, batches: np.ndarray) -> bool:
    """Whether each batch holds samples of about one size. Such a sampler repeats or drops some to fill its buckets."""
    for column in scan.columns.values():
        axes = len(column.commonest().shape)
        shapes = np.array([form.shape if len(form.shape) == axes else (np.nan,) * axes for form in column.forms], float)
        for sizes in np.log1p(shapes).T:
            values = np.ma.masked_invalid(sizes[column.ids[batches]])
            if values.count() and values.max() > values.min():
                within = values.var(axis=1, ddof=1).mean()
                if within is not np.ma.masked and within < MAX_BUCKET_VARIANCE * values.var():
                    return True
    return False


def _indices_follow_positions(batches: np.ndarray) -> bool:
    """Some positions always draw from their own part of the dataset, or are a fixed distance from the first."""
    count, size = batches.shape
    apart_by_chance = 2 * math.comb(size, 2) / math.comb(2 * count, count)
    apart = batches.max(axis=0).min() < batches.min(axis=0).max() and apart_by_chance < MAX_CHANCE
    distances = batches[:, 1:] - batches[:, :1]
    return bool(apart or (distances == distances[0]).all(axis=0).any())


def _labels_follow_positions(scan: Scan, batches: np.ndarray) -> bool:
    """Some pairs of positions always share a label."""
    for column in scan.columns.values():
        form, ranges = column.commonest(), column.results(RANGE)
        if form.family == "text":
            labels = np.array([[column.text_at(row) for row in batch] for batch in batches.tolist()])
        elif ranges is not None and form.shape in ((), (1,)):
            labels = ranges["high"][batches]
        else:
            continue
        unread = column.ids[batches] == 0
        same = ((labels[:, :, None] == labels[:, None, :]) | unread[:, :, None] | unread[:, None, :]).all(axis=0)
        counts = np.unique(labels[~unread], return_counts=True)[1]
        match = float(((counts / max(counts.sum(), 1)) ** 2).sum())
        by_chance = math.comb(len(same), 2) * match ** (len(batches) - unread.sum(axis=0).max())
        if same.sum() > len(same) and by_chance < MAX_CHANCE:
            return True
    return False
