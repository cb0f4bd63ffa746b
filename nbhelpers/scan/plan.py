"""Predicts the next epoch by replaying the steps with which torch starts one, on a copy of the sampler."""

import copy
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.keys import Keys, keys_of, plain
from nbhelpers.loaders.spec import LoaderSpec, length_of
from nbhelpers.model.records import Fault
from nbhelpers.process.faults import fault_of
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.process.randomness import RandomState

ENDLESS_LIMIT = 20_000
"""Samples read from a stream or a sampler that does not end where it says, or does not say."""
HARD_LIMIT = 10_000_000
MAX_PLANNED_FOR_SPREAD, LEAST_PLANNED = 20_000, 1000
"""Of a larger dataset, a spread plans only the start of the epoch."""
READS_EACH, LEAST_READS = 10, 600
"""Under a sampler that draws each sample again and again."""
IDLE_ROUNDS = 15
"""A custom sampler's reach counts as known once each key could have come up this often with no new one appearing."""
LATER_EPOCHS_SECONDS = 5
_SHUFFLING = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
_DATA = ("data_source", "dataset")
_STOCK = (*_SHUFFLING, SequentialSampler, DistributedSampler, list, tuple, range)

Order = Literal["fixed", "seeded", "global", "unpredictable"]
"""The same every epoch; from a generator of its own; from a global generator; from the operating system."""


@dataclass(frozen=True)
class Plan:
    """The batches to read: the next epoch's, then extra ones of the samples that only other epochs draw.

    A row is one distinct key. Batch `b` holds the rows `draws[starts[b]:starts[b + 1]]`.
    """

    keys: Keys
    draws: np.ndarray
    starts: np.ndarray
    epoch_batches: int
    order: Order = "fixed"
    cut: bool = False
    """Whether the limit ended it."""
    fault: Fault | None = None
    """What the sampler does after the last batch, in place of ending."""
    claimed_batches: int | None = None
    sampler_span: int | None = None
    """The length of the weights or the data source that the sampler was built on."""
    single_use: bool = False
    new_keys: bool = False
    """Whether later epochs draw composite keys, such as windows or lists of rows, that this plan lacks."""
    only_extras: bool = False
    """Whether the batches after the epoch's are a spread over a dataset that is too large to plan whole."""
    base_seed: int = 0
    random_state: RandomState | None = field(default=None, repr=False)
    """When the first sample is read."""

    def rows_of(self, batch: int) -> np.ndarray:
        return self.draws[self.starts[batch] : self.starts[batch + 1]]

    def worth_reading(self) -> np.ndarray:
        """For each batch, whether it holds a new sample, or comes before the samples have repeated many times."""
        chosen = self.starts[:-1] < max(READS_EACH * len(self.keys), LEAST_READS)
        if not chosen.all():
            chosen[np.searchsorted(self.starts, np.unique(self.draws, return_index=True)[1], "right") - 1] = True
        return chosen

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts[: self.epoch_batches + 1])

    @property
    def epoch_draws(self) -> np.ndarray:
        return self.draws[: self.starts[self.epoch_batches]]


def default_limit(spec: LoaderSpec) -> int:
    setup = spec.setup
    if spec.epoch_samples:
        return min(spec.epoch_samples, HARD_LIMIT)
    if setup.stream:
        promised = (setup.length or 0) * max(setup.num_workers, 1)
    else:
        promised = max(setup.length or 0, (length_of(spec.source) or 0) * (setup.batch_size or 1))
        if promised > HARD_LIMIT and (setup.length or 0) <= HARD_LIMIT:  # a huge length that stands for "endless"
            promised = setup.length or 0
    return min(max(ENDLESS_LIMIT, 2 * promised), HARD_LIMIT)


def is_stock(spec: LoaderSpec) -> bool:
    return type(_sampler_of(spec.source)) in _STOCK


def detached(spec: LoaderSpec) -> LoaderSpec:
    """With copies of the sampler and the generator, for planning where there is no fork."""
    sampler = _sampler_of(spec.source)
    only_read = [spec.dataset, torch.default_generator, *(getattr(sampler, name, None) for name in _DATA)]
    if is_stock(spec):
        only_read += [sampler if isinstance(sampler, list | tuple) else getattr(sampler, "indices", None)]
    shared = {id(part): part for part in only_read}
    source, generator = copy.deepcopy((spec.source, spec.generator), shared)
    return replace(spec, source=source, generator=generator)


