"""Reads a stream once for each of the loader's workers, and numbers its samples in the order of delivery.

While reading, sample `p` of batch `b` of worker `w` has the row `(b * workers + w) * size + p`. Workers may end at
different times, so `settled` closes the gaps afterwards.
"""

import itertools
import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import walk
from nbhelpers.measure.hashes import digest, digests_of
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import BatchFault, Fault, State
from nbhelpers.process import files, status
from nbhelpers.process.jobs import ITEM, PHASE, STOP, TASK, Aborted, Phase, Slot
from nbhelpers.scan.batches import BatchRecorder
from nbhelpers.scan.chunk import Chunk, ShardEnd
from nbhelpers.scan.reader import END, Key, StreamReader, WorkerContext, attempt
from nbhelpers.scan.table import Scan

MAX_FAULTS_IN_A_ROW = 10
DRAIN_SECONDS = 10
"""To finish a pass that writes, past the default limit. A stream may be endless."""


@dataclass(frozen=True)
class StreamShard:
    """A job that reads one worker's stream."""

    context: WorkerContext
    measures: MeasurePlan
    limit: int
    read_only: bool
    """Whether the stream cannot write, so that it is safe to start it again and look for a second epoch."""
    drains: bool = False
    fatal: tuple[int, Fault] | None = None
    """The row at which the stream killed an earlier child."""
    fatal_batch: tuple[int, BatchFault] | None = None

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Chunk | ShardEnd]:
        setup, recorder = spec.setup, BatchRecorder(spec, slot, self.measures)
        with self.context.entered(spec, slot) as reader, recorder.files.recording():
            assert isinstance(reader, StreamReader)
            open_before = files.open_for_writing()
            count, cut, ended = yield from self._batches(reader, recorder)
            reader.close()
        end = ShardEnd(cut=cut, whole_pass=ended and (not status.is_child() or files.open_for_writing() <= open_before))
        yield end
        if count and ended and self.read_only and (setup.persistent or not setup.num_workers):
            with self.context.entered(spec, slot) as reader:
                fault = reader.read(Key(0, 0))[1]
            yield ShardEnd(single_use=fault is not None and fault.ends_epoch_quietly)

    def _batches(self, reader: StreamReader, recorder: BatchRecorder) -> Generator[Chunk, None, tuple[int, bool, bool]]:
        """Return the number of samples, whether the limit was reached first, and whether the stream came to its end."""
        setup, slot, count, failures = recorder.spec.setup, recorder.slot, 0, 0
        stream, cut = reader.iterator, False
        size, workers = setup.batch_size or 1, max(setup.num_workers, 1)
        for number in itertools.count(self.context.worker, workers):
            slot[TASK], wanted = number, min(size, self.limit - count)
            samples, faults = self._read(stream, recorder, range(number * size, number * size + wanted))
            rows = list(range(number * size, number * size + len(samples)))
            count, failed_before, failures = count + len(rows), failures, failures + len(faults) if faults else 0
            if workers > 1:
                recorder.chunk.digests.update(zip(rows, map(_identity, samples), strict=True))
            known = self.fatal_batch[1] if self.fatal_batch and self.fatal_batch[0] == number else None
            if faults or len(rows) == size or (rows and not setup.drop_last):
                recorder.record(number, rows, samples, faults, known=known)
            elif rows:
                recorder.measure_only(rows, samples, {})
                recorder.chunk.batches[number] = None
            if known or len(rows) < wanted or (self.fatal and self.fatal[0] in rows):
                break
            if failures >= MAX_FAULTS_IN_A_ROW or count == self.limit:
                cut = count == self.limit and attempt(next, stream, END)[0] is not END
                break
            del samples
            recorder.files.discard()
            if recorder.is_due():
                yield from recorder.send()
        yield from recorder.send()
        if faults or known or self.fatal or (failed_before and not rows):  # a generator ends when it has raised
            return count, cut, False
        return count, cut, not cut or (self.drains and reader.drain(DRAIN_SECONDS))

    def _read(self, stream: Iterator[Any], recorder: BatchRecorder, rows: range) -> tuple[list[Any], dict[int, Fault]]:
        samples: list[Any] = []
        faults: dict[int, Fault] = {}
        recorder.slot[PHASE] = Phase.READ
        for position, row in enumerate(rows):
            if recorder.slot[STOP]:
                raise KeyboardInterrupt
            recorder.slot[ITEM], start = row, time.perf_counter()
            fatal = self.fatal is not None and self.fatal[0] == row
            if fatal:
                sample, fault = None, self.fatal and self.fatal[1]
            else:
                sample, fault = recorder.files.attempt(row, next, stream, END)
            if sample is END:
                recorder.files.end_stream(row)
                break
            samples.append(sample)
            recorder.chunk.seconds.append(time.perf_counter() - start)
            if fault:
                faults[position] = fault
            if fatal:
                break
        return samples, faults

    def after(self, death: Aborted, scan: Scan) -> "StreamShard | None":
        """A stream cannot be resumed, so its successor reads it again and stops short of what killed this one."""
        reported = death.task < len(scan.batches) and scan.batches.state[death.task] != State.UNREAD
        if not self.read_only:  # the next pass may be another one, from a cache that the first has left
            scan.sweep.breakdown = death.fault
        if not (self.fatal or self.fatal_batch or reported):
            if death.phase == Phase.READ:
                return replace(self, fatal=(death.item, death.fault))
            if death.phase == Phase.COLLATE:
                return replace(self, fatal_batch=(death.task, BatchFault("collate", death.fault)))
        if death.phase == Phase.START:
            absorb(scan, Chunk(batches={self.context.worker: BatchFault("start", death.fault)}))
        scan.sweep.breakdown = death.fault
        return None


