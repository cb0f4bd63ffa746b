"""Recovers the order of an epoch that has already failed, and what its last batch held."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters import loader_running, torch_loader
from nbhelpers.loaders.holders import items_in
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.torch_internals import Epoch, Fetch
from nbhelpers.loaders.watched import unwatched
from nbhelpers.measure.base import Measures
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import BatchFault, Fault
from nbhelpers.process.jobs import SLOT_SIZE
from nbhelpers.process.randomness import RandomState, preserved
from nbhelpers.scan.batches import BatchRecorder
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.plan import Plan, Planning, default_limit, is_stock
from nbhelpers.scan.planner import plan_epoch

MAX_DRAWS = 2**26
"""How far into a generator's stream to look for the start of the epoch. Each pass takes about a second."""
_BLOCK = 2**20


def failed_epoch(iterator: Any, frames: list[FrameType], variables: list[Any]) -> tuple[Any, Epoch, Fetch | None]:
    """The loader that the loop was over, wrappers included, its epoch, and the fetch if that ran in this process."""
    epoch = torch_internals.epoch_of(iterator)
    if (number := torch_internals.failed_batch_in(frames)) is not None:
        epoch = replace(epoch, batches_done=number)
    # An iterator does not refer to its loader, so that is looked for in the traceback's variables and just inside them.
    in_frames = (frame.f_locals.get("self") for frame in frames)
    held = (inner for each in variables for inner in (each, *attributes(each).values(), *dict(items_in(each)).values()))
    in_memory = (each for each in held if issubclass(type(each), DataLoader))
    loader, counted = loader_running(epoch, itertools.chain(in_frames, in_memory)) or (_loader_like(epoch), epoch)
    has_keys = torch_loader(loader).dataset is epoch.dataset
    return loader, counted, torch_internals.fetch_in(frames) if has_keys else None


def _loader_like(epoch: Epoch) -> DataLoader:
    """A loader that was made in the `for` line is gone."""
    source = epoch.source
    order: dict[str, Any]
    if isinstance(epoch.dataset, IterableDataset):
        order = {"batch_size": getattr(source, "batch_size", None), "drop_last": getattr(source, "drop_last", False)}
    else:
        order = {"batch_sampler": source} if epoch.batched else {"sampler": source, "batch_size": None}
        order["generator"] = getattr(getattr(source, "sampler", source), "generator", None)
    return DataLoader(epoch.dataset, collate_fn=unwatched(epoch.collate_fn), num_workers=epoch.num_workers, **order)


def recover_plan(spec: LoaderSpec, epoch: Epoch, fetch: Fetch | None, timeout: float) -> tuple[Plan, bool]:
    """A plan, and whether its batch number `epoch.batches_done` is the one that failed."""

    def plan_for(candidate: LoaderSpec) -> Plan:
        return replace(
            plan_epoch(candidate, Planning(default_limit(spec)), timeout, lambda: None, set()),
            base_seed=epoch.base_seed,
        )

    number, upcoming = epoch.batches_done, plan_for(spec)
    if spec.setup.stream:
        return upcoming, True
    wanted = None if fetch is None else [upcoming.keys.row(key) for key in fetch.keys]
    if upcoming.order == "fixed" and wanted in (None, _rows_of(upcoming, number)):
        return upcoming, True
    for plan in itertools.chain(_in_order(upcoming, spec, epoch.order), map(plan_for, _rewound(spec, epoch))):
        if fetch is None or [plan.keys.row(key) for key in fetch.keys] == _rows_of(plan, number):
            return replace(plan, order="seeded"), True
    if wanted and None not in wanted and len(wanted) == len(_rows_of(upcoming, number)):
        return _with_batch(upcoming, number, np.array(wanted)), True
    return upcoming, False


def _rows_of(plan: Plan, number: int) -> list[int]:
    return plan.rows_of(number).tolist() if number < plan.epoch_batches else []


