"""Runs the user's step on the epoch's batches, and narrows each failing batch down to its samples.

Children read the samples. The step runs in the user's process, since a forked one can use neither a GPU nor threads.
"""

import itertools
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.model.records import Anatomy, BatchFault, Fault, State
from nbhelpers.model.refusals import ModelError
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import Aborted
from nbhelpers.process.randomness import preserved
from nbhelpers.process.sending import pickled_sample
from nbhelpers.scan.blame import rejected_among, rejected_by
from nbhelpers.scan.outcomes import StepResults
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt, is_list_of_samples
from nbhelpers.scan.reading import Reading, results_of
from nbhelpers.scan.table import Scan
from nbhelpers.training.refusals import model_error
from nbhelpers.training.state import guarded, preserved_training
from nbhelpers.training.tensors import bad_loss, has_loss

MAX_WITHOUT_CULPRIT = 3
"""Failing batches in a row with no culprit, after which narrowing stops."""
RESTORE_EVERY = 50
"""Batches between two restores of the model, which also free the layers that the step has created."""
REREADS, LEAST_HITS, MAX_REREAD = 6, 2, 32
MAX_SERVED = 64


class Batch(NamedTuple):
    number: int
    data: bytes
    """The list of its samples. It is pickled, so that a step that works in place gets fresh ones for each try."""
    is_whole: bool
    """Whether the collate function takes the only item, and not a list."""

    def split(self) -> list[bytes]:
        """Each sample by itself, to be tried with others. Pickling them one by one takes three times as long."""
        return [*map(pickled_sample, pickle.loads(self.data))]


def pickled_batch(reader: Reader, task: tuple[int, list[Key]]) -> Batch | None:
    """None if it cannot be read."""
    (number, keys), (data, fault) = task, reader.read_batch(task[1])
    is_list = is_list_of_samples(data, len(keys))
    is_whole = not (is_list and reader.spec.setup.batched)
    return None if fault else Batch(number, pickled_sample(data if is_list else [data]), is_whole)


def read_batches(scan: Scan, numbers: list[int], executor: Executor, timeout: float) -> Iterator[Batch]:
    """Each of the loader's workers reads its own batches, so that random transforms draw as in the epoch."""
    shares: dict[int, list[tuple[int, list[Key]]]] = {}
    for number in numbers:
        keys = scan.keys(scan.plan.rows_of(number))
        worker = scan.worker_of(keys[0].row, number % max(scan.setup.num_workers, 1))
        shares.setdefault(worker, []).append((number, keys))
    jobs = [Reading(WorkerContext.of(scan.plan, worker), pickled_batch, share) for worker, share in shares.items()]
    return _batches_from(scan, jobs, executor, timeout)


def _batches_from(scan: Scan, jobs: list[Reading], executor: Executor, timeout: float) -> Iterator[Batch]:
    for _, batch in results_of(executor, jobs, timeout):
        if isinstance(batch, Aborted):
            scan.limits.add(f"Some batches could not be brought to this process ({batch.fault}).")
        elif batch:
            yield batch


def as_served(spec: LoaderSpec, batch: Batch | list[bytes]) -> Any:
    """What the loop gets for a batch, or for these samples."""
    assert spec.serve
    if not isinstance(batch, Batch):
        return spec.serve(spec.collate_fn([*map(pickle.loads, batch)]))
    samples = pickle.loads(batch.data)
    return spec.serve(spec.collate_fn(samples[0] if batch.is_whole else samples))


def describe_as_served(scan: Scan, spec: LoaderSpec, executor: Executor, timeout: float) -> None:
    """Replace each anatomy by that of its batches after the loader's wrappers, such as a prefetcher that normalises."""
    ids, firsts = np.unique(scan.batches.anatomy_ids * scan.batches.made, return_index=True)
    anatomies: dict[Anatomy, int] = {(): 0}
    new_ids = np.zeros(len(scan.batches.anatomies), np.int32)
    for batch in read_batches(scan, sorted(firsts[ids > 0].tolist())[:MAX_SERVED], executor, timeout):
        with preserved():
            anatomy, fault = attempt(lambda each: anatomy_of(as_served(spec, each)), batch)
        new_ids[scan.batches.anatomy_ids[batch.number]] = anatomies.setdefault(anatomy or (), len(anatomies))
        if fault:
            scan.limits.add(f"expect= was not checked on some batches, as {spec.setup.last_step} failed ({fault}).")
    if np.count_nonzero(ids) > MAX_SERVED:
        scan.limits.add(f"expect= was checked only on batches of the first {MAX_SERVED} shapes.")
    scan.batches.anatomies, scan.batches.anatomy_ids = anatomies, new_ids[scan.batches.anatomy_ids]


