"""Measures and collates one batch after another inside a job, and gathers the results into chunks."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.base import BatchMeasure, Observer
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.measure.measurer import Measurer, Signature
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.measure.statistics import values_of
from nbhelpers.model.records import Anatomy, BatchFault, Fault
from nbhelpers.process.jobs import ITEM, PHASE, STOP, TICK, Phase, Slot
from nbhelpers.scan.blame import rejected_by, where_default_trips
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.files.recorder import FileRecorder
from nbhelpers.scan.reader import attempt, own_copy

SEND_EVERY_SECONDS = 0.1
MAX_WITHOUT_CULPRIT = 20
"""After this many failing batches in a row with no culprit, the whole field is at fault, and narrowing stops."""
SAMPLE = object()
"""Marks a batch that was read as a plain list of samples, and not as one object from `__getitems__`."""


class BatchRecorder:
    def __init__(self, spec: LoaderSpec, slot: Slot, plan: MeasurePlan) -> None:
        self.spec, self.slot = spec, slot
        self.chunk, self.files = Chunk(), FileRecorder(spec.setup.stream, plan.hashes_files)
        self._measurer, self._of_batches = Measurer(plan), plan.of_batches
        self._observers = {each.name: each for each in plan.observers}
        self._passed: dict[tuple[Signature, int], Anatomy] = {}
        self._interned: dict[Anatomy, Anatomy] = {}
        self._without_culprit = 0
        self._due = time.monotonic()
        self._batch: Any = None
        """The present batch, once it is collated."""

    @contextlib.contextmanager
    def observing(self) -> Iterator[list[list[Any]]]:
        """Yields the list of notes of each observer."""
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(observer.recording(self.spec.dataset)) for observer in self._observers.values()]

    def read(
        self,
        read: Any,
        rows: list[int],
        keys: list[Any],
        observed: list[list[Any]],
        fatal: dict[int, Fault],
        careful: bool,
    ) -> tuple[list[Any], dict[int, Fault]]:
        """The samples, and the faults by position. This is the scan's innermost loop, so it calls little."""
        slot, clock = self.slot, time.perf_counter
        samples: list[Any] = []
        faults: dict[int, Fault] = {}
        times, opened = [clock()], self.files.events
        slot[PHASE] = Phase.READ
        for row, key in zip(rows, keys, strict=True):
            if slot[STOP]:
                raise KeyboardInterrupt
            slot[ITEM] = row
            sample = None
            try:
                if row in fatal:
                    faults[len(samples)] = fatal[row]
                else:
                    sample = read(key)
                    if careful:
                        # A bad memory map crashes only when its values are read. What merely raises is recorded later.
                        attempt(values_of, sample)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                faults[len(samples)] = self.files.fault(row, error)
            samples.append(sample)
            times.append(clock())
            if opened:
                self.files.keep(row)
            if any(observed):
                self._keep_observed(row, observed, sample)
        self.chunk.seconds.extend(map(float.__sub__, times[1:], times))
        return samples, faults

    def _keep_observed(self, row: int, observed: list[list[Any]], sample: Any) -> None:
        for (name, observer), notes in zip(self._observers.items(), observed, strict=True):
            if not notes:
                continue
            records, fault = attempt(_records, observer, notes, sample)
            notes.clear()
            if fault:
                self.chunk.gaps.add(f"For some samples, the observer {name!r} failed ({fault.type}).")
            elif records:
                self.chunk.observed.setdefault(name, {})[row] = records

    def record(
        self,
        number: int,
        rows: list[int],
        samples: Any,
        faults: dict[int, Fault],
        bulk: Any = SAMPLE,
        known: BatchFault | None = None,
    ) -> None:
        """`faults` are by position. Given a `known` fault, such as an earlier crash, the batch is not collated."""
        rows, samples, signature = self.measure_only(rows, samples, faults)
        self.slot[PHASE] = Phase.COLLATE
        outcome: Anatomy | BatchFault | None = known
        if known is None and bulk is not SAMPLE:
            outcome = self._collate(bulk)
        elif known is None and not faults:
            outcome = self._outcome(rows, samples, signature)
        elif known is None and rows and self.spec.setup.collate:
            self._outcome(rows, samples, signature)  # to find the other culprits of this batch
        if faults:
            outcome = BatchFault("read", faults[min(faults)], min(faults))
        self.chunk.batches[number] = outcome
        if self._of_batches and isinstance(outcome, tuple) and not isinstance(outcome, BatchFault):
            self._measure_batch(number, outcome, samples)
        self._batch = None

    def _measure_batch(self, number: int, anatomy: Anatomy, samples: list[Any]) -> None:
        for measure in self._of_batches:
            record, fault = attempt(self._record_of, measure, anatomy, samples)
            if fault:
                self.chunk.failed_measures[measure.name] = fault
            elif record is not None:
                self.chunk.by_batch.setdefault(measure.name, {})[number] = (record,)

    def _record_of(self, measure: BatchMeasure[Any], anatomy: Anatomy, samples: list[Any]) -> Any:
        if not measure.applies_to(anatomy):
            return None
        if self._batch is None:  # torch's collate function was spared this batch
            self._batch = self.spec.collate_fn(own_copy(samples) if self.spec.setup.batched else samples[0])
        return measure.of(self._batch, samples)

    def measure_only(
        self, rows: list[int], samples: list[Any], faults: dict[int, Fault]
    ) -> tuple[list[int], list[Any], Signature | None]:
        """Returns the rows that were read, their samples, and the forms that they all share."""
        self.slot[PHASE] = Phase.MEASURE
        self.chunk.rows.extend(rows)
        if faults:
            self.chunk.faults.update({rows[position]: fault for position, fault in faults.items()})
            positions = [position for position in range(len(rows)) if position not in faults]
            rows, samples = [rows[place] for place in positions], [samples[place] for place in positions]
        signature = self._measurer.add(rows, samples) if rows else None
        for rule in self.spec.rules:
            for row, sample in zip(rows, own_copy(samples), strict=True):
                self.slot[TICK] += 1
                sentence, fault = attempt(rule.sentence_on, sample)
                if sentence or fault:
                    self.chunk.observed.setdefault(rule.name, {})[row] = (sentence or fault,)
        return rows, samples, signature

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def send(self) -> Iterator[Chunk]:
        with self.files.paused():
            yield self.take()

    def take(self) -> Chunk:
        for name in self._observers.keys() & (observed := self.chunk.observed):
            problem = f"For some samples, the observer {name!r} failed"
            observed[name] = self._or_gap(problem, self._observers[name].finished, observed[name]) or {}
        chunk, self.chunk = self.chunk, Chunk()
        chunk.blocks, chunk.gaps = self._measurer.take(), chunk.gaps | self._measurer.gaps
        chunk.files, chunk.caught = self.files.take()
        chunk.rows, chunk.seconds = np.array(chunk.rows, np.int32), np.array(chunk.seconds, np.float32)
        self._due = time.monotonic() + SEND_EVERY_SECONDS
        return chunk

    def _outcome(self, rows: list[int], samples: list[Any], signature: Signature | None) -> Anatomy | BatchFault:
        setup = self.spec.setup
        if not setup.collate and signature is not None:
            # default_collate depends only on types, dtypes and shapes, so a batch like one that passed will pass.
            if (anatomy := self._passed.get((signature, len(rows)))) is not None:
                return anatomy
            outcome = self._collate_alike(samples, signature)
            if not isinstance(outcome, BatchFault):
                self._passed[signature, len(rows)] = outcome
        else:
            outcome = self._collate(samples if setup.batched else samples[0], len(samples))
        if isinstance(outcome, BatchFault):
            if not self._without_culprit:
                self._due = 0  # show the failure at once
            return self._narrowed(rows, samples, outcome)
        return outcome

    def _collate_alike(self, samples: list[Any], signature: Signature) -> Anatomy | BatchFault:
        if not self.spec.setup.batched:
            return self._collate(samples[0], 1)
        if len(samples) <= 2 or max(np.prod(form.shape) for _, form in signature) * len(samples) < 2**22:
            return self._collate(samples, len(samples))
        # Stacking large samples would double the memory. They all have one form, so collating one is enough.
        outcome, self._batch = self._collate(samples[:1], 1), None
        if isinstance(outcome, BatchFault):
            return outcome
        return tuple(
            part._replace(form=part.form._replace(shape=(len(samples), *part.form.shape[1:])))
            if part.form.dtype and part.form.shape
            else part
            for part in outcome
        )

    def _collate(self, given: Any, count: int = 0) -> Anatomy | BatchFault:
        start = time.perf_counter()
        batch, fault = attempt(self.spec.collate_fn, own_copy(given) if self.spec.setup.batched else given)
        if fault:
            return BatchFault("collate", fault)
        self._batch = batch
        self.chunk.collate_seconds += time.perf_counter() - start
        self.chunk.collated_samples += count
        anatomy = self._or_gap("What a batch holds could not be listed", anatomy_of, batch) or ()
        return self._interned.setdefault(anatomy, anatomy)

    def _narrowed(self, rows: list[int], samples: list[Any], failed: BatchFault) -> BatchFault:
        setup = self.spec.setup
        if self._without_culprit >= MAX_WITHOUT_CULPRIT and len(samples) > 1:
            return failed
        self._without_culprit += 1
        if not setup.collate:
            found = self._or_gap("A failing batch could not be narrowed down", where_default_trips, samples)
            position, field = found or (None, None)
            return failed._replace(position=position, field=field)
        rejected = {
            position: BatchFault("collate", own, position) if own else BatchFault("collate", failed.fault)
            for position, own in rejected_by(self._try, samples).items()
        }
        self.chunk.rejected.update({rows[position]: fault for position, fault in rejected.items()})
        if any(fault.position is not None for fault in rejected.values()) or 0 < len(rejected) <= len(rows) / 2:
            self._without_culprit = 0
        return failed._replace(position=min(rejected, default=None))

    def _or_gap(self, problem: str, function: Callable[[Any], Any], argument: Any) -> Any:
        """The result, or None and a sentence for the report's coverage."""
        result, fault = attempt(function, argument)
        if fault:
            self.chunk.gaps.add(f"{problem} ({fault.type}).")
        return result

    def _try(self, samples: list[Any]) -> Fault | None:
        self.slot[TICK] += 1  # each try has its own time limit
        return attempt(self.spec.collate_fn, own_copy(samples))[1]


def _records(observer: Observer[Any], notes: list[Any], sample: Any) -> tuple[Any, ...]:
    for note in notes:
        if isinstance(note, Exception):
            raise note
    return tuple(observer.records(notes, sample))
