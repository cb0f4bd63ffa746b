"""Reads suspects again, alone, to tell a bad sample from a fault that strikes at random or that we caused."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.base import Measure
from nbhelpers.measure.statistics import values_of
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import PHASE, TASK, Aborted, Phase, Slot
from nbhelpers.process.randomness import reseed
from nbhelpers.scan.needs import Reading, Rereads, Suspicion
from nbhelpers.scan.pairing import Pairs
from nbhelpers.scan.pipeline import StepTiming, Tracing, steps_in
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader
from nbhelpers.scan.slow import Retiming, slow_rows
from nbhelpers.scan.table import Scan, Topic

FIRST_READS, MORE_READS = 2, 24
MOST_SUSPECTS = {"hang": 4, "crash": 16}
MAX_SUSPECTS = 200
MAX_TRACED, MAX_TIMED = 4, 16
MIN_BUDGET_SECONDS = 2.0
FALSE_BLAME_CHANCE = 1e-3


@dataclass(frozen=True)
class Rereading:
    """A job that reads each of (number, key) with fresh random seeds, and yields (number, reading)."""

    context: WorkerContext
    reads: list[tuple[int, Any]]
    measures: Sequence[Measure] = ()

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, Reading]]:
        with self.context.entered(spec, slot):
            read = sample_reader(spec)
            reseed(self.reads[0][0], resources_of(spec.dataset).generators)
            slot[PHASE] = Phase.READ
            for number, key in self.reads:
                slot[TASK] = number
                sample, fault = attempt(read, key)
                yield number, None if fault else attempt(values_of, sample, self.measures)[0] or {}


class Confirmer:
    def __init__(self, scan: Scan, executor: Executor, timeout: float) -> None:
        self.scan, self.executor, self.timeout = scan, executor, timeout
        self.readings: dict[int, list[Reading]] = defaultdict(list)
        self._numbered = 0
        self._measures: list[Measure] = []
        self._budget = max(MIN_BUDGET_SECONDS, float(scan.seconds.sum()) / 4)

    def confirm(self, suspicions: list[Suspicion]) -> dict[Topic, set[int]]:
        """The rows of each topic that are not to blame."""
        probe = self.scan.probe
        self._measures = list({each.name: each for suspicion in suspicions for each in suspicion.measures}.values())
        # Where a read changes the data, only the first read of a fresh process counts.
        once = bool(probe.drifting or probe.second_read)
        first = {suspicion.topic: self._chosen(suspicion, FIRST_READS, 32) for suspicion in suspicions}
        self._read({row: 1 if once or topic[0] == "hang" else FIRST_READS for topic in first for row in first[topic]})
        chance = {}
        for suspicion in suspicions:
            checked = first[suspicion.topic]
            if all(self._hits(suspicion, row) == len(self.readings[row]) for row in checked):
                continue
            if not once and suspicion.topic[0] not in MOST_SUSPECTS:
                checked = self._chosen(suspicion, MORE_READS, MAX_SUSPECTS)
                self._read({row: MORE_READS - len(self.readings[row]) for row in checked})
            chance[suspicion.topic] = self._cleared(suspicion, checked)
        return chance

    def _chosen(self, suspicion: Suspicion, reads: int, most: int) -> list[int]:
        seconds = max(float(self.scan.seconds[suspicion.rows].mean()), 1e-6)
        most = MOST_SUSPECTS.get(suspicion.topic[0], max(3, min(most, int(self._budget / reads / seconds))))
        if suspicion.topic[0] in MOST_SUSPECTS and self.executor.startup_seconds > 1:
            most = 2  # each costs a new process
        rows = np.sort(suspicion.rows)
        return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)].tolist()

    def _hits(self, suspicion: Suspicion, row: int) -> int:
        return sum(map(suspicion.shows_in, self.readings[row]))

    def _cleared(self, suspicion: Suspicion, checked: list[int]) -> set[int]:
        """A sample is to blame if it has the fault every time, or far more often than the dataset as a whole."""
        rate = min(1.0, (len(suspicion.rows) + 2) / np.count_nonzero(self.scan.state))
        blamed = set()
        for row in checked:
            hits, reads = self._hits(suspicion, row), len(self.readings[row])
            tail = sum(math.comb(reads, k) * rate**k * (1 - rate) ** (reads - k) for k in range(hits, reads + 1))
            if hits == reads or (hits >= 3 and tail < FALSE_BLAME_CHANCE / len(checked)):
                blamed.add(row)
        unchecked_are_like_most = set() if len(blamed) > len(checked) / 2 else set(suspicion.rows.tolist())
        return (set(checked) | unchecked_are_like_most) - blamed

    def _read(self, times: dict[int, int]) -> None:
        rows = [row for turn in range(max(times.values(), default=0)) for row in times if turn < times[row]]
        row_of = dict(enumerate(rows, start=self._numbered))
        self._numbered += len(rows)
        reads = list(zip(row_of, self.scan.plan.keys.to_read(rows), strict=True))
        hanging = {row for row in times if row in self.scan.faults and self.scan.faults[row].kind == "hang"}
        # Each hang gets a job of its own, so that they time out side by side.
        shares = [[read for read in reads if row_of[read[0]] not in hanging]]
        shares += [[read] for read in reads if row_of[read[0]] in hanging]
        jobs = deque(Rereading(WorkerContext.of(self.scan.plan), share, self._measures) for share in shares if share)
        for job, message in self.executor.run(jobs, self.timeout):
            if not isinstance(message, Aborted):
                self.readings[row_of[message[0]]].append(message[1])
            elif message.phase == Phase.READ:
                self.readings[row_of[message.task]].append(None)
                if rest := [read for read in job.reads if read[0] > message.task]:
                    jobs.append(replace(job, reads=rest))


def confirm(scan: Scan, spec: LoaderSpec, executor: Executor, timeout: float, rereads: Rereads) -> None:
    context, confirmation = WorkerContext.of(scan.plan), scan.confirmation
    suspicions = list(rereads.suspicions) if scan.fine.any() else []
    confirmation.chance = Confirmer(scan, executor, timeout).confirm(suspicions)
    if rereads.typical is None:
        return
    typical = [rereads.typical]
    confirmation.typical, [key] = typical[0], scan.plan.keys.to_read(typical)
    jobs: deque[Any] = deque()
    partners = {pair.row: rereads.typical if pair.beside is None else pair.beside for pair in rereads.pairs}
    for partner, partner_key in _keys(scan, list(dict.fromkeys(partners.values()))).items():
        rows = [row for row in partners if partners[row] == partner]
        jobs.append(Pairs(context, partner_key, _keys(scan, rows), int(scan.plan.sizes.max())))
    suspects = [scan.lasting(topic, rows)[:1] for topic, rows, *_ in suspicions if topic[0] not in ("crash", "hang")]
    traced = [row for rows in suspects for row in rows.tolist()][:MAX_TRACED]
    if steps_in(spec.dataset, key):
        fine = np.flatnonzero(scan.fine)
        jobs.append(StepTiming(context, [key, *scan.plan.keys.to_read(fine[:: -(-len(fine) // MAX_TIMED)])]))
        jobs += [Tracing(context, _keys(scan, typical + traced))] if traced else []
    if rows := slow_rows(scan):
        jobs.append(Retiming(context, _keys(scan, rows)))
    results: dict[type, Any] = {
        Pairs: confirmation.pairings,
        Tracing: confirmation.steps,
        Retiming: confirmation.slow,
        StepTiming: confirmation.shares,
    }
    for job, message in executor.run(jobs, timeout):
        if not isinstance(message, Aborted):
            results[type(job)].update([message])


def _keys(scan: Scan, rows: list[int]) -> dict[int, Any]:
    return dict(zip(rows, scan.plan.keys.to_read(rows), strict=True))
