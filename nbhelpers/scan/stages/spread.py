"""Chooses samples from all over the dataset, for a quick answer."""

from dataclasses import replace

import numpy as np

from nbhelpers.model.records import Setup
from nbhelpers.scan.plan import Plan, evenly


def spread_over(plan: Plan, setup: Setup, count: int) -> tuple[Plan, np.ndarray]:
    """A plan with batches that hold about `count` samples from all over the dataset, and those batches' numbers.

    The epoch's own batches stay in the plan, unread, so that batch numbers still match the user's loop.
    """
    batches, sizes = len(plan.starts) - 1, np.diff(plan.starts)
    if plan.only_extras:
        return plan, np.arange(plan.epoch_batches, batches)
    if count >= len(plan.keys):
        return plan, np.arange(batches)
    if setup.batched and not setup.torch_makes_batches:  # a batch sampler may keep unlike samples apart on purpose
        by_first_row = np.flatnonzero(sizes)[np.argsort(plan.draws[plan.starts[:-1][sizes > 0]])]
        return plan, np.sort(by_first_row[evenly(len(by_first_row), max(round(count / sizes.mean()), 2))])
    rows = evenly(len(plan.keys), count).astype(plan.draws.dtype)
    ends = np.unique([*range(setup.batch_size or 1, count, setup.batch_size or 1), count]) + len(plan.draws)
    longer = replace(plan, draws=np.append(plan.draws, rows), starts=np.append(plan.starts, ends))
    return longer, np.arange(batches, batches + len(ends))
