"""Runs the planning job where it leaves no trace: in a throw-away fork, or else on copies."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch.utils.data import BatchSampler

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process import foreground
from nbhelpers.process.executors import Children, Heartbeat, run_alone
from nbhelpers.process.jobs import Aborted, Access, WriteAttempt
from nbhelpers.process.launcher import Launcher
from nbhelpers.scan.placement import in_this_process, launcher_for
from nbhelpers.scan.plan import Plan, Planning, detached, empty_plan, is_stock

MIN_TIMEOUT = 10.0
"""A sampler may sort the whole dataset before its first batch."""


def plan_epoch(
    spec: LoaderSpec,
    planning: Planning,
    timeout: float,
    heartbeat: Heartbeat,
    limits: set[str],
    launcher: Launcher | None = None,
) -> Plan:
    plan_once = partial(
        _plan_once, spec, planning, max(timeout, MIN_TIMEOUT), heartbeat, limits, launcher or launcher_for(spec)
    )
    plan = plan_once()
    if spec.stands_for_queue:
        return replace(_without_batch_of_one(plan), order="unpredictable")
    if plan.order != "fixed" and not spec.order_is_known:
        return replace(plan, order="unpredictable")
    if plan.order != "fixed" and not is_stock(spec) and not plan.fault:
        again = plan_once()
        if not np.array_equal(plan.keys.indices[plan.epoch_draws], again.keys.indices[again.epoch_draws]):
            return replace(plan, order="unpredictable")
    return plan


def _without_batch_of_one(plan: Plan) -> Plan:
    """A queue's real batches are of patches, so a subject that is left over says nothing about the last one."""
    if plan.epoch_batches < 2 or plan.sizes[-1] != 1 or plan.sizes[0] == 1:
        return plan
    end = plan.starts[plan.epoch_batches]
    return replace(plan, draws=np.insert(plan.draws, end, plan.draws[0]), starts=plan.starts + (plan.starts >= end))


def _plan_once(
    spec: LoaderSpec, job: Planning, timeout: float, heartbeat: Heartbeat, limits: set[str], launcher: Launcher
) -> Plan:
    held = resources_of(spec.source)
    # Copying torch's own samplers is quicker than a fork, but borrows the global generators, which a cell may be using.
    copies = is_stock(spec) and not foreground.is_background_thread()
    if launcher.forks and not copies and not held.on_accelerator and not held.live_threads:
        try:
            result = run_alone(Children(launcher, Access.READ_ONLY, 1, heartbeat), job, timeout)[0]
        except WriteAttempt:  # such as a sampler that reads samples for their lengths, and so fills a cache
            result = foreground.call(lambda: run_alone(Children(launcher, Access.WRITE, 1, heartbeat), job, timeout))[0]
        if not isinstance(result, Aborted):
            return result
        if result.fault.kind != "raise":
            return empty_plan(result.fault)
    return foreground.call(lambda: _plan_on_copies(spec, job, timeout, heartbeat, limits))


def _plan_on_copies(spec: LoaderSpec, job: Planning, timeout: float, heartbeat: Heartbeat, limits: set[str]) -> Plan:
    try:
        copied = detached(spec)
    except Exception as error:
        limits.add(
            f"The sampler cannot be copied ({error}), so the samples were read in order, which yours may not be."
        )
        indices, size = range(spec.setup.length or 0), spec.setup.batch_size or 1
        in_order = BatchSampler(indices, size, spec.setup.drop_last) if spec.setup.batched else indices
        copied = detached(replace(spec, source=in_order))
    # A copied function still shares the generators in its closure.
    executor = in_this_process(replace(copied, worker_init_fn=None), resources_of(spec.source, spec.dataset), heartbeat)
    [result] = run_alone(executor, job, timeout)
    return empty_plan(result.fault) if isinstance(result, Aborted) else result
