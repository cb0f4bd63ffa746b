"""The measurements of a scan, stored by column."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.measure.base import BatchMeasure, DrawMeasure, Measure, Observer, Record
from nbhelpers.measure.block import Block
from nbhelpers.model.records import (
    Anatomy,
    BatchFault,
    Caught,
    Fault,
    Field,
    Pairing,
    Probe,
    RankShare,
    Setup,
    State,
    Step,
    Trial,
)
from nbhelpers.model.refusals import ModelError
from nbhelpers.scan.columns import Column, resized
from nbhelpers.scan.files.table import FileChunk, FileTable
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.reader import Key

Records = dict[str, dict[int, tuple[Any, ...]]]
"""By the name of what made them, and then by row or by batch."""
Topic = tuple[str, Field, int | None]
"""What is suspected: an aspect such as "dtype" or "raise", a field, and an axis."""


class Unmeasured(NamedTuple):
    """Rows on which a measure raised."""

    measure: str
    field: Field
    rows: np.ndarray
    fault: Fault


@dataclass
class Chunk:
    """What a job sends back about the batches that it has finished since its last message."""

    blocks: list[Block] = field(default_factory=list)
    rows: Any = field(default_factory=list)
    seconds: Any = field(default_factory=list)
    faults: dict[int, Fault] = field(default_factory=dict)
    batches: dict[int, Anatomy | BatchFault | None] = field(default_factory=dict)
    """None for the last samples of a stream, which `drop_last` leaves out."""
    rejected: dict[int, BatchFault] = field(default_factory=dict)
    observed: Records = field(default_factory=dict)
    by_batch: Records = field(default_factory=dict)
    failed_measures: dict[str, Fault] = field(default_factory=dict)
    files: FileChunk | None = None
    caught: dict[int, Caught] = field(default_factory=dict)
    digests: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    collate_seconds: float = 0.0
    collated_samples: int = 0
    gaps: set[str] = field(default_factory=set)


class ShardEnd(NamedTuple):
    """What a job knows once it has read all its batches."""

    files_left_open: int = 0
    other_draws: bool = False
    cut: bool = False
    """Whether the limit has ended a stream's pass."""
    whole_pass: bool = False
    """Whether it has reached the stream's end, and has left no file open that a child would not close."""
    single_use: bool = False


@dataclass
class Confirmation:
    """What reading suspects again showed."""

    chance: dict[Topic, set[int]] = field(default_factory=dict)
    """Rows whose fault went away when they were read again, or came as often in other rows."""
    pairings: dict[int, Pairing] = field(default_factory=dict)
    steps: dict[int, list[Step]] = field(default_factory=dict)
    """A row after each transform."""
    odd_files: dict[int, str] = field(default_factory=dict)
    """Of a row's several files, the one that is damaged, or unlike those of other rows."""
    typical: int | None = None
    slow: dict[int, float] = field(default_factory=dict)
    """Rows that are much slower than the rest every time, with their best time in seconds."""
    shares: dict[str, float] = field(default_factory=dict)
    """By the name of each transform, its share of the time to read a sample."""


@dataclass
class StepResults:
    """What running the user's step showed. Its failing batches are among the scan's `batch_faults`."""

    tried: int = 0
    passed: int = 0
    unsteady: int = 0
    """Batches that failed only once earlier steps had changed the model."""
    errors: dict[tuple[str, ...], ModelError] = field(default_factory=dict)
    """The first of each cause."""
    rejected: dict[int, Fault] = field(default_factory=dict)
    by_chance: set[int] = field(default_factory=set)
    """Rejected rows that passed with other random draws."""
    too_small: set[int] = field(default_factory=set)
    """Batches that pass once they are filled up."""
    returns_loss: bool = False
    """Whether the step returned a loss. If not, a batch that passes says nothing about NaN."""

    @staticmethod
    def cause_of(fault: Fault) -> tuple[str, ...]:
        return ("loss",) if fault.is_loss else (fault.type, fault.where, re.sub(r"[-\d.,\s]+", "", fault.message))


