"""Reads each suspect again by itself, to tell a bad sample from a random fault or one that the scan caused."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.base import Measure
from nbhelpers.measure.statistics import values_of
from nbhelpers.process.executors import Executor
from nbhelpers.process.jobs import Aborted, Phase
from nbhelpers.scan.needs import Rereads, Suspicion, Values
from nbhelpers.scan.outcomes import Topic
from nbhelpers.scan.pairing import PairWith
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt
from nbhelpers.scan.reading import Reading, readings, results_of
from nbhelpers.scan.steps import steps_at, traced
from nbhelpers.scan.table import Scan
from nbhelpers.scan.timing import seconds_if_slow, slow_rows, step_shares

FIRST_READS, MORE_READS = 2, 24
MOST_SUSPECTS = {"hang": 4, "crash": 16}
"""Few, since each of these reads costs a process."""
MAX_SUSPECTS = 200
MAX_TRACED, MAX_TIMED = 4, 16
MIN_BUDGET_SECONDS = 2.0
FALSE_BLAME_CHANCE = 1e-3


def read_values(measures: Sequence[Measure], reader: Reader, draw: tuple[int, Key]) -> Values:
    """`draw` is a seed and a key."""
    reader.reseed(draw[0])
    sample, fault = reader.read(draw[1])
    return None if fault else attempt(values_of, sample, measures)[0] or {}


def _fisher_test(hits: int, reads: int, struck: int, total: int) -> float:
    """One-sided p-value: is `hits` in a sample's `reads` a higher rate than `struck` in the dataset's `total`?"""
    faulty, fine = hits + struck, reads + total - hits - struck
    ways = sum(math.comb(faulty, count) * math.comb(fine, reads - count) for count in range(hits, reads + 1))
    return ways / math.comb(faulty + fine, reads)


class Confirmer:
    def __init__(self, scan: Scan, executor: Executor, timeout: float) -> None:
        self.scan, self.executor, self.timeout = scan, executor, timeout
        self.readings: dict[int, list[Values]] = defaultdict(list)
        self._numbered = 0
        self._total = int(np.count_nonzero(scan.state))
        self._measures: list[Measure] = []
        self._budget = max(MIN_BUDGET_SECONDS, float(scan.seconds.sum()) / 4)

    def confirm(self, suspicions: list[Suspicion]) -> dict[Topic, set[int]]:
        """For each topic, the suspects that turn out to be innocent."""
        self._measures = list({each.name: each for suspicion in suspicions for each in suspicion.measures}.values())
        # If reading changes the data, only a sample's first read in a new process says anything.
        once = self.scan.side_effects.changes_data
        first = {suspicion.topic: self._chosen(suspicion, FIRST_READS, 32) for suspicion in suspicions}
        times: dict[int, int] = {}
        for suspicion in suspicions:
            reads = 1 if once else self._first_reads(suspicion, len(first[suspicion.topic]))
            times |= {row: max(reads, times.get(row, 0)) for row in first[suspicion.topic]}
        self._read(times)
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

    def _first_reads(self, suspicion: Suspicion, suspects: int) -> int:
        """Enough reads that a random fault is unlikely to show in every one."""
        if suspicion.topic[0] == "hang":
            return 1
        if suspicion.topic[0] in MOST_SUSPECTS or not self.scan.randomness.is_random:
            return FIRST_READS
        chance = (self._struck(suspicion) / self._total) ** suspects
        enough = (reads for reads in range(FIRST_READS, MORE_READS) if chance**reads < FALSE_BLAME_CHANCE)
        return next(enough, FIRST_READS)

    def _struck(self, suspicion: Suspicion) -> int:
        """How many samples had the fault, plus a margin so that a rare random fault is not underestimated."""
        return min(len(suspicion.rows) + 2, self._total)

    def _chosen(self, suspicion: Suspicion, reads: int, most: int) -> list[int]:
        seconds = max(float(self.scan.seconds[suspicion.rows].mean()), 1e-6)
        most = MOST_SUSPECTS.get(suspicion.topic[0], max(3, min(most, int(self._budget / reads / seconds))))
        if suspicion.topic[0] in MOST_SUSPECTS and self.executor.startup_seconds > 1:
            most = 2
        rows = np.sort(suspicion.rows)
        return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)].tolist()

    def _hits(self, suspicion: Suspicion, row: int) -> int:
        return sum(map(suspicion.shows_in, self.readings[row]))

    def _cleared(self, suspicion: Suspicion, checked: list[int]) -> set[int]:
        """A sample is to blame if it has the fault every time, or far more often than the dataset as a whole."""
        struck, blamed = self._struck(suspicion), set()
        for row in checked:
            hits, reads = self._hits(suspicion, row), len(self.readings[row])
            tail = _fisher_test(hits, reads, struck, self._total)
            if hits == reads or (hits >= 3 and tail < FALSE_BLAME_CHANCE / len(checked)):
                blamed.add(row)
        # The suspects that were not read again share the verdict of the majority of those that were.
        others = set() if len(blamed) > len(checked) / 2 else set(suspicion.rows.tolist())
        return (set(checked) | others) - blamed

    def _read(self, times: dict[int, int]) -> None:
        rows = [row for turn in range(max(times.values(), default=0)) for row in times if turn < times[row]]
        draws = list(enumerate(self.scan.keys(rows), start=self._numbered))
        self._numbered += len(rows)
        hanging = {row for row in times if row in self.scan.faults and self.scan.faults[row].kind == "hang"}
        # Each hang gets a job of its own, so that they time out side by side.
        shares = [[draw for draw in draws if draw[1].row not in hanging]]
        shares += [[draw] for draw in draws if draw[1].row in hanging]
        read = partial(read_values, self._measures)
        jobs = [Reading(WorkerContext.of(self.scan.plan), read, share) for share in shares]
        for (_, key), values in results_of(self.executor, jobs, self.timeout):
            if not isinstance(values, Aborted):
                self.readings[key.row].append(values)
            elif values.phase == Phase.READ:
                self.readings[key.row].append(None)


def confirm(scan: Scan, spec: LoaderSpec, executor: Executor, timeout: float, rereads: Rereads) -> None:
    confirmation, typical = scan.confirmation, rereads.typical
    suspicions = list(rereads.suspicions) if scan.fine.any() else []
    confirmation.chance, confirmation.typical = Confirmer(scan, executor, timeout).confirm(suspicions), typical
    if typical is None:
        return

    def read(rows: list[int], function: Callable[[Reader, Key], Any]) -> dict[int, Any]:
        results = results_of(executor, readings(scan, rows, function), timeout)
        return {key.row: result for key, result in results if result is not None and not isinstance(result, Aborted)}

    partners = {pair.row: typical if pair.beside is None else pair.beside for pair in rereads.pairs}
    for partner in scan.keys(list(dict.fromkeys(partners.values()))):
        rows = [row for row in partners if partners[row] == partner.row]
        confirmation.pairings |= read(rows, PairWith(partner, int(scan.plan.sizes.max())))
    if steps_at(spec.dataset, *scan.keys([typical])):
        fine = np.flatnonzero(scan.fine)
        timed = scan.keys(fine[:: -(-len(fine) // MAX_TIMED)])
        confirmation.shares = read([typical], partial(step_shares, timed)).get(typical, {})
        suspects = [scan.confirmed(topic, rows)[:1] for topic, rows, *_ in suspicions if topic[0] not in MOST_SUSPECTS]
        if rows := [row for rows in suspects for row in rows.tolist()][:MAX_TRACED]:
            confirmation.steps = read(list(dict.fromkeys([typical, *rows])), traced)
    confirmation.slow = read(slow_rows(scan), seconds_if_slow)
