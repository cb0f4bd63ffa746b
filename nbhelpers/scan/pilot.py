"""Reads a few samples before the sweep: it probes the first six, and measures up to 64 to settle each field's role."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.base import Measures
from nbhelpers.measure.plan import MeasurePlan
from nbhelpers.model.records import Fault, Randomness, ReadCost, SideEffects
from nbhelpers.process.executors import Children, Executor, run_alone
from nbhelpers.process.jobs import PHASE, Aborted, Phase, Slot
from nbhelpers.scan.batches import BatchRecorder
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.probe import FirstRead, IndexedProbe, Probe, Probed, cloned_fields
from nbhelpers.scan.reader import Key, Reader, WorkerContext
from nbhelpers.scan.table import Scan

PROBED, MAX_DEATHS = 6, 3
PILOT_SAMPLES, PILOT_SECONDS, LEAST_IN_A_PILOT = 64, 0.05, 16
LEAST_FOR_A_PILOT = 256
"""A smaller dataset is measured in full, which costs less than a pilot."""
LEAST_TO_TIME_COLLATING, COLLATED = 2000, 8


class CollateTime(NamedTuple):
    seconds_per_sample: float


@dataclass(frozen=True)
class Piloting:
    """A job that probes some samples, and measures further ones if reading is quick and changes no data."""

    context: WorkerContext
    probe: type[Probe]
    probed: Sequence[Key]
    measured: Sequence[Key]
    measures: Measures
    compares_workers: bool = False
    times_collating: bool = False

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[FirstRead | Probed | Chunk | CollateTime]:
        with self.context.entered(spec, slot) as reader:
            probed = yield from self.probe(reader, self.compares_workers).run(self.probed)
            yield probed
            is_quick = probed.cost.seconds * LEAST_IN_A_PILOT < PILOT_SECONDS
            if self.measured and is_quick and not probed.side_effects.changes_data:
                yield self._measure(reader)
                yield from self._time_collating(reader) if self.times_collating else ()

    def _time_collating(self, reader: Reader) -> Iterator[CollateTime]:
        """Padding lists of tokens takes far longer than reading them. A fault here is left for the sweep to find."""
        keys = [Key(place, key.value) for place, key in enumerate(self.measured[:COLLATED])]
        samples, fault = reader.read_batch(keys := keys[: reader.spec.setup.batch_size])
        reader.slot[PHASE] = Phase.COLLATE
        if not fault and not reader.collate(samples)[1]:  # the first call may import modules
            start = time.perf_counter()
            reader.collate(samples)
            yield CollateTime((time.perf_counter() - start) / len(keys))

    def _measure(self, reader: Reader) -> Chunk:
        recorder = BatchRecorder(reader.spec, reader.slot, MeasurePlan(self.measures, hashes_files=False))
        deadline = time.monotonic() + PILOT_SECONDS
        with recorder.observing() as observed, recorder.files.recording():
            for row, key in enumerate(self.measured):
                samples, faults = recorder.read(reader.getter(), [row], [key.value], observed, {}, careful=False)
                recorder.measure_only([row], samples, faults)
                if time.monotonic() > deadline:
                    break
        return recorder.take()


@dataclass
class Pilot:
    """How the first few reads went."""

    cost: ReadCost = field(default_factory=ReadCost)
    randomness: Randomness = field(default_factory=Randomness)
    side_effects: SideEffects = field(default_factory=SideEffects)
    faults: dict[int, Fault] = field(default_factory=dict)
    """By row, with -1 for a child that could not start."""
    readable: bool = False
    measured: Chunk | None = None

    def absorb(self, message: Any) -> None:
        if isinstance(message, Probed):
            self.cost, self.randomness, self.side_effects, _ = message
        elif isinstance(message, Chunk):
            self.measured = message
        elif isinstance(message, CollateTime):
            self.cost = replace(self.cost, collate_seconds=message.seconds_per_sample)
        elif isinstance(message, FirstRead):
            self.readable |= message.fault is None
            self.faults |= {message.row: message.fault} if message.fault else {}
        elif message.phase == Phase.BOOT:
            self.faults[-1] = message.fault._replace(kind="raise")

    def copy_to(self, scan: Scan) -> None:
        scan.cost, scan.randomness, scan.side_effects = self.cost, self.randomness, self.side_effects

    @property
    def deaths(self) -> dict[int, Fault]:
        return {row: fault for row, fault in self.faults.items() if fault.kind != "raise"}


def stream_pilot(executor: Executor, scan: Scan, timeout: float, measures: Measures | None = None) -> Pilot:
    """Read the start of the first worker's stream."""
    keys = [Key(position, position) for position in range(PROBED if measures is None else PILOT_SAMPLES)]
    pilot, job = Pilot(), Piloting(WorkerContext.of(scan.plan), Probe, keys[:PROBED], keys[PROBED:], measures or ())
    for message in run_alone(executor, job, timeout):
        pilot.absorb(message)
    return pilot


def indexed_pilot(executor: Executor, scan: Scan, timeout: float, measures: Measures | None) -> Pilot:
    """Read from all over the epoch, and again as another worker and in another epoch, to see if random draws repeat."""
    setup, plan, context = scan.setup, scan.plan, WorkerContext.of(scan.plan)
    if not len(plan.draws):
        return Pilot()
    count = PROBED if measures is None or len(plan.keys) < LEAST_FOR_A_PILOT else PILOT_SAMPLES
    # Steps of the golden ratio start at the first draw, and cover the epoch evenly however few are taken.
    places = (np.arange(2 * count) * 0.618 % 1 * len(plan.draws)).astype(int)
    keys = scan.keys(list(dict.fromkeys(plan.draws[places].tolist()))[:count])
    other_worker = WorkerContext.of(plan, 1) if setup.num_workers > 1 else None
    is_reseeded = setup.num_workers and not setup.persistent  # persistent workers keep their random state
    other_epoch = replace(context, base_seed=plan.base_seed // 2 + 1) if is_reseeded else None
    others = [other for other in (other_worker, other_epoch) if other]
    # Only in a child, since extra calls would change a collate function that keeps state.
    is_timed = bool(setup.collate and setup.batched) and isinstance(executor, Children)
    is_timed &= len(plan.draws) >= LEAST_TO_TIME_COLLATING
    first = Piloting(context, IndexedProbe, keys[:PROBED], keys[PROBED:], measures or (), bool(others), is_timed)
    jobs = deque([first, *(replace(first, context=other, measured=()) for other in others[:1])])
    pilot, probed = Pilot(), {}
    for job, message in executor.run(jobs, timeout):
        if isinstance(message, Probed):
            probed[job.context] = message
            if job.context != context:
                continue
            if message.draws:  # only a random dataset is worth a third process
                jobs.extend(replace(job, context=other, measured=()) for other in others[1:])
        pilot.absorb(message)
        if isinstance(message, Aborted) and message.phase == Phase.READ:
            pilot.faults[first.measured[message.item].row if job.context in probed else message.item] = message.fault
            if len(pilot.deaths) < MAX_DEATHS and job.context not in probed:  # start again without the fatal sample
                jobs.append(replace(job, probed=[key for key in job.probed if key.row != message.item]))
    cloned, repeated = (
        cloned_fields(probed[context], probed[other]) if {context, other} <= probed.keys() else ()
        for other in (other_worker, other_epoch)
    )
    pilot.randomness = replace(pilot.randomness, cloned=cloned, repeated=repeated)
    return pilot
