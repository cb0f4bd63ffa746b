"""Runs the loader's real workers on the first few batches, for the faults that only real workers show."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import walk
from nbhelpers.measure.hashes import digests_of
from nbhelpers.model.records import Field, Flaw, State, Trial
from nbhelpers.process import files
from nbhelpers.process.executors import Executor, run_alone
from nbhelpers.process.jobs import PHASE, TASK, Aborted, Phase, Slot
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt
from nbhelpers.scan.reading import Reading, results_of
from nbhelpers.scan.table import Scan
from nbhelpers.scan.workers.pickling import unpicklable_part

MAX_WORKERS = 2
SLOWDOWN = 5
BATCHES_EACH, BATCHES_EACH_WITH_FILES = 1, 4


@dataclass(frozen=True)
class Trying:
    """A job that yields the trial so far after each batch."""

    context: WorkerContext
    batches: list[list[Any]]
    """The keys of each; for a stream, they only count the batches."""
    workers: int
    compares: bool
    """Whether to read the batches again without workers, to see if a shared file has garbled them."""

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Trial]:
        trial, arrived = Trial(0), []
        # Spawned workers import torch first, which says nothing about the samples.
        slot[PHASE] = Phase.READ if spec.setup.start_method == "fork" else Phase.BOOT
        settings = {"prefetch_factor": 1, "timeout": spec.loader_timeout, "worker_init_fn": spec.worker_init_fn}
        epoch, fault = attempt(iter, loader_over(spec, self.batches, self.workers, **settings))
        for number in range(len(self.batches)):
            slot[TASK] = number
            batch, fault = (None, fault) if fault else attempt(next, epoch)
            slot[PHASE] = Phase.READ
            if fault:
                yield replace(trial, fault=None if fault.ends_epoch_quietly else fault)
                return
            arrived.append(attempt(digests_of, batch)[0] or {} if self.compares else {})
            trial = Trial(number + 1)
            yield trial
        if self.compares:
            yield replace(trial, garbled=self._garbled(spec, slot, arrived))

    def _garbled(self, spec: LoaderSpec, slot: Slot, arrived: list[dict[Field, int]]) -> tuple[Field, ...]:
        files.reopen_inherited()
        garbled: list[Field] = []
        with self.context.entered(spec, slot) as reader:
            for keys, theirs in zip(self.batches, arrived, strict=True):
                ours = attempt(digests_of, _batch_of(reader, [Key(0, key) for key in keys]))[0] or {}
                garbled += [name for name in theirs if ours.get(name) != theirs[name]]
        return tuple(dict.fromkeys(garbled))


def _unsendable(reader: Reader, keys: list[Key]) -> Trial | None:
    """A failed trial if a worker could not send this batch back. The loop would wait for ever."""
    faults = {}
    for part, value in walk(_batch_of(reader, keys)):
        if (part.form.flaw == Flaw.GRADIENT and not value.is_leaf) or part.form.family in ("instance", "object"):
            faults[part.field] = attempt(ForkingPickler.dumps, value)[1]
    failed = {name: fault for name, fault in faults.items() if fault}
    return Trial(0, next(iter(failed.values())), unsendable=tuple(failed)) if failed else None


def _batch_of(reader: Reader, keys: list[Key]) -> Any:
    """None if it fails."""
    samples, fault = reader.read_batch(keys)
    return None if fault else reader.collate(samples)[0]


def loader_over(spec: LoaderSpec, batches: Iterable[list[Any]], num_workers: int, **settings: Any) -> DataLoader:
    """A real loader of the batches with these keys. A stream makes its own."""
    setup = spec.setup
    if setup.stream:
        settings |= {"batch_size": setup.batch_size, "drop_last": setup.drop_last}
    elif setup.batched:
        settings |= {"batch_sampler": batches}
    else:
        settings |= {"batch_size": None, "sampler": (keys[0] for keys in batches)}
    if num_workers:  # a fork server's workers get a pickle as spawned ones do, and the server is the user's child
        settings["multiprocessing_context"] = "fork" if setup.start_method == "fork" else "spawn"
    return DataLoader(spec.dataset, collate_fn=spec.collate_fn, num_workers=num_workers, **settings)


def try_pickling(scan: Scan, executor: Executor, timeout: float) -> Trial | None:
    """A failed trial, if the workers are not forked and cannot be sent what they need."""
    if scan.setup.start_method == "fork":
        return None
    job = partial(unpicklable_part, in_notebook=not hasattr(sys.modules["__main__"], "__file__"))
    return next((result for result in run_alone(executor, job, timeout) if isinstance(result, Trial)), None)


def fine_batches(scan: Scan) -> np.ndarray:
    return scan.batches.state[: scan.plan.epoch_batches] == State.FINE


def try_workers(
    scan: Scan, executor: Executor, timeout: float, eligible: np.ndarray, workers: int, may_compare: bool
) -> Trial:
    """Run so many workers on the first few of the batches that the mask `eligible` marks."""
    setup, plan = scan.setup, scan.plan
    shares_files = bool(scan.side_effects.moved_files) and workers > 1 and setup.start_method == "fork"
    count = min(workers, MAX_WORKERS) * (BATCHES_EACH_WITH_FILES if shares_files else BATCHES_EACH)
    numbers = np.flatnonzero(eligible)[:count].tolist()
    for number in _odd_batches(scan, fine_batches(scan)):
        keys = scan.keys(plan.rows_of(number))
        sending = Reading(WorkerContext.of(plan, scan.worker_of(keys[0].row)), _unsendable, [keys])
        for _, result in results_of(executor, [sending], timeout):
            if isinstance(result, Trial):
                return replace(result, batch=number)
    batches = [plan.keys.to_read(plan.rows_of(number)) for number in numbers]
    # The whole of a batch has to arrive in this time, so allow for what its samples took.
    seconds = max((float(scan.seconds[plan.rows_of(number)].sum()) for number in numbers), default=0.0)
    trial, job = Trial(0), Trying(WorkerContext.of(plan), batches, workers, shares_files and may_compare)
    for result in run_alone(executor, job, timeout + SLOWDOWN * seconds + 1) if batches else []:
        trial = replace(trial, fault=result.fault) if isinstance(result, Aborted) else result
    known = {(failed.fault.type, failed.fault.where) for failed in scan.batches.faults.values() if failed.fault.where}
    if trial.fault and (trial.fault.type, trial.fault.where) in known:  # a random fault, which needs no workers
        trial = replace(trial, fault=None)
    return replace(trial, batch=numbers[trial.batches] if trial.batches < len(numbers) else 0)


def _odd_batches(scan: Scan, fine: np.ndarray) -> list[int]:
    """The first batch of each anatomy that holds something that may not pickle."""
    doubtful = [
        number
        for anatomy, number in scan.batches.anatomies.items()
        if any(part.form.flaw == Flaw.GRADIENT or part.form.family in ("instance", "object") for part in anatomy)
    ]
    ids, firsts = np.unique(scan.batches.anatomy_ids[: len(fine)] * fine, return_index=True)
    return sorted(firsts[np.isin(ids, doubtful)].tolist())[:2]