class Stepper:
    """Reads each batch once, which is all that a stream allows."""

    def __init__(
        self, scan: Scan, spec: LoaderSpec, step: Callable[[Any], Any], executor: Executor, timeout: float
    ) -> None:
        self.scan, self.spec, self.step, self.executor, self.timeout = scan, spec, step, executor, timeout
        self.results = scan.step = StepResults()
        self._restore: Callable[[], None] = lambda: None
        self._passing: list[bytes] = []
        """The samples of a batch on which the step passes. Suspects are tried among them."""
        self._proven = self._uncollated = False
        self._without_culprit = 0

    def run(self) -> None:
        with preserved(resources_of(self.spec.collate_fn).generators), preserved_training(self.step) as self._restore:
            self._find_culprits()

    def _find_culprits(self) -> None:
        for batch, error in self._failing_batches():
            self._narrow(batch, error)

    def _failing_batches(self) -> Iterator[tuple[Batch, ModelError]]:
        for batch in self._read(np.flatnonzero(self.scan.batches.state == State.FINE).tolist()):
            if error := self._try_in_turn(batch):
                yield batch, error
            else:
                self._keep_passing(batch)

    def _read(self, numbers: list[int]) -> Iterator[Batch]:
        return read_batches(self.scan, numbers, self.executor, self.timeout)

    def _try_in_turn(self, batch: Batch) -> ModelError | None:
        """Restores the model only now and then, since doing so after every batch would double the time."""
        results, scan = self.results, self.scan
        if (error := self._call(batch)) and results.passed:
            self._restore()
            error = self._call(batch)
            results.unsteady += not error
        results.tried += 1
        results.passed += not error
        if error or not results.tried % RESTORE_EVERY:
            self._restore()
        if error:
            results.errors.setdefault(results.cause_of(error.fault), error)
            scan.batches.state[batch.number] = State.FAILED
            scan.batches.faults[batch.number] = BatchFault("step", error.fault)
        return error

    def _try(self, samples: Batch | list[bytes]) -> ModelError | None:
        self._restore()
        try:
            return self._call(samples)
        finally:
            self._restore()

    def _call(self, samples: Batch | list[bytes]) -> ModelError | None:
        batch, fault = attempt(as_served, self.spec, samples)
        self._uncollated |= fault is not None
        try:
            with guarded():
                result = None if fault else self.step(batch)
                loss = bad_loss(result)
                self.results.returns_loss |= has_loss(result)
        except (Exception, SystemExit) as error:
            raise_if_cuda_is_lost(error)
            return attempt(model_error, error)[0] or ModelError(Fault("raise", type(error).__name__, str(error)), ())
        return ModelError(Fault.of_loss(loss), ()) if loss else None

    def _keep_passing(self, batch: Batch) -> None:
        """A loss may need certain pairs, so a batch is proven only if it passes with another batch's sample too."""
        if not self._proven and not batch.is_whole and len(samples := batch.split()) >= max(len(self._passing), 2):
            self._proven = bool(self._passing) and not self._try([self._passing[0], *samples[1:]])
            self._passing = samples

    def _narrow(self, batch: Batch, error: ModelError) -> None:
        scan, rows = self.scan, self.scan.plan.rows_of(batch.number).tolist()
        if self._without_culprit >= MAX_WITHOUT_CULPRIT and not self._passing:
            return
        rejected = {0: error} if len(rows) == 1 and not self._passing else self._rejected(batch)
        self._without_culprit = 0 if rejected else self._without_culprit + 1
        for position, own in rejected.items():
            self.results.rejected[rows[position]] = own.fault
            self.results.errors.setdefault(self.results.cause_of(own.fault), own)
        if batch.number in scan.batches.faults:
            scan.batches.faults[batch.number] = BatchFault("step", error.fault, min(rejected, default=None))

    def _rejected(self, batch: Batch) -> dict[int, ModelError]:
        if batch.is_whole:
            return {}
        self._uncollated, samples = False, batch.split()
        if self._passing:
            filled = [*samples, *self._passing[len(samples) :]]
            if len(samples) < len(filled) and not self._try(filled) and not self._uncollated:
                self.results.too_small.add(batch.number)
                return {}
            rejected = rejected_among(self._try, samples, self._passing)
            if not self._uncollated:  # mixing two batches fails if the sampler buckets by size
                return rejected
        return {position: own for position, own in rejected_by(self._try, samples).items() if own}


class IndexedStepper(Stepper):
    """Comes back to batches that failed before a good one was proven, and draws the culprits again."""

    def _find_culprits(self) -> None:
        postponed = []
        for batch, error in self._failing_batches():
            if self._proven:
                self._narrow(batch, error)
            else:
                postponed.append(batch.number)
        self._without_culprit = 0
        for batch in self._read(postponed):
            if again := self._try(batch):
                self._narrow(batch, again)
            if self._without_culprit >= MAX_WITHOUT_CULPRIT and not self._passing:
                break
        if self.scan.randomness.is_random:
            self._clear_random_faults()

    def _clear_random_faults(self) -> None:
        scan, rejected = self.scan, self.results.rejected
        if not (rows := list(rejected)[:MAX_REREAD]) or not self.results.passed:
            return
        reads = [(row, scan.keys([row])) for row in itertools.chain(*[rows] * REREADS)]
        hits: Counter[int] = Counter()
        job = Reading(replace(WorkerContext.of(scan.plan), seed=1), pickled_batch, reads)
        for one in _batches_from(scan, [job], self.executor, self.timeout):
            if hits[row := one.number] < LEAST_HITS:
                hits[row] += bool(self._try(one if one.is_whole else [*one.split(), *self._passing[1:]]))
        cleared = {row for row in rows if hits[row] < LEAST_HITS}
        self.results.by_chance = cleared | (set(rejected) - set(rows) if len(cleared) > len(rows) / 2 else set())


def raise_if_cuda_is_lost(error: BaseException) -> None:
    if "device-side assert" in str(error):
        raise RuntimeError(
            "The model caused a device-side assert, and CUDA cannot be used until Python restarts. Restart, move the "
            "model to the CPU, and diagnose again."
        ) from error
