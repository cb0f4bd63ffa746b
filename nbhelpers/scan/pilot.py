"""Reads a few samples before the sweep: some of them twice, and up to 64 to settle what each field is.

Reading twice shows what one pass cannot: whether reading is random, or changes the data.
"""

import gc
import itertools
import math
import os
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.loaders.keys import Keys
from nbhelpers.loaders.resources import attributes, resources_of
from nbhelpers.loaders.spec import LoaderSpec, length_of
from nbhelpers.measure.as_loaded import LoadObserver
from nbhelpers.measure.base import Measures, Observer
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.measure.hashes import digests_of
from nbhelpers.measure.plan import MeasurePlan, outline
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Fault, Field, Randomness, ReadCost, Setup, SideEffects
from nbhelpers.process import files
from nbhelpers.process.executors import Children, Executor
from nbhelpers.process.jobs import PHASE, Phase, Slot
from nbhelpers.process.randomness import RandomState, draws_between, preserved
from nbhelpers.scan.batches import BatchRecorder
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.columns import Column
from nbhelpers.scan.files.fingerprints import sizes_would_collide
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.origin import hops_to
from nbhelpers.scan.plan import ENDLESS_LIMIT, Plan
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt
from nbhelpers.scan.table import Scan

SAMPLES = 6
SECONDS = 0.05
"""Past this, two samples are enough."""
WAIT_SECONDS, BUSY_SHARE = 0.002, 0.3
MAX_DEATHS = 3
PILOT_SAMPLES, PILOT_SECONDS, LEAST_IN_A_PILOT = 64, 0.05, 16
LEAST_FOR_A_PILOT = 256
"""A smaller dataset is measured in full, which costs less than a pilot."""
LEAST_TO_TIME_COLLATING, COLLATED = 2000, 8
DRAWS = 48
DRAW_SECONDS = 1.0
Digests = dict[Field, int]


class FirstRead(NamedTuple):
    row: int
    fault: Fault | None


class Probed(NamedTuple):
    cost: ReadCost
    randomness: Randomness
    side_effects: SideEffects
    draws: list[tuple[int, Digests]]
    """(row, digests) of each read of a random dataset, in order, to compare with another worker's."""


class CollateTime(NamedTuple):
    seconds: float
    """For one sample."""


def spread_rows(plan: Plan, count: int) -> list[int]:
    """The first draw, then others. However few are taken, they come from all over the epoch."""
    places = (np.arange(2 * count) * 0.618 % 1 * len(plan.draws)).astype(int)
    return list(dict.fromkeys(plan.draws[places].tolist()))[:count] if len(plan.draws) else []


@dataclass(frozen=True)
class Piloting:
    """A job. For a stream, the keys only count the samples to read."""

    context: WorkerContext
    keys: dict[int, Any]
    """Of the samples to read twice."""
    compares_workers: bool = False
    measured: Sequence[Key] = ()
    measures: Measures = ()
    times_collating: bool = False

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[FirstRead | Probed | Chunk | CollateTime]:
        with self.context.entered(spec, slot) as reader:
            probed = yield from _Prober(reader, self.keys).run(self.compares_workers)
            is_quick = probed.cost.seconds * LEAST_IN_A_PILOT < PILOT_SECONDS
            if self.measured and is_quick and not probed.side_effects.changes_data:
                yield self._measure(reader)
                yield from self._time_collating(reader) if self.times_collating else ()

    def _time_collating(self, reader: Reader) -> Iterator[CollateTime]:
        """Padding lists of tokens takes far longer than reading them. A fault here is left for the sweep to find."""
        keys = [Key(place, key.value) for place, key in enumerate(self.measured)][:COLLATED]
        samples, fault = reader.read_batch(keys[: reader.spec.setup.batch_size])
        reader.slot[PHASE] = Phase.COLLATE
        if not fault and not reader.collate(samples)[1]:  # the first call may import modules
            start = time.perf_counter()
            reader.collate(samples)
            yield CollateTime((time.perf_counter() - start) / len(keys[: reader.spec.setup.batch_size]))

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


class _SecondRead(NamedTuple):
    varying: Sequence[Field] = ()
    drifting: Sequence[Field] = ()
    fault: Fault | None = None


