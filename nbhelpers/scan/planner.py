"""Runs the planning job where it leaves no trace: in a throw-away fork, or else on copies."""

from dataclasses import replace

import numpy as np
from torch.utils.data import BatchSampler

from nbhelpers.scan.child import Death, start_method
from nbhelpers.scan.engines import Children, Heartbeat, InProcess, run_alone
from nbhelpers.scan.holdings import holdings_of
from nbhelpers.scan.plan import Plan, Planning, detached, empty_plan, is_stock
from nbhelpers.scan.randomness import preserved
from nbhelpers.scan.subject import Subject

MIN_TIMEOUT = 10.0
"""A sampler may sort the whole dataset before its first batch."""


def plan_epoch(subject: Subject, limit: int, timeout: float, heartbeat: Heartbeat, limits: set[str]) -> Plan:
    timeout = max(timeout, MIN_TIMEOUT)
    plan = _plan_once(subject, limit, timeout, heartbeat, limits)
    if subject.stands_for_queue:
        return replace(_without_batch_of_one(plan), order="unpredictable")
    if plan.order != "fixed" and not is_stock(subject) and not plan.fault:
        again = _plan_once(subject, limit, timeout, heartbeat, limits)
        if not np.array_equal(plan.keys.indices[plan.epoch_draws], again.keys.indices[again.epoch_draws]):
            return replace(plan, order="unpredictable")
    return plan


def _without_batch_of_one(plan: Plan) -> Plan:
    """A queue's real batches are of patches, so a subject that is left over says nothing about the last one."""
    if plan.epoch_batches < 2 or plan.sizes[-1] != 1 or plan.sizes[0] == 1:
        return plan
    end = plan.starts[plan.epoch_batches]
    return replace(plan, draws=np.insert(plan.draws, end, plan.draws[0]), starts=plan.starts + (plan.starts >= end))


def _plan_once(subject: Subject, limit: int, timeout: float, heartbeat: Heartbeat, limits: set[str]) -> Plan:
    held = holdings_of(subject.source)
    # torch's own samplers copy faithfully, which is quicker than a fork.
    if start_method() == "fork" and not is_stock(subject) and not held.on_accelerator and not held.live_threads:
        [result] = run_alone(Children(subject, 1, heartbeat), Planning(limit), timeout)
        if not isinstance(result, Death):
            return result
        if result.fault.kind != "raise":
            return empty_plan(result.fault)
    try:
        copied = detached(subject)
    except Exception as error:
        limits.add(
            f"The sampler cannot be copied ({error}), so the samples were read in order, which yours may not be."
        )
        indices, size = range(subject.setup.length or 0), subject.setup.batch_size or 1
        in_order = BatchSampler(indices, size, subject.setup.drop_last) if subject.setup.batched else indices
        copied = detached(replace(subject, source=in_order))
    with preserved(held.generators):  # a copied function still shares the generators in its closure
        [result] = run_alone(InProcess(replace(copied, worker_init_fn=None), heartbeat), Planning(limit), timeout)
    return empty_plan(result.fault) if isinstance(result, Death) else result