class Scan:
    """Everything that the checks know. It holds no sample and none of the user's objects."""

    def __init__(self, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan = setup, plan
        rows, batches = len(plan.keys), len(plan.starts) - 1
        self.state = np.zeros(rows, np.uint8)
        self.seconds = np.zeros(rows, np.float32)
        self.columns: dict[Field, Column] = {}
        self.faults: dict[int, Fault] = {}
        self.rejected: dict[int, BatchFault] = {}
        """Rows that the user's collate function refused, alone or beside most of their batch."""
        self.observed: Records = {}
        self.by_batch: Records = {}
        self.drawn: dict[str, dict[int, Any]] = {}
        """By the name of a measure of draws, and then by row."""
        self.failed_measures: dict[str, Fault] = {}
        """Those of batches and of draws that have raised."""
        self.whole_files: dict[int, int] = {}
        """By entry, the hashes that checks have asked for."""
        self.files = FileTable()
        self.caught: dict[int, Caught] = {}
        self.batch_state = np.zeros(batches, np.uint8)
        self.batch_faults: dict[int, BatchFault] = {}
        self.anatomies: dict[Anatomy, int] = {(): 0}
        self.anatomy_ids = np.zeros(batches, np.int32)
        self.collate_seconds, self.collated_samples = 0.0, 0
        self.files_left_open = 0
        """By all the processes together."""
        self.stream_places: np.ndarray | None = None
        """For each row of a stream: the worker, and the position in that worker's stream."""
        self.digests: np.ndarray | None = None
        """For each row of a stream with several workers: hashes of the sample, its largest array and its texts."""
        self.probe = Probe()
        self.confirmation = Confirmation()
        self.trial: Trial | None = None
        self.step: StepResults | None = None
        self.limits: set[str] = set()
        """Sentences on what was not covered."""
        self.exact = True
        """Whether the samples were read in the loader's own order and number of processes."""
        self.other_draws = False
        """Whether random transforms drew other numbers than they will in the next epoch."""
        self.measures: tuple[str, ...] = ()
        """The names of those that were taken."""
        self.failed_batch: int | None = None
        """The batch at which a real epoch in this order has already failed."""
        self.breakdown: Fault | None = None
        """What ended a reading process for good, so that some batches were not read."""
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
        for batch, outcome in chunk.batches.items():
            if isinstance(outcome, BatchFault):
                self.batch_state[batch], self.batch_faults[batch] = State.FAILED, outcome
            elif outcome is not None:
                self.batch_state[batch] = State.FINE
                self.anatomy_ids[batch] = self.anatomies.setdefault(outcome, len(self.anatomies))
        if chunk.digests and self.digests is not None:
            self.digests[list(chunk.digests)] = list(chunk.digests.values())
        self.faults |= chunk.faults
        self.rejected |= chunk.rejected
        self.caught |= chunk.caught
        if chunk.files:
            self.files.absorb(chunk.files)
        for name, records in chunk.observed.items():
            self.observed.setdefault(name, {}).update(records)
        for name, records in chunk.by_batch.items():
            self.by_batch.setdefault(name, {}).update(records)
        self.failed_measures |= chunk.failed_measures
        self.collate_seconds += chunk.collate_seconds
        self.collated_samples += chunk.collated_samples
        self.limits |= chunk.gaps

    def end_shard(self, end: ShardEnd) -> None:
        self.files_left_open += end.files_left_open
        self.other_draws |= end.other_draws
        self.plan = replace(self.plan, cut=self.plan.cut or end.cut, single_use=self.plan.single_use or end.single_use)

    def extend(self, plan: Plan) -> None:
        """Take a plan that has further batches."""
        self.plan, batches = plan, len(plan.starts) - 1
        self.batch_state, self.anatomy_ids = resized(self.batch_state, batches), resized(self.anatomy_ids, batches)

    def forget(self, rows: np.ndarray) -> None:
        """Make these rows, given as a mask, and the batches that hold them unread again."""
        self.state[rows] = State.UNREAD
        self.files.spans[rows[: len(self.files.spans)]] = 0
        self.batch_state[np.searchsorted(self.plan.starts, np.flatnonzero(rows[self.plan.draws]), "right") - 1] = 0
        self.batch_faults = {batch: fault for batch, fault in self.batch_faults.items() if self.batch_state[batch]}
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
        if batches > len(self.batch_state):
            batches = max(batches, 2 * len(self.batch_state))
            self.batch_state, self.anatomy_ids = (
                resized(self.batch_state, batches),
                resized(self.anatomy_ids, batches),
            )

    def selected(self, rows: np.ndarray, batches: np.ndarray) -> "Scan":
        """A copy with these rows and batches, both sorted, numbered anew. The plan is left to the caller."""
        other = copy.copy(self)
        other.state, other.seconds = self.state[rows], self.seconds[rows]
        other.digests = None if self.digests is None else self.digests[rows]
        other.columns = {name: self.columns[name].selected(rows) for name in self.fields()}
        other.batch_state, other.anatomy_ids = self.batch_state[batches], self.anatomy_ids[batches]
        other.anatomies, other.limits = dict(self.anatomies), set(self.limits)
        other.batch_faults = _renumbered(self.batch_faults, batches)
        other.faults, other.rejected = _renumbered(self.faults, rows), _renumbered(self.rejected, rows)
        other.files, other.caught = self.files.selected(rows), _renumbered(self.caught, rows)
        other.observed = {name: _renumbered(records, rows) for name, records in self.observed.items()}
        other.by_batch = {name: _renumbered(records, batches) for name, records in self.by_batch.items()}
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
        return {batch: records[0] for batch, records in sorted(self.by_batch.get(measure.name, {}).items())}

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
        return bool(self.finished and not self.breakdown and self.fine.any() and not self.state.all())

    @property
    def is_whole(self) -> bool:
        """Whether every sample of an epoch was read without a fault."""
        return self.finished and not (self.plan.cut or self.faults)

    @property
    def fine(self) -> np.ndarray:
        return self.state == State.FINE

    @property
    def made(self) -> np.ndarray:
        """For each batch, whether it was collated."""
        made = self.batch_state == State.FINE
        made[[number for number, failed in self.batch_faults.items() if failed.stage == "step"]] = True
        return made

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

    def indices(self, rows: Any) -> list[Any]:
        return self.plan.keys.indices[np.sort(np.asarray(rows, np.intp))].tolist()

    def rank_of(self, batch: int) -> tuple[int | None, int]:
        """The rank that gets a batch, if there are ranks, and the batch's number there."""
        found = ((rank, share.batches.index(batch)) for rank, share in enumerate(self.ranks) if batch in share.batches)
        return next(found, (None, batch))

    def batch_name(self, batch: int) -> str:
        rank, number = self.rank_of(batch)
        return f"batch {number}" if rank is None else f"batch {number} of rank {rank}"

    def anatomy(self, batch: int) -> Anatomy:
        return list(self.anatomies)[self.anatomy_ids[batch]]

    def confirmed(self, topic: Topic, rows: np.ndarray) -> np.ndarray:
        """Those of the rows whose fault did not turn out to be random."""
        return rows[~np.isin(rows, list(self.confirmation.chance.get(topic, ())))]

    def epoch_faults(self) -> dict[int, BatchFault]:
        return {batch: fault for batch, fault in sorted(self.batch_faults.items()) if batch < self.plan.epoch_batches}

    def in_batches(self, chosen: np.ndarray) -> np.ndarray:
        """For each row, whether it is in one of the epoch's batches that are chosen."""
        found = np.zeros(len(self.state), bool)
        found[self.plan.epoch_draws[np.repeat(chosen[: self.plan.epoch_batches], self.plan.sizes)]] = True
        return found


def _renumbered(by_number: dict[int, Any], kept: np.ndarray) -> dict[int, Any]:
    numbers = np.intersect1d(np.fromiter(by_number, int, len(by_number)), kept).tolist() if by_number else []
    return dict(zip(np.searchsorted(kept, numbers).tolist(), map(by_number.get, numbers), strict=True))
