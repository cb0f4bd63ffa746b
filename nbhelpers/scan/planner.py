"""Runs the planning job where it leaves no trace: in a throw-away fork, or else on copies."""

from dataclasses import replace

import numpy as np
from torch.utils.data import BatchSampler

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process.child import Aborted, start_method
from nbhelpers.process.executors import Children, Heartbeat, InProcess, run_alone
from nbhelpers.process.randomness import preserved
from nbhelpers.scan.plan import Plan, Planning, detached, empty_plan, is_stock

MIN_TIMEOUT = 10.0
"""A sampler may sort the whole dataset before its first batch."""


def plan_epoch(spec: LoaderSpec, limit: int, timeout: float, heartbeat: Heartbeat, limits: set[str]) -> Plan:
    timeout = max(timeout, MIN_TIMEOUT)
    plan = _plan_once(spec, limit, timeout, heartbeat, limits)
    if spec.stands_for_queue:
        return replace(_without_batch_of_one(plan), order="unpredictable")
    if plan.order != "fixed" and not is_stock(spec) and not plan.fault:
        again = _plan_once(spec, limit, timeout, heartbeat, limits)
        if not np.array_equal(plan.keys.indices[plan.epoch_draws], again.keys.indices[again.epoch_draws]):
            return replace(plan, order="unpredictable")
    return plan


def _without_batch_of_one(plan: Plan) -> Plan:
    """A queue's real batches are of patches, so a subject that is left over says nothing about the last one."""
    if plan.epoch_batches < 2 or plan.sizes[-1] != 1 or plan.sizes[0] == 1:
        return plan
    end = plan.starts[plan.epoch_batches]
    return replace(plan, draws=np.insert(plan.draws, end, plan.draws[0]), starts=plan.starts + (plan.starts >= end))


def _plan_once(spec: LoaderSpec, limit: int, timeout: float, heartbeat: Heartbeat, limits: set[str]) -> Plan:
    held = resources_of(spec.source)
    # torch's own samplers copy faithfully, which is quicker than a fork.
    if start_method() == "fork" and not is_stock(spec) and not held.on_accelerator and not held.live_threads:
        [result] = run_alone(Children(spec, 1, heartbeat), Planning(limit), timeout)
        if not isinstance(result, Aborted):
            return result
        if result.fault.kind != "raise":
            return empty_plan(result.fault)
    try:
        copied = detached(spec)
    except Exception as error:
        limits.add(
            f"The sampler cannot be copied ({error}), so the samples were read in order, which yours may not be."
        )
        indices, size = range(spec.setup.length or 0), spec.setup.batch_size or 1
        in_order = BatchSampler(indices, size, spec.setup.drop_last) if spec.setup.batched else indices
        copied = detached(replace(spec, source=in_order))
    with preserved(held.generators):  # a copied function still shares the generators in its closure
        [result] = run_alone(InProcess(replace(copied, worker_init_fn=None), heartbeat), Planning(limit), timeout)
    return empty_plan(result.fault) if isinstance(result, Aborted) else result
