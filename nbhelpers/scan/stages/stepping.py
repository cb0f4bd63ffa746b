"""Runs the user's step on the epoch's batches, and narrows each failing batch down to its samples.

Children read the samples. The step runs in the user's process, since a forked one can use neither a GPU nor threads.
"""

import contextlib
import io
import itertools
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import BatchFault, Fault, State
from nbhelpers.model.refusals import ModelError
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import PHASE, POSITION, Aborted, Phase, Slot
from nbhelpers.process.randomness import preserved
from nbhelpers.scan.blame import rejected_among, rejected_by
from nbhelpers.scan.needs import TrainingStep
from nbhelpers.scan.reader import WorkerContext, attempt, is_list_of_samples, reads_in_bulk, sample_reader
from nbhelpers.scan.stream import opened
from nbhelpers.scan.table import Scan, StepResults
from nbhelpers.training.refusals import model_error
from nbhelpers.training.state import guarded, preserved_training
from nbhelpers.training.tensors import bad_loss

MAX_FRUITLESS = 3
"""Failing batches in a row with no culprit, after which narrowing stops."""
RESTORE_EVERY = 50
"""Batches. Restoring also lets go of the layers that the step has made for itself."""
REREADS, LEAST_HITS, MAX_REREAD = 6, 2, 32


