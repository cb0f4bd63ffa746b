"""Reads every planned batch of a map-style dataset, in shards that go on after a crash or a hang."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.base import Measures
from nbhelpers.measure.statistics import values_of
from nbhelpers.model.records import BatchFault, Fault, State
from nbhelpers.process import files
from nbhelpers.process.jobs import ITEM, PHASE, STOP, TASK, Aborted, Phase, Slot
from nbhelpers.process.randomness import RandomState, reseed, skip
from nbhelpers.scan.batches import SAMPLE, BatchRecorder
from nbhelpers.scan.reader import Reader, WorkerContext, attempt, is_list_of_samples
from nbhelpers.scan.table import Chunk, Scan


@dataclass(frozen=True)
class Shard:
    """A job that reads some of the batches."""

    context: WorkerContext
    measures: Measures
    keys: Keys
    numbers: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    deadly_rows: dict[int, Fault] = field(default_factory=dict)
    deadly_batches: dict[int, BatchFault] = field(default_factory=dict)
    one_by_one: frozenset[int] = frozenset()
    """Batches that crashed or hung outside the read of one sample. They are read again singly, to find it."""
    skipped: np.ndarray | None = None
    """Before each batch, how many random samples the loader's worker would have read that this shard does not."""
    draws: tuple[int, ...] | None = None

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Chunk]:
        recorder = BatchRecorder(spec, slot, self.measures)
        with self.context.entered(spec, slot) as reader, recorder.observing() as observed, recorder.files.recording():
            read, bulk = (
                reader.getter(),
                reader.in_bulk,
            )  # only now, since recording may wrap the dataset's own `__getitem__`
            start, open_before = 0, len(files.open_paths())
            generators = [] if self.skipped is None else reader.generators
            first_state = RandomState.capture(generators)
            if self.skipped is not None and self.draws is None:  # or all shards would repeat the same draws
                reseed(int(self.numbers[0]), generators)
            for place, (number, size) in enumerate(zip(self.numbers.tolist(), self.sizes.tolist(), strict=True)):
                rows, start = self.rows[start : start + size], start + size
                if self.skipped is not None and self.draws:
                    skip(self.draws, int(self.skipped[place]), generators)
                slot[TASK] = number
                keys, places = self.keys.to_read(rows), rows.tolist()
                if not (bulk and self._read_in_bulk(reader, recorder, number, places, keys)):
                    self._read_each(read, recorder, number, places, keys, observed)
                for records in observed:  # those of a bulk read or of the collate function belong to no one row
                    records.clear()
                recorder.files.discard()
                if recorder.is_due():
                    yield from recorder.send()
        recorder.chunk.other_draws = not self._drew_as_the_loop(first_state, generators)
        recorder.chunk.files_left_open = max(len(files.open_paths()) - open_before, 0)
        yield recorder.take()

    def _drew_as_the_loop(self, first_state: RandomState, generators: list[Any]) -> bool:
        """Skipping the other samples' draws was right if each of ours drew just as many."""
        if self.skipped is None or self.draws is None:
            return self.skipped is None
        last_state = RandomState.capture(generators)
        first_state.restore(generators)
        skip(self.draws, int(self.skipped.sum()) + len(self.rows), generators)
        return RandomState.capture(generators) == last_state

    def _read_each(
        self, read: Any, recorder: BatchRecorder, number: int, rows: list[int], keys: list[Any], observed: list
    ) -> None:
        slot, clock, deadly = recorder.slot, time.perf_counter, self.deadly_rows
        samples: list[Any] = []
        faults: dict[int, Fault] = {}
        times, careful, opened = [clock()], number in self.one_by_one, recorder.files.events
        slot[PHASE] = Phase.READ
        for position, key in enumerate(keys):
            if slot[STOP]:
                raise KeyboardInterrupt
            slot[ITEM] = rows[position]
            sample = None
            try:
                if deadly and rows[position] in deadly:
                    faults[position] = deadly[rows[position]]
                else:
                    sample = read(key)
                    if careful:
                        # A bad memory map crashes only when its values are read. What merely raises is recorded later.
                        attempt(values_of, sample)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                faults[position] = recorder.files.fault(rows[position], error)
            samples.append(sample)
            times.append(clock())
            if opened:
                recorder.files.keep(rows[position])
            if any(observed):
                recorder.keep_observed(rows[position], observed, sample)
        recorder.chunk.seconds.extend(map(float.__sub__, times[1:], times))
        recorder.record(number, rows, samples, faults, known=self.deadly_batches.get(number))

    def _read_in_bulk(
        self, reader: Reader, recorder: BatchRecorder, number: int, rows: list[int], keys: list[Any]
    ) -> bool:
        """Read through `__getitems__`. Returns False if that has crashed before, and the batch is still to read."""
        if number in self.one_by_one or not self.deadly_rows.keys().isdisjoint(rows):
            return False
        recorder.slot[PHASE], recorder.slot[ITEM], start = Phase.FETCH, rows[0] if rows else 0, time.perf_counter()
        bulk, fault = attempt(reader.spec.dataset.__getitems__, keys)
        seconds = time.perf_counter() - start
        samples, faults = bulk, {}
        if fault or not is_list_of_samples(bulk, len(keys)):
            samples, read = [], reader.getter()
            recorder.slot[PHASE] = Phase.READ
            recorder.files.discard()
            for position, key in enumerate(keys):
                recorder.slot[ITEM] = rows[position]
                sample, own = recorder.files.attempt(rows[position], read, key)
                samples.append(sample)
                faults.update({position: own} if own else {})
        known = BatchFault("fetch", fault) if fault else self.deadly_batches.get(number)
        recorder.chunk.seconds.extend([seconds / max(len(rows), 1)] * len(rows))
        recorder.record(number, rows, samples, faults, SAMPLE if samples is bulk else bulk, known)
        outcome = recorder.chunk.batches[number]
        if samples is not bulk and isinstance(outcome, BatchFault) and outcome.stage == "collate":
            recorder.chunk.batches[number] = outcome._replace(stage="fetch", field=type(bulk).__name__)
        return True

    def after(self, death: Aborted, scan: Scan) -> "Shard | None":
        """Record the crash or hang that ended this shard, and return the shard that reads what is left."""
        left = scan.batch_state[self.numbers] == State.UNREAD
        if not left.any():
            return None
        number, rest = death.task, replace(self, skipped=None, **share_of(self.numbers, self.sizes, self.rows, left))
        if scan.probe.is_random and len(rest.numbers) < len(self.numbers):  # or it would repeat this shard's draws
            scan.other_draws, rest = True, replace(rest, context=replace(self.context, seed=int(rest.numbers[0])))
        if death.phase == Phase.READ:
            return replace(rest, deadly_rows=self.deadly_rows | {death.item: death.fault})
        if death.phase == Phase.COLLATE and number not in self.deadly_batches:
            return replace(rest, deadly_batches=self.deadly_batches | {number: BatchFault("collate", death.fault)})
        if death.phase in (Phase.FETCH, Phase.MEASURE) and number not in self.one_by_one:
            whole = {number: BatchFault("fetch", death.fault)} if death.phase == Phase.FETCH else {}
            return replace(rest, one_by_one=self.one_by_one | {number}, deadly_batches=self.deadly_batches | whole)
        if death.phase == Phase.START:
            scan.absorb(Chunk(batches={int(rest.numbers[0]): BatchFault("start", death.fault)}))
        scan.breakdown = death.fault
        return None


def share_of(numbers: np.ndarray, sizes: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> dict[str, Any]:
    return {"numbers": numbers[chosen], "sizes": sizes[chosen], "rows": rows[np.repeat(chosen, sizes)]}