def _identity(sample: Any) -> tuple[int, int, int]:
    digests = attempt(digests_of, sample)[0] or {}
    forms = {part.field: part.form for part, _ in attempt(lambda: list(walk(sample)))[0] or []}
    largest = max(digests, key=lambda field: math.prod(forms[field].shape), default=None)
    texts = [digest for field, digest in digests.items() if forms[field].family in ("text", "path")]
    array = digests[largest] if digests and math.prod(forms[largest].shape) > 1 else 0
    return digest(repr([*digests.values()])), array, digest(repr(texts))


def stream_shards(
    scan: Scan, limit: int, measures: MeasurePlan, read_only: bool, drains: bool = False
) -> list[StreamShard]:
    workers = max(scan.setup.num_workers, 1)
    if workers > 1:
        scan.digests = np.zeros((0, 3), np.uint64)
    shares = [(limit + workers - 1 - worker) // workers for worker in range(workers)]
    return [
        StreamShard(WorkerContext.of(scan.plan, worker), measures, share, read_only, drains)
        for worker, share in enumerate(shares)
        if share
    ]


def absorb(scan: Scan, chunk: Chunk) -> None:
    batches = max(chunk.batches, default=-1) + 1
    scan.grow(batches * (scan.setup.batch_size or 1), batches)
    scan.absorb(chunk)


def settled(scan: Scan) -> Scan:
    """A copy without gaps, whose plan lists the batches that were read."""
    size, workers = scan.setup.batch_size or 1, max(scan.setup.num_workers, 1)
    rows = np.setdiff1d(np.flatnonzero(scan.state), _after_the_last_fault(scan, size, workers))
    failed_starts = [number for number, failed in scan.batches.faults.items() if failed.stage != "read"]
    batches = np.intersect1d(np.flatnonzero(scan.batches.state), np.append(rows // size, failed_starts)).astype(int)
    draws = np.flatnonzero(np.isin(rows // size, batches)).astype(np.int32)
    starts = np.append(np.searchsorted(rows[draws] // size, batches), len(draws))
    other = scan.selected(rows, batches)
    other.plan = replace(
        scan.plan, keys=Keys(np.arange(len(rows))), draws=draws, starts=starts, epoch_batches=len(batches)
    )
    other.stream_places = np.stack([rows // size % workers, rows // size // workers * size + rows % size], axis=1)
    return other


def _after_the_last_fault(scan: Scan, size: int, workers: int) -> list[int]:
    """An iterator may raise for good once it has met a bad file. Those later errors are about no sample."""
    rows, repeats = np.flatnonzero(scan.state), list[int]()
    for own in (rows[rows // size % workers == worker] for worker in range(workers)):
        failing = own[own > own[scan.fine[own]].max(initial=-1)]
        repeats += failing[1:].tolist() if len(failing) >= MAX_FAULTS_IN_A_ROW else []
    return repeats
