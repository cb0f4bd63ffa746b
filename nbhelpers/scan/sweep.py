"""Reads every planned batch of a map-style dataset, in lanes that go on after a crash or a hang."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbhelpers.ct.facts import recording
from nbhelpers.records import BatchFault, Fault, State
from nbhelpers.scan.batches import SAMPLE, Judge
from nbhelpers.scan.child import PHASE, POSITION, TASK, Death, Phase, Slot
from nbhelpers.scan.faults import fault_of
from nbhelpers.scan.keys import Keys
from nbhelpers.scan.reader import Seat, attempt, is_list_of_samples, reads_in_bulk, sample_reader
from nbhelpers.scan.statistics import values_of
from nbhelpers.scan.subject import Subject
from nbhelpers.scan.table import Chunk, Scan


@dataclass(frozen=True)
class Lane:
    """A job that reads some of the batches."""

    seat: Seat
    keys: Keys
    numbers: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    deadly_rows: dict[int, Fault] = field(default_factory=dict)
    deadly_batches: dict[int, BatchFault] = field(default_factory=dict)
    one_by_one: frozenset[int] = frozenset()
    """Batches that killed a child while the slot could not name the sample."""

    def __call__(self, subject: Subject, slot: Slot) -> Iterator[Chunk]:
        judge, read, bulk = Judge(subject, slot), sample_reader(subject), reads_in_bulk(subject)
        with self.seat.taken(subject, slot), recording() as volumes:
            start = 0
            for number, size in zip(self.numbers.tolist(), self.sizes.tolist(), strict=True):
                rows, start = self.rows[start : start + size], start + size
                slot[TASK] = number
                keys, places = self.keys.to_read(rows), rows.tolist()
                if not (bulk and self._read_in_bulk(subject, judge, number, places, keys)):
                    self._read_each(read, judge, number, places, keys, volumes)
                volumes.clear()
                if judge.is_due():
                    yield judge.take()
        yield judge.take()

    def _read_each(self, read: Any, judge: Judge, number: int, rows: list[int], keys: list[Any], volumes: list) -> None:
        slot, clock, deadly = judge.slot, time.perf_counter, self.deadly_rows
        samples: list[Any] = []
        faults: dict[int, Fault] = {}
        times, careful = [clock()], number in self.one_by_one
        slot[PHASE] = Phase.READ
        for position, key in enumerate(keys):
            slot[POSITION] = position
            sample = None
            try:
                if deadly and rows[position] in deadly:
                    faults[position] = deadly[rows[position]]
                else:
                    sample = read(key)
                    if careful:
                        attempt(values_of, sample)  # a memory map is only read when its values are
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                faults[position] = fault_of(error)
            samples.append(sample)
            times.append(clock())
            if volumes:
                judge.chunk.volumes[rows[position]] = volumes.copy()
                volumes.clear()
        judge.chunk.seconds.extend(map(float.__sub__, times[1:], times))
        judge.judge(number, rows, samples, faults, known=self.deadly_batches.get(number))

    def _read_in_bulk(self, subject: Subject, judge: Judge, number: int, rows: list[int], keys: list[Any]) -> bool:
        """False where the batch has to be read sample by sample to name the culprit."""
        if number in self.one_by_one or not self.deadly_rows.keys().isdisjoint(rows):
            return False
        judge.slot[PHASE], start = Phase.FETCH, time.perf_counter()
        bulk, fault = attempt(subject.dataset.__getitems__, keys)
        seconds = time.perf_counter() - start
        samples, faults = bulk, {}
        if fault or not is_list_of_samples(bulk, len(keys)):
            samples, read = [], sample_reader(subject)
            judge.slot[PHASE] = Phase.READ
            for position, key in enumerate(keys):
                judge.slot[POSITION] = position
                sample, own = attempt(read, key)
                samples.append(sample)
                faults.update({position: own} if own else {})
        known = BatchFault("fetch", fault) if fault else self.deadly_batches.get(number)
        judge.chunk.seconds.extend([seconds / max(len(rows), 1)] * len(rows))
        judge.judge(number, rows, samples, faults, SAMPLE if samples is bulk else bulk, known)
        outcome = judge.chunk.batches[number]
        if samples is not bulk and isinstance(outcome, BatchFault) and outcome.stage == "collate":
            judge.chunk.batches[number] = outcome._replace(stage="fetch", field=type(bulk).__name__)
        return True

    def after(self, death: Death, scan: Scan) -> "Lane | None":
        """Note what killed this lane, and return the lane that reads what is left."""
        left = scan.batch_state[self.numbers] == State.UNREAD
        if not left.any():
            return None
        number, rest = death.task, replace(self, **_share(self.numbers, self.sizes, self.rows, left))
        if death.phase == Phase.READ:
            row = int(scan.plan.rows_of(number)[death.position])
            return replace(rest, deadly_rows=self.deadly_rows | {row: death.fault})
        if death.phase == Phase.COLLATE and number not in self.deadly_batches:
            return replace(rest, deadly_batches=self.deadly_batches | {number: BatchFault("collate", death.fault)})
        if death.phase in (Phase.FETCH, Phase.MEASURE) and number not in self.one_by_one:
            whole = {number: BatchFault("fetch", death.fault)} if death.phase == Phase.FETCH else {}
            return replace(rest, one_by_one=self.one_by_one | {number}, deadly_batches=self.deadly_batches | whole)
        if death.phase == Phase.START:
            scan.absorb(Chunk(batches={int(rest.numbers[0]): BatchFault("start", death.fault)}))
        scan.breakdown = death.fault
        return None


def lanes_of(scan: Scan, count: int, deadly_rows: dict[int, Fault]) -> list[Lane]:
    """Lane `j` takes every `count`-th batch, as worker `j` does if the loader has `count` workers."""
    plan, workers = scan.plan, max(scan.setup.num_workers, 1)
    numbers, sizes = np.arange(len(plan.starts) - 1), np.diff(plan.starts)
    return [
        Lane(
            Seat.of(plan, lane % workers),
            plan.keys,
            deadly_rows=deadly_rows,
            **_share(numbers, sizes, plan.draws, numbers % count == lane),
        )
        for lane in range(min(count, len(numbers)))
    ]


def _share(numbers: np.ndarray, sizes: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> dict[str, Any]:
    return {"numbers": numbers[chosen], "sizes": sizes[chosen], "rows": rows[np.repeat(chosen, sizes)]}
