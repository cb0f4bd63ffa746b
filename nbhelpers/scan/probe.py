"""Reads a few samples in a child, to learn what a read costs, whether it is random, and what it changes."""

import gc
import itertools
import math
import os
import time
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.loaders.resources import attributes, resources_of
from nbhelpers.loaders.spec import length_of
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.measure.hashes import digests_of
from nbhelpers.model.records import Fault, Field, Randomness, ReadCost, SideEffects
from nbhelpers.process import files
from nbhelpers.process.randomness import RandomState, draws_between, preserved
from nbhelpers.scan.origin import hops_to
from nbhelpers.scan.reader import Key, Reader, attempt

SECONDS = 0.05
"""Once reading has taken this long, two samples are enough."""
WAIT_SECONDS, BUSY_SHARE = 0.002, 0.3
DRAWS, DRAW_SECONDS = 48, 1.0
Digests = dict[Field, int]


class FirstRead(NamedTuple):
    row: int
    fault: Fault | None


class Probed(NamedTuple):
    cost: ReadCost
    randomness: Randomness
    side_effects: SideEffects
    draws: Sequence[tuple[int, Digests]] = ()
    """Repeated reads of a random dataset, in order, to compare with another worker's."""


class Probe:
    """Reads each sample once, which is all that a stream allows."""

    def __init__(self, reader: Reader, compares_workers: bool) -> None:
        self.reader, self.dataset, self.compares_workers = reader, reader.spec.dataset, compares_workers
        self.resources = resources_of(self.dataset)
        self.held: dict[int, tuple[Any, Digests]] = {}
        """By row, each good sample and its digests at the time of reading."""

    def run(self, keys: Sequence[Key]) -> Generator[FirstRead, None, Probed]:
        generators, held = self.resources.generators, self.held
        before = RandomState.capture(generators)
        seconds, busy, draws = list[float](), list[float](), set[tuple[int, ...] | None]()
        for key in keys:
            self._before_first_read(key)
            state, start, processor_start = RandomState.capture(generators), time.perf_counter(), time.process_time()
            sample, fault = self.reader.read(key)
            if not fault:
                held[key.row] = sample, _digests(sample)
            seconds.append(time.perf_counter() - start)
            busy.append(time.process_time() - processor_start)
            if not fault and None not in draws:
                draws.add(draws_between(state, RandomState.capture(generators), generators))
            yield FirstRead(key.row, fault)
            # Workers that are compared have to read the same samples, however long that takes.
            if len(held) >= 2 and sum(seconds) > SECONDS and not self.compares_workers:
                break
        overwritten = [name for sample, first in held.values() for name in _changed(first, _digests(sample))]
        cost = ReadCost(
            seconds=float(np.median(seconds)) if seconds else 0.0,
            waits=min(seconds, default=0) > WAIT_SECONDS and bool(np.median(busy) < BUSY_SHARE * np.median(seconds)),
            sample_bytes=max((attempt(_bytes_in, sample)[0] or 0 for sample, _ in held.values()), default=0),
        )
        randomness = Randomness(RandomState.capture(generators) != before, draws.pop() if len(draws) == 1 else None)
        moved = () if self.resources.process_locks else files.moved_since_fork()
        return Probed(cost, randomness, SideEffects(tuple(dict.fromkeys(overwritten)), moved_files=moved))

    def _before_first_read(self, key: Key) -> None:
        pass


class _SecondRead(NamedTuple):
    varying: Sequence[Field] = ()
    drifting: Sequence[Field] = ()
    fault: Fault | None = None


class IndexedProbe(Probe):
    """Also reads each sample again, which shows random fields, reads that change the data, and leaked files."""

    def run(self, keys: Sequence[Key]) -> Generator[FirstRead, None, Probed]:
        self._stored_at_first: dict[int, Digests] = {}
        cost, randomness, effects, _ = yield from super().run(keys)
        good, open_before = [key for key in keys if key.row in self.held], Counter(files.open_paths())
        again = [self._second_read(key) for key in good]
        varying = tuple(dict.fromkeys(name for read in again for name in read.varying))
        randomness = replace(randomness, varying=varying)
        if varying and len(resources_of(self.dataset).generators) > len(self.resources.generators):
            randomness = replace(randomness, random=True, draws=None)  # the dataset creates a generator on first use
        effects = replace(
            effects,
            drifting=tuple(dict.fromkeys(name for read in again for name in read.drifting)),
            second_read=next((read.fault for read in reversed(again) if read.fault), None),
        )
        if good and len(reopened := _opened_again(open_before)) >= len(good):
            leaked = tuple(reopened[: len(reopened) // len(good)])
            effects = replace(effects, leaked_files=leaked, file_limit=files.open_file_limit())
        draws = self._draws(good[:2]) if randomness.is_random and self.compares_workers else ()
        return Probed(cost, randomness, effects, draws)

    def _before_first_read(self, key: Key) -> None:
        self._stored_at_first[key.row] = self._stored(key)

    def _second_read(self, key: Key) -> _SecondRead:
        sample, first = self.held[key.row]
        held_before, stored_before = _digests(sample), self._stored(key)
        second, fault = self.reader.read(key)
        if fault:
            return _SecondRead(fault=fault if self._stored_at_first[key.row] != stored_before else None)
        varying = _changed(first, _digests(second))
        if not varying or (_digests(sample) == held_before and self._stored(key) == stored_before):
            return _SecondRead(varying)
        # A cache or a scratch buffer changes the dataset too. Only drift makes two equally seeded reads differ.
        with preserved(self.resources.generators):
            third = _digests(self.reader.read(key)[0])
        return _SecondRead(varying, _changed(third, _digests(self.reader.read(key)[0])))

    def _draws(self, keys: list[Key]) -> list[tuple[int, Digests]]:
        deadline, draws = time.monotonic() + DRAW_SECONDS, []
        for key in itertools.islice(itertools.cycle(keys), DRAWS):
            draws.append((key.row, _digests(self.reader.read(key)[0])))
            if len(draws) >= 6 and time.monotonic() > deadline:
                break
        return draws

    def _stored(self, key: Key) -> Digests:
        """What the innermost dataset keeps for this key in its lists and arrays."""
        dataset, index = hops_to(self.dataset, key.value)[-1]
        size, stores = length_of(dataset), [dataset, *attributes(dataset).values()]
        stores += [
            inner for store in stores[1:] if type(store) in (tuple, dict) and len(store) < 8 for inner in _inside(store)
        ]
        kinds = (list, dict, np.ndarray, torch.Tensor)
        kept = [store for store in stores if type(store) in kinds and length_of(store) == size]
        return _digests({str(place): attempt(store.__getitem__, index)[0] for place, store in enumerate(kept)})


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
