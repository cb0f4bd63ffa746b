"""Reads every planned batch of a map-style dataset, in shards that go on after a crash or a hang."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import BatchFault, Fault, State
from nbhelpers.process import files
from nbhelpers.process.jobs import ITEM, PHASE, TASK, Aborted, Phase, Slot
from nbhelpers.process.randomness import RandomState, reseed, skip
from nbhelpers.scan.batches import SAMPLE, BatchRecorder
from nbhelpers.scan.chunk import Chunk, ShardEnd
from nbhelpers.scan.reader import Reader, WorkerContext, attempt, is_list_of_samples
from nbhelpers.scan.table import Scan
from nbhelpers.scan.tensor_dataset import tensors_of


@dataclass(frozen=True)
class Shard:
    """A job that reads some of the batches."""

    context: WorkerContext
    measures: MeasurePlan
    keys: Keys
    numbers: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    fatal_rows: dict[int, Fault] = field(default_factory=dict)
    """Rows that crashed or hung an earlier process. They are recorded as faults, and not read."""
    fatal_batches: dict[int, BatchFault] = field(default_factory=dict)
    one_by_one: frozenset[int] = frozenset()
    """Batches that crashed or hung outside the read of one sample. They are read again singly, to find it."""
    skipped: np.ndarray | None = None
    """Where several shards share one worker's batches: before each batch, how many samples the others read."""
    draws: tuple[int, ...] | None = None
    """The random numbers that one sample takes. Skipping those of the others' samples keeps the epoch's own draws."""

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Chunk | ShardEnd]:
        recorder = BatchRecorder(spec, slot, self.measures)
        with self.context.entered(spec, slot) as reader, recorder.observing() as observed, recorder.files.recording():
            read, bulk = (
                reader.getter(),
                reader.in_bulk,
            )  # only now, since recording may wrap the dataset's own `__getitem__`
            start, open_before = 0, len(files.open_paths())
            generators = [] if self.skipped is None else reader.generators
            tensors, seconds = None if self.fatal_rows else tensors_of(spec, self.keys), 0.0
            first_state = RandomState.capture(generators)
            if self.skipped is not None and self.draws is None:  # or all shards would repeat the same draws
                reseed(int(self.numbers[0]), generators)
            for place, (number, size) in enumerate(zip(self.numbers.tolist(), self.sizes.tolist(), strict=True)):
                rows, start = self.rows[start : start + size], start + size
                if self.skipped is not None and self.draws:
                    skip(self.draws, int(self.skipped[place]), generators)
                slot[TASK] = number
                places, careful = rows.tolist(), number in self.one_by_one
                if tensors and seconds and size and not careful:
                    slot[PHASE] = Phase.MEASURE
                    recorder.chunk.seconds.extend([seconds] * size)
                    recorder.record(number, places, tensors.samples(rows), {}, known=self.fatal_batches.get(number))
                elif not (bulk and self._read_in_bulk(reader, recorder, number, places, self.keys.to_read(rows))):
                    keys = self.keys.to_read(rows)
                    samples, faults = recorder.read(read, places, keys, observed, self.fatal_rows, careful)
                    if tensors and size:  # the first batch shows what a read takes in the user's loop
                        seconds = float(np.median(recorder.chunk.seconds[-size:]))
                    recorder.record(number, places, samples, faults, known=self.fatal_batches.get(number))
                    del samples
                for records in observed:  # those of a bulk read or of the collate function belong to no one row
                    records.clear()
                recorder.files.discard()
                if recorder.is_due():
                    yield from recorder.send()
        left_open = max(len(files.open_paths()) - open_before, 0)
        end = ShardEnd(left_open, other_draws=not self._drew_as_the_loop(first_state, generators))
        yield recorder.take()
        yield end

    def _drew_as_the_loop(self, first_state: RandomState, generators: list[Any]) -> bool:
        """Whether the generators ended where they must if every sample takes exactly `draws`."""
        if self.skipped is None or self.draws is None:
            return self.skipped is None
        last_state = RandomState.capture(generators)
        first_state.restore(generators)
        skip(self.draws, int(self.skipped.sum()) + len(self.rows), generators)
        return RandomState.capture(generators) == last_state

    def _read_in_bulk(
        self, reader: Reader, recorder: BatchRecorder, number: int, rows: list[int], keys: list[Any]
    ) -> bool:
        """Read through `__getitems__`. Returns False if that has crashed before, and the batch is still to read."""
        if number in self.one_by_one or not self.fatal_rows.keys().isdisjoint(rows):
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
        known = BatchFault("fetch", fault) if fault else self.fatal_batches.get(number)
        recorder.chunk.seconds.extend([seconds / max(len(rows), 1)] * len(rows))
        recorder.record(number, rows, samples, faults, SAMPLE if samples is bulk else bulk, known)
        outcome = recorder.chunk.batches[number]
        if samples is not bulk and isinstance(outcome, BatchFault) and outcome.stage == "collate":
            recorder.chunk.batches[number] = outcome._replace(stage="fetch", field=type(bulk).__name__)
        return True

    def after(self, death: Aborted, scan: Scan) -> "Shard | None":
        """Record the crash or hang that ended this shard, and return the shard that reads what is left."""
        left = scan.batches.state[self.numbers] == State.UNREAD
        if not left.any():
            return None
        number, rest = death.task, replace(self, skipped=None, **share_of(self.numbers, self.sizes, self.rows, left))
        if scan.randomness.is_random and len(rest.numbers) < len(self.numbers):  # or it would repeat this shard's draws
            scan.sweep.other_draws, rest = True, replace(rest, context=replace(self.context, seed=int(rest.numbers[0])))
        if death.phase == Phase.READ:
            return replace(rest, fatal_rows=self.fatal_rows | {death.item: death.fault})
        if death.phase == Phase.COLLATE and number not in self.fatal_batches:
            return replace(rest, fatal_batches=self.fatal_batches | {number: BatchFault("collate", death.fault)})
        if death.phase in (Phase.FETCH, Phase.MEASURE) and number not in self.one_by_one:
            whole = {number: BatchFault("fetch", death.fault)} if death.phase == Phase.FETCH else {}
            return replace(rest, one_by_one=self.one_by_one | {number}, fatal_batches=self.fatal_batches | whole)
        if death.phase == Phase.START:
            scan.absorb(Chunk(batches={int(rest.numbers[0]): BatchFault("start", death.fault)}))
        scan.sweep.breakdown = death.fault
        return None


def share_of(numbers: np.ndarray, sizes: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> dict[str, Any]:
    return {"numbers": numbers[chosen], "sizes": sizes[chosen], "rows": rows[np.repeat(chosen, sizes)]}