class Batch(NamedTuple):
    number: int
    samples: list[bytes]
    """Pickled, so that a step that works in place gets fresh ones for each try."""
    is_whole: bool
    """Whether the collate function takes the only item, and not a list."""


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A row of a large tensor would be sent with all the other rows."""
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if is_dense and value.untyped_storage().nbytes() > value.nbytes:
            return value.detach().clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


def _pickled(sample: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(sample)
    return file.getvalue()


@dataclass(frozen=True)
class Sampling:
    """A job that yields the batches with these numbers and keys. For a stream, the keys only count its samples."""

    context: WorkerContext
    batches: list[tuple[int, list[Any]]]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Batch]:
        setup = spec.setup
        with self.context.entered(spec, slot), opened(spec.dataset if setup.stream else ()) as stream:
            slot[PHASE], read_one = Phase.READ, (lambda _key: next(stream)) if setup.stream else sample_reader(spec)

            def read(key: Any) -> Any:
                slot[POSITION] += 1
                return read_one(key)

            in_bulk = not setup.stream and reads_in_bulk(spec)
            for number, keys in self.batches:
                data, fault = attempt(spec.dataset.__getitems__ if in_bulk else lambda k: [read(i) for i in k], keys)
                if not fault:
                    is_list = is_list_of_samples(data, len(keys))
                    yield Batch(number, [*map(_pickled, data if is_list else [data])], not (is_list and setup.batched))


class Stepper:
    def __init__(self, scan: Scan, spec: LoaderSpec, step: TrainingStep, executor: Executor, timeout: float) -> None:
        self.scan, self.spec, self.step, self.executor, self.timeout = scan, spec, step, executor, timeout
        self.results = scan.step = StepResults()
        self._restore: Callable[[], None] = lambda: None
        self._passing: list[bytes] = []
        """The samples of a batch on which the step passes. Suspects are tried among them."""
        self._proven = self._uncollated = False
        self._fruitless = 0

    def run(self) -> None:
        scan, failed = self.scan, []
        with (
            preserved(resources_of(self.spec.collate_fn).generators),
            preserved_training(self.step.function) as self._restore,
        ):
            for batch in self._read(np.flatnonzero(scan.batch_state == State.FINE).tolist()):
                if not (error := self._try_in_turn(batch)):
                    self._keep_passing(batch)
                elif self._proven or scan.setup.stream:
                    self._narrow(batch, error)
                else:
                    failed.append(batch.number)
            self._fruitless = 0
            for batch in self._read(failed):
                if error := self._try(batch.samples, batch.is_whole):
                    self._narrow(batch, error)
                if self._fruitless >= MAX_FRUITLESS and not self._passing:
                    break
            if scan.probe.is_random and not scan.setup.stream:
                self._clear_random_faults()

    def _read(self, numbers: list[int]) -> Iterator[Batch]:
        """Each of the loader's workers reads its own batches, so that random transforms draw as in the epoch."""
        scan, shares = self.scan, dict[int, list[tuple[int, list[Any]]]]()
        for number in numbers:
            rows = scan.plan.rows_of(number)
            worker = number if scan.stream_places is None else int(scan.stream_places[rows[0], 0])
            shares.setdefault(worker % max(scan.setup.num_workers, 1), []).append(
                (number, scan.plan.keys.to_read(rows))
            )
        if scan.setup.stream:  # it cannot skip a batch
            last = min((number for number, each in scan.batch_faults.items() if each.stage != "step"), default=np.inf)
            shares = {worker: [each for each in share if each[0] < last] for worker, share in shares.items()}
        return self._run([Sampling(WorkerContext.of(scan.plan, worker), share) for worker, share in shares.items()])

    def _run(self, jobs: list[Sampling]) -> Iterator[Batch]:
        with contextlib.closing(self.executor.run(deque(jobs), self.timeout)) as messages:
            for _, message in messages:
                if isinstance(message, Aborted):
                    self.scan.limits.add(f"Some batches could not be brought to the step ({message.fault}).")
                else:
                    yield message

    def _try_in_turn(self, batch: Batch) -> ModelError | None:
        """Restoring a large model after every batch would double the time."""
        results, scan = self.results, self.scan
        if (error := self._call(batch.samples, batch.is_whole)) and results.passed:
            self._restore()
            error = self._call(batch.samples, batch.is_whole)
            results.unsteady += not error
        results.tried += 1
        results.passed += not error
        if error or not results.tried % RESTORE_EVERY:
            self._restore()
        if error:
            results.errors.setdefault(results.cause_of(error.fault), error)
            scan.batch_state[batch.number] = State.FAILED
            scan.batch_faults[batch.number] = BatchFault("step", error.fault)
        return error

    def _try(self, samples: list[bytes], is_whole: bool = False) -> ModelError | None:
        self._restore()
        try:
            return self._call(samples, is_whole)
        finally:
            self._restore()

    def _call(self, samples: list[bytes], is_whole: bool) -> ModelError | None:
        given = [*map(pickle.loads, samples)]
        batch, fault = attempt(lambda: self.step.serve(self.spec.collate_fn(given[0] if is_whole else given)))
        self._uncollated |= fault is not None
        try:
            with guarded():
                loss = "" if fault else bad_loss(self.step.function(batch))
        except (Exception, SystemExit) as error:
            if "device-side assert" in str(error):
                raise RuntimeError(_SPOILED) from error
            return attempt(model_error, error)[0] or ModelError(Fault("raise", type(error).__name__, str(error)), ())
        return ModelError(Fault.of_loss(loss), ()) if loss else None

    def _keep_passing(self, batch: Batch) -> None:
        """It is proven once it also passes with a sample of another good batch. A loss may need certain pairs."""
        if not self._proven and not batch.is_whole and len(batch.samples) >= max(len(self._passing), 2):
            self._proven = bool(self._passing) and not self._try([self._passing[0], *batch.samples[1:]])
            self._passing = batch.samples

    def _narrow(self, batch: Batch, error: ModelError) -> None:
        scan, rows = self.scan, self.scan.plan.rows_of(batch.number).tolist()
        if self._fruitless >= MAX_FRUITLESS and not self._passing:
            return
        rejected = {0: error} if len(rows) == 1 and not self._passing else self._rejected(batch)
        self._fruitless = 0 if rejected else self._fruitless + 1
        for position, own in rejected.items():
            self.results.rejected[rows[position]] = own.fault
            self.results.errors.setdefault(self.results.cause_of(own.fault), own)
        if batch.number in scan.batch_faults:
            scan.batch_faults[batch.number] = BatchFault("step", error.fault, min(rejected, default=None))

    def _rejected(self, batch: Batch) -> dict[int, ModelError]:
        self._uncollated, samples = False, batch.samples
        if batch.is_whole:
            return {}
        if self._passing:
            filled = [*samples, *self._passing[len(samples) :]]
            if len(samples) < len(filled) and not self._try(filled) and not self._uncollated:
                self.results.too_small.add(batch.number)
                return {}
            rejected = rejected_among(self._try, samples, self._passing)
            if not self._uncollated:  # as where a sampler keeps unlike sizes apart
                return rejected
        return {position: own for position, own in rejected_by(self._try, samples).items() if own}

    def _clear_random_faults(self) -> None:
        scan, rejected = self.scan, self.results.rejected
        if not (rows := list(rejected)[:MAX_REREAD]) or not self.results.passed:
            return
        reads = [(row, scan.plan.keys.to_read([row])) for row in itertools.chain(*[rows] * REREADS)]
        hits: Counter[int] = Counter()
        for row, samples, is_whole in self._run([Sampling(replace(WorkerContext.of(scan.plan), seed=1), reads)]):
            if hits[row] < LEAST_HITS:
                hits[row] += bool(self._try([*samples, *self._passing[1:]], is_whole))
        cleared = {row for row in rows if hits[row] < LEAST_HITS}
        self.results.by_chance = cleared | (set(rejected) - set(rows) if len(cleared) > len(rows) / 2 else set())


_SPOILED = (
    "The step caused a device-side assert, and CUDA cannot be used until Python restarts. Restart, move the model to "
    "the CPU, and diagnose again."
)