@dataclass(frozen=True)
class Planning:
    """A job that yields the plan. It uses up the sampler, so run it in a fork or on a detached spec."""

    limit: int
    spread: int | None = None
    other_epochs: bool = True

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[Plan]:
        slot[PHASE] = Phase.START
        setup, source = spec.setup, spec.source
        if setup.stream:
            seed = 0 if spec.workers_started else torch_internals.draw_base_seed(spec.generator)
            yield replace(empty_plan(), base_seed=seed, random_state=RandomState.capture())
            return
        is_vast = (
            bool(self.spread)
            and setup.torch_makes_batches
            and is_stock(spec)
            and (setup.length or 0) > max(MAX_PLANNED_FOR_SPREAD, self.spread or 0)
        )
        epoch = _Epoch(setup.batched, max(LEAST_PLANNED, setup.batch_size or 1) if is_vast else self.limit, slot)
        epoch.replay(spec)
        claimed = length_of(source)  # before set_epoch changes it
        is_all = epoch.cut or epoch.fault or not self.other_epochs
        later, reshuffles = ([], not self.other_epochs) if is_all else self._other_epochs(spec, epoch, slot)
        if is_vast and epoch.cut:
            reach = _reach_of(_sampler_of(source), spec, most=None)
            later = [reach[place] for place in evenly(len(reach), self.spread or 0).tolist()]
        room = self.limit - len(epoch.keys)
        size = max(np.diff(epoch.starts).max(initial=0), setup.batch_size or 1)
        extra_starts = [len(epoch.keys) + min(end, len(later), room) for end in range(size, len(later) + size, size)]
        keys, draws = keys_of(epoch.keys + later[:room])
        sampler = _sampler_of(source)
        yield Plan(
            keys,
            draws,
            np.array(epoch.starts + sorted(set(extra_starts) - {len(epoch.keys)})),
            epoch_batches=len(epoch.starts) - 1,
            order="global" if epoch.drew_globally else "seeded" if reshuffles else "fixed",
            cut=epoch.cut or len(later) > room,
            fault=epoch.fault,
            claimed_batches=claimed,
            sampler_span=_span_of(sampler),
            single_use=isinstance(sampler, Iterator) and not epoch.cut and not reshuffles and epoch.exhausts,
            new_keys=epoch.new_keys,
            only_extras=is_vast and epoch.cut,
            base_seed=epoch.base_seed,
            random_state=epoch.random_state,
        )

    def _other_epochs(self, spec: LoaderSpec, epoch: "_Epoch", slot: Slot) -> tuple[list[Any], bool]:
        """The keys that only other epochs draw, and whether the order changes between epochs."""
        sampler = _sampler_of(spec.source)
        if type(sampler) in _STOCK:
            shuffles = type(sampler) in _SHUFFLING or getattr(sampler, "shuffle", False)
            epoch.new_keys = shuffles and sampler is not spec.source and not epoch.batched  # each key is a list
            return _missing(_reach_of(sampler, spec), epoch.keys), shuffles
        if isinstance(sampler, SequentialSampler) and spec.setup.drop_last and not hasattr(sampler, "set_epoch"):
            return _missing(list(sampler), epoch.keys), False  # a repaired loader's
        found: list[Any] = []
        first_keys = set(map(plain, epoch.keys))
        reach = len(first_keys)
        reshuffles, idle_draws, deadline = False, 0, time.monotonic() + LATER_EPOCHS_SECONDS
        for number in itertools.count(1):
            for part in {id(part): part for part in (spec.source, sampler)}.values():
                if hasattr(part, "set_epoch"):
                    part.set_epoch(getattr(part, "epoch", number - 1) + 1)
            later = _Epoch(epoch.batched, self.limit, slot)
            later.collect(spec.source)
            epoch.exhausts |= not later.keys and bool(epoch.keys)
            reshuffles |= bool(later.keys) and repr(later.keys[:1000]) != repr(epoch.keys[:1000])
            new = _missing(later.keys, epoch.keys + found)
            found += new
            epoch.new_keys |= not found and not first_keys.issuperset(map(plain, later.keys))
            reach, idle_draws = reach + len(new), 0 if new else idle_draws + len(later.keys)
            complete = reach >= (spec.setup.length or reach + 1) or (number >= 3 and not found)
            if complete or not later.keys or idle_draws >= IDLE_ROUNDS * reach or time.monotonic() > deadline:
                break
        return found, reshuffles


