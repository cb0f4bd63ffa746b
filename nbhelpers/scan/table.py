"""The measurements of a scan, stored by column, beside what each stage found out."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.measure.base import BatchMeasure, DrawMeasure, Measure, Observer, Record
from nbhelpers.model.records import (
    BatchFault,
    Caught,
    Fault,
    Field,
    Randomness,
    RankShare,
    ReadCost,
    Setup,
    SideEffects,
    State,
    Trial,
)
from nbhelpers.scan.batch_table import BatchTable
from nbhelpers.scan.chunk import Chunk, Records, ShardEnd
from nbhelpers.scan.columns import Column, renumbered, resized
from nbhelpers.scan.files.table import FileTable
from nbhelpers.scan.outcomes import Confirmation, StepResults, SweepOutcome, Topic
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.reader import Key


class Unmeasured(NamedTuple):
    """Rows on which a measure raised."""

    measure: str
    field: Field
    rows: np.ndarray
    fault: Fault


class Scan:
    """The table of samples, and the result of each stage. It holds no sample and none of the user's objects."""

    def __init__(self, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan = setup, plan
        self.state = np.zeros(len(plan.keys), np.uint8)
        self.seconds = np.zeros(len(plan.keys), np.float32)
        self.columns: dict[Field, Column] = {}
        self.faults: dict[int, Fault] = {}
        self.caught: dict[int, Caught] = {}
        self.rejected: dict[int, BatchFault] = {}
        """Rows that the user's collate function refused, alone or beside most of their batch."""
        self.observed: Records = {}
        self.drawn: dict[str, dict[int, Any]] = {}
        """By the name of a measure of draws, and then by row."""
        self.stream_places: np.ndarray | None = None
        """For each row of a stream: the worker, and the position in that worker's stream."""
        self.digests: np.ndarray | None = None
        """For each row of a stream with several workers: hashes of the sample, its largest array and its texts."""
        self.batches = BatchTable(len(plan.starts) - 1)
        self.files = FileTable()
        self.whole_files: dict[int, int] = {}
        """By entry, the hashes that checks have asked for."""

        self.cost, self.randomness, self.side_effects = ReadCost(), Randomness(), SideEffects()
        self.sweep = SweepOutcome()
        self.confirmation = Confirmation()
        self.trial: Trial | None = None
        self.step: StepResults | None = None

        self.measures: tuple[str, ...] = ()
        """The names of those that were taken."""
        self.failed_measures: dict[str, Fault] = {}
        """Those of batches and of draws that have raised."""
        self.limits: set[str] = set()
        """Sentences on what was not covered."""
        self.failed_batch: int | None = None
        """The batch at which a real epoch in this order has already failed."""
        self.ranks: tuple[RankShare, ...] = ()
        """Of a distributed run."""
        self.declined = ""
        """Why nothing was read, if reading would have done harm."""
        self.finished = False

    def absorb(self, chunk: Chunk) -> None:
        for block in chunk.blocks:
            if block.field not in self.columns:
                self.columns[block.field] = Column(block.parent, len(self.state))
            self.columns[block.field].absorb(block)
        self.seconds[chunk.rows] = chunk.seconds
        self.state[chunk.rows] = np.maximum(self.state[chunk.rows], State.FINE)
        self.state[list(chunk.faults)] = State.FAILED
        self.batches.absorb(chunk)
        if chunk.digests and self.digests is not None:
            self.digests[list(chunk.digests)] = list(chunk.digests.values())
        self.faults |= chunk.faults
        self.rejected |= chunk.rejected
        self.caught |= chunk.caught
        if chunk.files:
            self.files.absorb(chunk.files)
        for name, records in chunk.observed.items():
            self.observed.setdefault(name, {}).update(records)
        self.failed_measures |= chunk.failed_measures
        self.limits |= chunk.gaps

    def end_shard(self, end: ShardEnd) -> None:
        self.sweep.files_left_open += end.files_left_open
        self.sweep.other_draws |= end.other_draws
        self.plan = replace(self.plan, cut=self.plan.cut or end.cut, single_use=self.plan.single_use or end.single_use)

    def extend(self, plan: Plan) -> None:
        """Take a plan that has further batches."""
        self.plan = plan
        self.batches.resize(len(plan.starts) - 1)

    def forget(self, rows: np.ndarray) -> None:
        """Make these rows, given as a mask, and the batches that hold them unread again."""
        self.state[rows] = State.UNREAD
        self.files.spans[rows[: len(self.files.spans)]] = 0
        self.batches.forget(np.searchsorted(self.plan.starts, np.flatnonzero(rows[self.plan.draws]), "right") - 1)
        tables: list[dict[int, Any]] = [self.faults, self.rejected, self.caught, *self.observed.values()]
        for by_row in tables:
            for row in [row for row in by_row if rows[row]]:
                del by_row[row]
        for column in self.columns.values():
            column.ids[rows] = 0
            for results in column.by_measure.values():
                results["state"][rows] = State.UNREAD

    def grow(self, rows: int, batches: int) -> None:
        if rows > len(self.state):
            rows = max(rows, 2 * len(self.state))
            self.state, self.seconds = resized(self.state, rows), resized(self.seconds, rows)
            self.digests = None if self.digests is None else resized(self.digests, rows)
            for column in self.columns.values():
                column.grow(rows)
        if batches > len(self.batches):
            self.batches.resize(max(batches, 2 * len(self.batches)))

    def selected(self, rows: np.ndarray, batches: np.ndarray) -> "Scan":
        """A copy with these rows and batches, both sorted, numbered anew. The plan is left to the caller."""
        other = copy.copy(self)
        other.state, other.seconds = self.state[rows], self.seconds[rows]
        other.digests = None if self.digests is None else self.digests[rows]
        other.columns = {name: self.columns[name].selected(rows) for name in self.fields()}
        other.batches, other.sweep, other.limits = self.batches.selected(batches), replace(self.sweep), set(self.limits)
        other.faults, other.rejected = renumbered(self.faults, rows), renumbered(self.rejected, rows)
        other.files, other.caught = self.files.selected(rows), renumbered(self.caught, rows)
        other.observed = {name: renumbered(records, rows) for name, records in self.observed.items()}
        other.drawn, other.failed_measures = {}, dict(self.failed_measures)
        return other

    def results(self, measure: Measure) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
        """For each field, the rows that were read and measured, and their results."""
        for name, column in self.columns.items():
            if len(rows := np.flatnonzero(self.fine & column.measured(measure))):
                yield name, rows, column.by_measure[measure.name].take(rows)

    def unmeasured(self) -> Iterator[Unmeasured]:
        for name, column in self.columns.items():
            for measure, fault in column.faults.items():
                if len(rows := np.flatnonzero(column.by_measure[measure]["state"] == State.FAILED)):
                    yield Unmeasured(measure, name, rows, fault)

    def observations(self, observer: Observer[Record]) -> dict[int, tuple[Record, ...]]:
        return self.observed.get(observer.name, {})

    def batch_records(self, measure: BatchMeasure[Record]) -> dict[int, Record]:
        """By batch. `plan.rows_of(batch)` are the samples that the measure saw."""
        return {batch: records[0] for batch, records in sorted(self.batches.records.get(measure.name, {}).items())}

    def draw_records(self, measure: DrawMeasure[Record]) -> dict[int, Record]:
        return self.drawn.get(measure.name, {})

    def fields(self) -> list[Field]:
        """Parents first, and among siblings the commonest first."""
        inside: dict[Field, list[Field]] = {}
        for name, column in sorted(self.columns.items(), key=lambda item: -np.count_nonzero(item[1].ids)):
            if name is not None:
                inside.setdefault(column.parent, []).append(name)

        def below(name: Field) -> Iterator[Field]:
            yield name
            for child in inside.get(name, []):
                yield from below(child)

        return list(below(None)) if self.columns else []

    def leaves(self) -> list[Field]:
        parents = {column.parent for name, column in self.columns.items() if name is not None}
        return [name for name in self.columns if name not in parents]

    @property
    def is_spread(self) -> bool:
        """Whether it has ended with only a spread of the samples read."""
        return bool(self.finished and not self.sweep.breakdown and self.fine.any() and not self.state.all())

    @property
    def is_whole(self) -> bool:
        """Whether every sample of an epoch was read without a fault."""
        return self.finished and not (self.plan.cut or self.faults)

    @property
    def fine(self) -> np.ndarray:
        return self.state == State.FINE

    def index(self, row: int) -> Any:
        return self.plan.keys.index(row)

    def keys(self, rows: Any) -> list[Key]:
        """What a reader needs to read these rows again."""
        rows = np.asarray(rows, np.intp)
        values = self.plan.keys.to_read(rows) if self.stream_places is None else self.stream_places[rows, 1].tolist()
        return list(map(Key, rows.tolist(), values))

    def worker_of(self, row: int, otherwise: int = 0) -> int:
        """Only that worker's pass over a stream holds the row. Any worker can read a row by its index."""
        return otherwise if self.stream_places is None else int(self.stream_places[row, 0])

    def stream_passes(self) -> dict[int, np.ndarray]:
        """By worker, the rows of its pass over a stream. An indexed dataset has no passes."""
        if self.stream_places is None:
            return {}
        workers = self.stream_places[:, 0]
        return {worker: np.flatnonzero(workers == worker) for worker in np.unique(workers).tolist()}

    def indices(self, rows: Any) -> list[Any]:
        return self.plan.keys.indices[np.sort(np.asarray(rows, np.intp))].tolist()

    def rank_of(self, batch: int) -> tuple[int | None, int]:
        """The rank that gets a batch, if there are ranks, and the batch's number there."""
        found = ((rank, share.batches.index(batch)) for rank, share in enumerate(self.ranks) if batch in share.batches)
        return next(found, (None, batch))

    def batch_name(self, batch: int) -> str:
        rank, number = self.rank_of(batch)
        return f"batch {number}" if rank is None else f"batch {number} of rank {rank}"

    def confirmed(self, topic: Topic, rows: np.ndarray) -> np.ndarray:
        """Those of the rows whose fault did not turn out to be random."""
        return rows[~np.isin(rows, list(self.confirmation.chance.get(topic, ())))]

    def epoch_faults(self) -> dict[int, BatchFault]:
        return {batch: fault for batch, fault in sorted(self.batches.faults.items()) if batch < self.plan.epoch_batches}

    def in_batches(self, chosen: np.ndarray) -> np.ndarray:
        """For each row, whether it is in one of the epoch's batches that are chosen."""
        found = np.zeros(len(self.state), bool)
        found[self.plan.epoch_draws[np.repeat(chosen[: self.plan.epoch_batches], self.plan.sizes)]] = True
        return found