def _in_order(plan: Plan, spec: LoaderSpec, order: list[Any] | None) -> Iterator[Plan]:
    """The plan with the sampler's own list as its epoch, if that list is a whole epoch."""
    size = len(plan.epoch_draws)
    starts = plan.starts[: plan.epoch_batches + 1]
    if order and spec.setup.batched and not spec.setup.torch_makes_batches:
        if len(order) != plan.epoch_batches or not all(isinstance(batch, list) for batch in order):
            return
        starts, order = np.cumsum([0, *map(len, order)]), [key for batch in order for key in batch]
        size = len(order)
    rows = [plan.keys.row(key) for key in (order or [])[:size]]
    if rows and len(rows) == size and None not in rows:
        others, step = np.delete(np.arange(len(plan.keys)), np.array(rows, int)), int(plan.sizes.max())
        ends = np.minimum(np.arange(step, len(others) + step, step), len(others))
        yield replace(plan, draws=np.concatenate([np.array(rows), others]), starts=np.append(starts, size + ends))


def _rewound(spec: LoaderSpec, epoch: Epoch) -> Iterator[LoaderSpec]:
    """The spec as it was when the epoch began, if its generator's stream holds that moment."""
    setup = spec.setup
    sampler = spec.source.sampler if setup.torch_makes_batches else spec.source
    # Persistent workers keep the seed of their first epoch, which says nothing about this one.
    if setup.persistent or not is_stock(spec) or getattr(sampler, "generator", None) is not spec.generator:
        return
    generator = spec.generator or torch.default_generator
    if (state := _state_before(epoch.base_seed, generator.initial_seed())) is None:
        return
    with preserved([generator]):
        generator.set_state(state)
        yield replace(spec, random_state=RandomState.capture())


def _state_before(base_seed: int, initial_seed: int) -> torch.Tensor | None:
    """Every epoch begins by drawing its base seed, so finding that draw in the generator's stream finds the epoch."""
    # A draw takes two 32-bit words, and may begin on either.
    searches = [torch.Generator().manual_seed(initial_seed) for _ in range(2)]
    torch.empty(1, dtype=torch.int32).random_(generator=searches[1])
    block = torch.empty(_BLOCK, dtype=torch.int64)
    for _ in range(MAX_DRAWS // _BLOCK):
        for generator in searches:
            start = generator.get_state()
            if len(found := np.flatnonzero(block.random_(generator=generator).numpy() == base_seed)):
                generator.set_state(start)
                block[: found[0]].random_(generator=generator)
                return generator.get_state()
    return None


def _with_batch(plan: Plan, number: int, rows: np.ndarray) -> Plan:
    """Only the failing batch is known, so swap its samples into place."""
    draws, start = plan.draws.copy(), int(plan.starts[number])
    for place, row in enumerate(rows.tolist(), start):
        others = [other for other in np.flatnonzero(draws == row).tolist() if not start <= other < place]
        draws[others[:1]], draws[place] = draws[place], row
    return replace(plan, draws=draws, order="unpredictable")


def chunk_of_failure(
    spec: LoaderSpec, plan: Plan, number: int, fetch: Fetch | None, fault: Fault, measures: Measures
) -> Chunk | None:
    """The failed batch as the traceback holds it, which a random transform would not make again."""
    rows = _rows_of(plan, number)
    if fetch is not None and fetch.position is not None:
        row = rows[fetch.position]
        return Chunk(
            rows=[row], seconds=[0], faults={row: fault}, batches={number: BatchFault("read", fault, fetch.position)}
        )
    if fetch is not None and fetch.samples is None:  # a sample raised, and the scan will find which
        return None
    # A custom collate function may have sorted or changed the samples before it failed.
    if fetch is not None and type(fetch.samples) is list and len(fetch.samples) == len(rows) and not spec.setup.collate:
        recorder = BatchRecorder(spec, [0] * SLOT_SIZE, MeasurePlan(measures))
        recorder.chunk.seconds += [0] * len(rows)
        recorder.record(number, rows, fetch.samples, {})
        return recorder.take()
    return Chunk(batches={number: BatchFault("collate", fault)})