class _Epoch:
    """One pass over the sampler."""

    def __init__(self, batched: bool, limit: int, slot: Slot) -> None:
        self.batched, self.limit, self.slot = batched, limit, slot
        self.keys: list[Any] = []
        self.starts = [0]
        self.cut = self.drew_globally = self.exhausts = self.new_keys = False
        self.fault: Fault | None = None
        self.base_seed = 0
        self.random_state: RandomState | None = None

    def replay(self, spec: LoaderSpec) -> None:
        try:
            before = RandomState.capture()
            batches = iter(spec.source)
            self.drew_globally = RandomState.capture() != before
            if not spec.workers_started:
                self.base_seed = torch_internals.draw_base_seed(spec.generator)
            before = RandomState.capture()
            if spec.setup.num_workers and not spec.workers_started:
                batches = iter(spec.source)
        except Exception as error:
            self.fault = fault_of(error)
            return
        self.collect(_Started(batches))
        self.drew_globally |= RandomState.capture() != before

    def collect(self, source: Any) -> None:
        keys, starts = self.keys, self.starts
        try:
            for batch in source:
                if len(keys) >= self.limit or len(starts) > self.limit:
                    self.cut = True
                    break
                keys.extend(batch if self.batched else [batch])
                if len(keys) > self.limit:
                    self.cut = True
                    del keys[self.limit :]
                starts.append(len(keys))
                self.slot[TASK] += 1
                self.random_state = self.random_state or RandomState.capture()
        except Exception as error:
            self.fault = fault_of(error)


@dataclass(frozen=True)
class _Started:
    """Lets a loop go on with an iterator without calling its `__iter__` again, which may reshuffle it."""

    batches: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.batches


def empty_plan(fault: Fault | None = None) -> Plan:
    keys, draws = keys_of([])
    return Plan(keys, draws, np.zeros(1, np.int64), 0, fault=fault)


def _sampler_of(source: Any) -> Any:
    return source.sampler if type(source) is BatchSampler else source


def _reach_of(sampler: Any, spec: LoaderSpec, most: int | None = HARD_LIMIT) -> Any:
    """Every key that one of torch's own samplers can draw."""
    if type(sampler) is WeightedRandomSampler:
        return torch.nonzero(sampler.weights).flatten().tolist()
    if type(sampler) is SubsetRandomSampler:
        return list(sampler.indices)
    if type(sampler) is DistributedSampler:
        return range(len(sampler.dataset))  # type: ignore[arg-type]
    if type(sampler) in (RandomSampler, SequentialSampler):
        return range(len(sampler.data_source))[:most]
    return list(sampler) if spec.setup.torch_makes_batches else []


def _span_of(sampler: Any) -> int | None:
    if type(sampler) is WeightedRandomSampler:
        return len(sampler.weights)
    if type(sampler) in (RandomSampler, SequentialSampler) and not isinstance(sampler.data_source, range):
        return length_of(sampler.data_source)
    return None


def _missing(candidates: Any, drawn: list[Any]) -> list[Any]:
    """Composite keys, such as lists of rows or (index, seed), are new in every epoch, so they are left alone."""
    if not all(isinstance(key, int | str | np.integer) or getattr(key, "ndim", 1) == 0 for key in drawn[:1]):
        return []
    if drawn and isinstance(drawn[0], torch.Tensor):
        seen = set(map(int, drawn))
        return [key for key in candidates if int(key) not in seen]
    try:
        seen = set(drawn)
        if len(seen) == len(candidates) and isinstance(candidates, range):
            return []
        return [key for key in dict.fromkeys(candidates) if key not in seen]
    except TypeError:  # unhashable
        return []


def evenly(total: int, count: int) -> np.ndarray:
    """One from each of `count` equal parts of `range(total)`. A fixed step could meet only one class."""
    edges = np.arange(min(count, total) + 1) * total // max(min(count, total), 1)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
