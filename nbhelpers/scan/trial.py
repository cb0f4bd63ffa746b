"""Runs the loader's real workers on the first few batches, for the faults that a played worker cannot show."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers.records import Field, Flaw, State, Trial
from nbhelpers.scan import files
from nbhelpers.scan.batches import own_copy
from nbhelpers.scan.child import PHASE, POSITION, TASK, Death, Phase, Slot
from nbhelpers.scan.engines import Engine, run_alone
from nbhelpers.scan.forms import digests_of, walk
from nbhelpers.scan.holdings import attributes
from nbhelpers.scan.reader import Seat, attempt, sample_reader
from nbhelpers.scan.subject import Subject
from nbhelpers.scan.table import Scan

MAX_WORKERS = 2
SLOWDOWN = 5
BATCHES_EACH, BATCHES_EACH_WITH_FILES = 1, 4


@dataclass(frozen=True)
class Trying:
    """A job that yields the trial so far after each batch."""

    seat: Seat
    batches: list[list[Any]]
    """The keys of each; for a stream, they only count the batches."""
    compares: bool

    def __call__(self, subject: Subject, slot: Slot) -> Iterator[Trial]:
        setup = subject.setup
        slot[PHASE] = Phase.START
        if setup.start_method != "fork" and (trial := _unpicklable(subject)):
            yield trial
            return
        trial, arrived = Trial(0), []
        # Spawned workers import torch first, which says nothing about the samples.
        slot[PHASE] = Phase.READ if setup.start_method == "fork" else Phase.BOOT
        stream, fault = attempt(iter, self._loader(subject))
        for number in range(len(self.batches)):
            slot[TASK] = number
            batch, fault = (None, fault) if fault else attempt(next, stream)
            slot[PHASE] = Phase.READ
            if fault:
                yield replace(trial, fault=None if fault.ends_epoch_quietly else fault)
                return
            arrived.append(attempt(digests_of, batch)[0] or {} if self.compares else {})
            trial = Trial(number + 1)
            yield trial
        if self.compares and not setup.stream:
            yield replace(trial, garbled=self._garbled(subject, slot, arrived))

    def _loader(self, subject: Subject) -> DataLoader:
        setup = subject.setup
        if setup.stream:
            order: dict[str, Any] = {"batch_size": setup.batch_size, "drop_last": setup.drop_last}
        elif setup.batched:
            order = {"batch_sampler": self.batches}
        else:
            order = {"batch_size": None, "sampler": [keys[0] for keys in self.batches]}
        return DataLoader(
            subject.dataset,
            collate_fn=subject.collate_fn,
            worker_init_fn=subject.worker_init_fn,
            num_workers=setup.num_workers if setup.stream else min(setup.num_workers, MAX_WORKERS),
            multiprocessing_context=setup.start_method,
            prefetch_factor=1,
            timeout=subject.loader_timeout,
            **order,
        )

    def _garbled(self, subject: Subject, slot: Slot, arrived: list[dict[Field, int]]) -> tuple[Field, ...]:
        files.reopen_inherited()
        garbled: list[Field] = []
        with self.seat.taken(subject, slot):
            for keys, theirs in zip(self.batches, arrived, strict=True):
                slot[POSITION] += 1
                ours = attempt(digests_of, attempt(make_batch, subject, keys)[0])[0] or {}
                garbled += [name for name in theirs if ours.get(name) != theirs[name]]
        return tuple(dict.fromkeys(garbled))


@dataclass(frozen=True)
class Sending:
    """A job that yields a failed trial if a worker could not send this batch back. The loop would wait for ever."""

    seat: Seat
    keys: list[Any]

    def __call__(self, subject: Subject, slot: Slot) -> Iterator[Trial]:
        with self.seat.taken(subject, slot):
            batch, fault = attempt(make_batch, subject, self.keys)
            if fault:
                return
            faults = {}
            for part, value in walk(batch):
                attached = part.form.flaw == Flaw.GRADIENT and not value.is_leaf
                if attached or part.form.family == "object":
                    faults[part.field] = attempt(ForkingPickler.dumps, value)[1]
            if failed := {name: fault for name, fault in faults.items() if fault}:
                yield Trial(0, next(iter(failed.values())), unsendable=tuple(failed))


def make_batch(subject: Subject, keys: list[Any]) -> Any:
    if subject.setup.stream:
        samples = [sample for _, sample in zip(keys, subject.dataset, strict=False)]
    else:
        samples = list(map(sample_reader(subject), keys))
    return subject.collate_fn(own_copy(samples) if subject.setup.batched else samples[0])


class _Discard:
    def write(self, data: Any) -> None:
        pass


def _refusal(part: Any) -> Any:
    """Why pickle refuses it, without keeping a copy of the data."""
    fault = attempt(pickle.Pickler(_Discard(), pickle.HIGHEST_PROTOCOL).dump, part)[1]
    # multiprocessing's own locks and values pickle only while a worker is being started.
    return None if fault and "through inheritance" in fault.message else fault


def _unpicklable(subject: Subject) -> Trial | None:
    for name in ("dataset", "collate_fn", "worker_init_fn"):
        part = getattr(subject, name)
        if fault := _refusal(part):
            for _ in range(8):
                inside = {f".{key}": value for key, value in attributes(part).items()}
                inside |= {f"[{place}]": item for place, item in enumerate(part[:20])} if type(part) is list else {}
                step = next((step for step, inner in inside.items() if _refusal(inner)), None)
                if step is None:
                    break
                name, part = name + step, inside[step]
            return Trial(0, fault, unpicklable=name)
    return None


def try_workers(scan: Scan, engine: Engine, timeout: float) -> Trial:
    """Batches that are known to fail are left out, since those would tell nothing new."""
    setup, plan, seat = scan.setup, scan.plan, Seat.of(scan.plan)
    compares = bool(scan.probe.moved_files) and setup.num_workers > 1 and setup.start_method == "fork"
    count = min(setup.num_workers, MAX_WORKERS) * (BATCHES_EACH_WITH_FILES if compares else BATCHES_EACH)
    fine = scan.batch_state[: plan.epoch_batches] == State.FINE
    numbers = np.flatnonzero(np.cumprod(fine) if setup.stream else fine)[:count].tolist()
    if setup.stream and scan.batch_faults.keys() & range(2 * setup.num_workers):  # workers read ahead
        numbers = []
    for number in _odd_batches(scan, fine):
        for result in run_alone(engine, Sending(seat, plan.keys.to_read(plan.rows_of(number))), timeout):
            if isinstance(result, Trial):
                return replace(result, batch=number)
    batches = [plan.keys.to_read(plan.rows_of(number)) for number in numbers]
    # The whole of a batch has to arrive in this time, so allow for what its samples took.
    seconds = max((float(scan.seconds[plan.rows_of(number)].sum()) for number in numbers), default=0.0)
    trial = Trial(0)
    for result in run_alone(engine, Trying(seat, batches, compares), timeout + SLOWDOWN * seconds + 1):
        trial = replace(trial, fault=result.fault) if isinstance(result, Death) else result
    return replace(trial, batch=numbers[trial.batches] if trial.batches < len(numbers) else 0)


def _odd_batches(scan: Scan, fine: np.ndarray) -> list[int]:
    """The first batch of each anatomy that holds something that may not pickle."""
    doubtful = [
        number
        for anatomy, number in scan.anatomies.items()
        if any(part.form.flaw == Flaw.GRADIENT or part.form.family == "object" for part in anatomy)
    ]
    ids, firsts = np.unique(scan.anatomy_ids[: len(fine)] * fine, return_index=True)
    return sorted(firsts[np.isin(ids, doubtful)].tolist())[:2]