class _Prober:
    def __init__(self, reader: Reader, keys: dict[int, Any]) -> None:
        self.spec, self.reader, self.keys = reader.spec, reader, keys
        self.resources = resources_of(self.spec.dataset)

    def read(self, row: int) -> tuple[Any, Fault | None]:
        return self.reader.read(Key(row, self.keys[row]))

    def run(self, compares_workers: bool) -> Generator[FirstRead | Probed, None, Probed]:
        before = RandomState.capture(self.resources.generators)
        held: dict[int, tuple[Any, Digests, Digests]] = {}
        seconds: list[float] = []
        busy: list[float] = []
        draws: set[tuple[int, ...] | None] = set()
        generators = self.resources.generators
        for row in self.keys:
            stored, state = self._stored(row), RandomState.capture(generators)
            start, processor_start = time.perf_counter(), time.process_time()
            sample, fault = self.read(row)
            if not fault:
                held[row] = sample, _digests(sample), stored
            seconds.append(time.perf_counter() - start)
            busy.append(time.process_time() - processor_start)
            if not fault and None not in draws:
                draws.add(draws_between(state, RandomState.capture(generators), generators))
            yield FirstRead(row, fault)
            # Both workers have to read the same samples, whatever the clock says.
            if len(held) >= 2 and sum(seconds) > SECONDS and not compares_workers:
                break
        overwritten = [name for sample, first, _ in held.values() for name in _changed(first, _digests(sample))]
        cost = ReadCost(
            seconds=float(np.median(seconds)) if seconds else 0.0,
            waits=min(seconds, default=0) > WAIT_SECONDS and bool(np.median(busy) < BUSY_SHARE * np.median(seconds)),
            sample_bytes=max((attempt(_bytes_in, sample)[0] or 0 for sample, _, _ in held.values()), default=0),
        )
        randomness = Randomness(RandomState.capture(generators) != before, draws.pop() if len(draws) == 1 else None)
        moved = () if self.resources.process_locks else files.moved_since_fork()
        probed = Probed(cost, randomness, SideEffects(tuple(dict.fromkeys(overwritten)), moved_files=moved), [])
        if self.spec.setup.rereadable:
            probed = self._read_again(probed, held)
            if probed.randomness.is_random and compares_workers:
                probed = probed._replace(draws=self._draws(list(held)))
        yield probed
        return probed

    def _read_again(self, probed: Probed, held: dict[int, tuple[Any, Digests, Digests]]) -> Probed:
        open_before = Counter(files.open_paths())
        seconds = [self._second_read(row, *first) for row, first in held.items()]
        varying = tuple(dict.fromkeys(name for second in seconds for name in second.varying))
        randomness = replace(probed.randomness, varying=varying)
        if varying and len(resources_of(self.spec.dataset).generators) > len(self.resources.generators):
            randomness = replace(randomness, random=True, draws=None)  # the first read has made a generator
        effects = replace(
            probed.side_effects,
            drifting=tuple(dict.fromkeys(name for second in seconds for name in second.drifting)),
            second_read=next((second.fault for second in reversed(seconds) if second.fault), None),
        )
        if held and len(reopened := _opened_again(open_before)) >= len(held):
            leaked = tuple(reopened[: len(reopened) // len(held)])
            effects = replace(effects, leaked_files=leaked, file_limit=files.open_file_limit())
        return probed._replace(randomness=randomness, side_effects=effects)

    def _second_read(self, row: int, sample: Any, first: Digests, stored: Digests) -> _SecondRead:
        held_before, stored_before = _digests(sample), self._stored(row)
        second, fault = self.read(row)
        if fault:
            return _SecondRead(fault=fault if stored != stored_before else None)
        varying = _changed(first, _digests(second))
        if not varying or (_digests(sample) == held_before and self._stored(row) == stored_before):
            return _SecondRead(varying)
        # A cache or a scratch buffer also changes the dataset. Only drift goes on with the random state held fixed.
        with preserved(self.resources.generators):
            third = _digests(self.read(row)[0])
        return _SecondRead(varying, _changed(third, _digests(self.read(row)[0])))

    def _draws(self, rows: list[int]) -> list[tuple[int, Digests]]:
        deadline = time.monotonic() + DRAW_SECONDS
        draws: list[tuple[int, Digests]] = []
        for row in itertools.islice(itertools.cycle(rows[:2]), DRAWS):
            draws.append((row, _digests(self.read(row)[0])))
            if len(draws) >= 6 and time.monotonic() > deadline:
                break
        return draws

    def _stored(self, row: int) -> Digests:
        """What the innermost dataset keeps for this key in its lists and arrays."""
        if self.spec.setup.stream:
            return {}
        dataset, key = hops_to(self.spec.dataset, self.keys[row])[-1]
        size = length_of(dataset)
        stores = [dataset, *attributes(dataset).values()]
        stores += [
            inner for store in stores[1:] if type(store) in (tuple, dict) and len(store) < 8 for inner in _inside(store)
        ]
        kinds = (list, dict, np.ndarray, torch.Tensor)
        kept = [store for store in stores if type(store) in kinds and length_of(store) == size]
        return _digests({str(place): attempt(store.__getitem__, key)[0] for place, store in enumerate(kept)})


def _opened_again(before: Counter[str]) -> list[str]:
    """A cache of handles opens each file once, so only a file that was open already shows a leak."""
    if Counter(files.open_paths()) - before:
        gc.collect()
    return [os.path.basename(path) for path in (Counter(files.open_paths()) - before).elements() if path in before]


def _bytes_in(sample: Any) -> int:
    """Roughly: four for each number."""
    return sum(4 * math.prod(part.form.shape) for part in anatomy_of(sample) if not part.form.is_container)


def _inside(store: Any) -> Any:
    return store.values() if isinstance(store, dict) else store


def _digests(sample: Any) -> Digests:
    return attempt(digests_of, sample)[0] or {}


def _changed(before: Digests, after: Digests) -> list[Field]:
    return [name for name, digest in before.items() if after.get(name) != digest]


def cloned_fields(one: Probed, other: Probed) -> tuple[Field, ...]:
    """Random fields for which two processes drew the very same sequence."""
    pairs = list(zip(one.draws, other.draws, strict=False))
    if not pairs or not one.randomness.random:
        return ()
    cloned = []
    for name in pairs[0][0][1]:
        ours, theirs = ([(row, digests.get(name)) for row, digests in side] for side in zip(*pairs, strict=True))
        # Two rows are read in turn. The more often a row's value changes, the less likely a match is by chance.
        changes = sum(earlier != later for earlier, later in zip(ours, ours[2:], strict=False))
        fresh = len(set(ours)) == len(ours)
        if ours == theirs and (changes >= 6 or (fresh and changes >= 4)):
            cloned.append(name)
    return tuple(cloned)


@dataclass
class Pilot:
    """How the first few reads went."""

    cost: ReadCost = field(default_factory=ReadCost)
    randomness: Randomness = field(default_factory=Randomness)
    side_effects: SideEffects = field(default_factory=SideEffects)
    faults: dict[int, Fault] = field(default_factory=dict)
    readable: bool = False
    measured: Chunk | None = None

    def copy_to(self, scan: Scan) -> None:
        scan.cost, scan.randomness, scan.side_effects = self.cost, self.randomness, self.side_effects

    @property
    def deaths(self) -> dict[int, Fault]:
        return {row: fault for row, fault in self.faults.items() if fault.kind != "raise"}

    @property
    def is_empty_stream(self) -> bool:
        return not self.readable and 0 in self.faults and self.faults[0].ends_epoch_quietly


def run_pilot(executor: Executor, setup: Setup, plan: Plan, timeout: float, measures: Measures | None = None) -> Pilot:
    """It goes on past samples that kill it. Where draws could repeat, it also plays another worker and epoch."""
    count = SAMPLES if measures is None or (setup.rereadable and len(plan.keys) < LEAST_FOR_A_PILOT) else PILOT_SAMPLES
    rows = spread_rows(plan, count) if setup.rereadable else list(range(count))
    listed = list(map(Key, rows, plan.keys.to_read(rows) if setup.rereadable else rows))
    keys, measured = dict(listed[:SAMPLES]), listed[SAMPLES:]
    context = WorkerContext.of(plan)
    other_worker = WorkerContext.of(plan, 1) if setup.num_workers > 1 else None
    # Persistent workers go on drawing where the last epoch ended.
    restarts = setup.num_workers and not setup.persistent
    other_epoch = replace(context, base_seed=plan.base_seed // 2 + 1) if restarts else None
    others = [] if setup.stream else [other for other in (other_worker, other_epoch) if other]
    first = Piloting(context, keys, bool(others))
    # In this process, a collate function that keeps state would see the further calls.
    is_timed = bool(setup.collate and setup.batched and setup.rereadable) and isinstance(executor, Children)
    is_timed &= len(plan.draws) >= LEAST_TO_TIME_COLLATING
    jobs = deque(
        [
            replace(first, measured=measured, measures=measures or (), times_collating=is_timed),
            *(replace(first, context=other) for other in others[:1]),
        ]
        if keys
        else []
    )
    result, finished, collate_seconds = Pilot(), {}, 0.0
    for job, message in executor.run(jobs, timeout):
        if isinstance(message, Probed):
            finished[job.context] = message
            if job.context == context and message.draws:  # only a random dataset is worth a third process
                jobs.extend(replace(job, context=other, measured=()) for other in others[1:])
        elif isinstance(message, Chunk):
            result.measured = message
        elif isinstance(message, CollateTime):
            collate_seconds = message.seconds
        elif isinstance(message, FirstRead):
            result.readable |= message.fault is None
            result.faults.update({message.row: message.fault} if message.fault else {})
        elif message.phase == Phase.BOOT:
            result.faults[-1] = message.fault._replace(kind="raise")
        elif message.phase == Phase.READ and setup.rereadable:
            row = measured[message.item].row if job.context in finished else message.item
            result.faults[row] = message.fault
            if len(result.deaths) < MAX_DEATHS and job.context not in finished:
                jobs.append(replace(job, keys={row: key for row, key in job.keys.items() if row != message.item}))
    if first.context in finished:
        cloned, repeated = (
            cloned_fields(finished[context], finished[other]) if other in finished else ()
            for other in (other_worker, other_epoch)
        )
        cost, randomness, result.side_effects, _ = finished[context]
        result.cost = replace(cost, collate_seconds=collate_seconds)
        result.randomness = replace(randomness, cloned=cloned, repeated=repeated)
    return result


def plan_after(pilot: Pilot, scan: Scan, needs: Needs) -> MeasurePlan:
    """`scan` is the one to come. Without enough samples in the pilot, everything is measured."""
    chunk = pilot.measured
    if chunk is None or len(chunk.rows) - len(chunk.faults) < LEAST_IN_A_PILOT:
        return MeasurePlan(needs.measures)
    measured = scan_of(chunk, scan.setup)
    roles = {
        (name, outline(measured.columns[name].commonest())): found.role
        for name, found in needs.roles(measured).items()
        if _is_telling(measured.columns[name])
    }
    measures = [
        each
        for each in needs.measures
        if not isinstance(each, Observer) or each.is_needed([*itertools.chain(*measured.observations(each).values())])
    ]
    for observer in [each for each in measures if isinstance(each, LoadObserver)]:
        records = [*itertools.chain(*measured.observations(observer).values())]
        spared = observer.stands_in_for(records, int(measured.fine.sum()))
        measures = [each for each in measures if each not in spared]
    return MeasurePlan(measures, roles, sizes_would_collide(measured.files, len(scan.state) or ENDLESS_LIMIT))


def scan_of(chunk: Chunk, setup: Setup) -> Scan:
    """A scan of a chunk whose rows count from 0."""
    rows = np.arange(len(chunk.rows))
    scan = Scan(setup, Plan(Keys(rows), rows, np.array([0, len(rows)]), 1))
    scan.absorb(chunk)
    return scan


def _is_telling(column: Column) -> bool:
    """A mask that is mostly empty cannot be told from a blank picture."""
    ranges = column.results(RANGE)
    return ranges is not None and bool(np.mean(ranges["low"] < ranges["high"]) >= 0.5)
