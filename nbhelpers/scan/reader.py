"""Reads and collates as the loader would, in the state that the loader's own process or worker would be in."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.servers import refusing_servers
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault
from nbhelpers.process.faults import fault_of
from nbhelpers.process.jobs import ITEM, PHASE, STOP, TICK, Phase, Slot
from nbhelpers.process.patching import patched
from nbhelpers.process.randomness import RandomState, reseed
from nbhelpers.scan.plan import Plan

END = object()
"""In place of the sample after a stream's last."""


class Key(NamedTuple):
    row: int
    value: Any
    """What the dataset is indexed with. For a stream, the position in one worker's pass."""


@dataclass(frozen=True)
class WorkerContext:
    """The seeds and worker info of one of the loader's workers, or the user's random state if it has none."""

    worker: int
    base_seed: int
    random_state: RandomState | None
    seed: int | None = None
    """Seeds every random generator anew, for reads that should not repeat the epoch's first draws."""

    @classmethod
    def of(cls, plan: Plan, worker: int = 0) -> "WorkerContext":
        return cls(worker, plan.base_seed, plan.random_state)

    @contextlib.contextmanager
    def entered(self, spec: LoaderSpec, slot: Slot) -> Iterator["Reader"]:
        slot[PHASE] = Phase.START
        workers = spec.setup.num_workers
        with contextlib.ExitStack() as stack:
            # More OpenMP threads deadlock after a fork. Whether they do in the real workers shows in their trial.
            stack.enter_context(patched(torch, "set_num_threads", lambda _function: lambda _count: None))
            reader = StreamReader(spec, slot) if spec.setup.stream else Reader(spec, slot)
            stack.enter_context(reader.guarded())
            if workers:
                torch_internals.seed_like_worker(self.base_seed, self.worker)
                with contextlib.suppress(torch_internals.Unavailable):  # the spec's limits say so
                    seed = self.base_seed + self.worker
                    stack.enter_context(torch_internals.worker_info(self.worker, workers, seed, spec.dataset))
                torch_internals.share_out_datapipe(spec.dataset, self.base_seed, self.worker, workers)
                if spec.worker_init_fn is not None:
                    spec.worker_init_fn(self.worker)
            elif self.random_state is not None:
                self.random_state.restore()
            if self.seed is not None:
                reader.reseed(self.seed)
            stack.callback(reader.close)
            yield reader


class Reader:
    """Reads a dataset that can be indexed, and says in the slot what it is reading."""

    def __init__(self, spec: LoaderSpec, slot: Slot) -> None:
        self.spec, self.slot = spec, slot
        self.in_bulk = spec.setup.batched and torch_internals.reads_in_bulk(spec.dataset)

    def guarded(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def close(self) -> None:
        pass

    @cached_property
    def generators(self) -> list[Any]:
        """The random generators that the dataset holds."""
        return resources_of(self.spec.dataset).generators

    def reseed(self, seed: int) -> None:
        reseed(seed, self.generators)

    def seed_draw(self, key: Key, draw: int) -> None:
        """Give each row and draw random numbers of its own, and the same ones every time."""
        self.reseed(key.row << 16 | draw)

    def read(self, key: Key) -> tuple[Any, Fault | None]:
        """The sample, or the fault."""
        self._begin(key.row)
        return attempt(self.getter(), key.value)

    def read_batch(self, keys: Sequence[Key]) -> tuple[Any, Fault | None]:
        """What the collate function is given, unless the loader does not batch: then a list of that one sample."""
        if self.in_bulk:
            self._begin(keys[0].row)
            return attempt(self.spec.dataset.__getitems__, [key.value for key in keys])
        samples = []
        for key in keys:
            sample, fault = self.read(key)
            if fault:
                return None, fault
            samples.append(sample)
        return samples, None

    def collate(self, samples: Any) -> tuple[Any, Fault | None]:
        self.slot[TICK] += 1  # each call has its own time limit
        return attempt(self.spec.collate_fn, own_copy(samples) if self.spec.setup.batched else samples[0])

    def getter(self) -> Callable[[Any], Any]:
        """A function from a key's value to the sample that the loader would get. It raises what the dataset raises."""
        dataset = self.spec.dataset
        if self.in_bulk:
            return self._one_in_bulk
        return dataset.__getitem__ if hasattr(dataset, "__getitem__") else lambda key: dataset[key]

    def _one_in_bulk(self, key: Any) -> Any:
        bulk = self.spec.dataset.__getitems__([key])
        if is_list_of_samples(bulk, 1):
            return bulk[0]
        try:
            return self.spec.dataset[key]
        except NotImplementedError:  # it has only __getitems__
            return bulk

    def _begin(self, row: int) -> None:
        if self.slot[STOP]:
            raise KeyboardInterrupt
        self.slot[PHASE], self.slot[ITEM] = Phase.READ, row
        self.slot[TICK] += 1


class StreamReader(Reader):
    """Reads one pass over a stream, so the keys have to rise."""

    def __init__(self, spec: LoaderSpec, slot: Slot) -> None:
        super().__init__(spec, slot)
        self.in_bulk, self._position = False, 0

    def guarded(self) -> contextlib.AbstractContextManager[Any]:
        return super().guarded() if self.spec.consume else refusing_servers(self.slot)

    def seed_draw(self, key: Key, draw: int) -> None:
        """A stream keeps the epoch's seeds, since they may decide which sample is at a position."""

    @cached_property
    def iterator(self) -> Iterator[Any]:
        return iter(self.spec.dataset)

    def close(self) -> None:
        """A loop that ends early drops its generator too, which runs its `finally` blocks."""
        if isinstance(iterator := vars(self).pop("iterator", None), Generator):
            iterator.close()
        self._position = 0

    def getter(self) -> Callable[[Any], Any]:
        return self._at

    def _at(self, position: int) -> Any:
        while self._position < position:
            self._position += 1
            self.slot[TICK] += 1
            attempt(next, self.iterator)
        self._position += 1
        return next(self.iterator)

    def drain(self, seconds: float = math.inf) -> bool:
        """Read on without looking, and return whether the end was reached."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.slot[STOP]:
            self.slot[TICK] += 1
            sample, fault = attempt(next, self.iterator, END)
            if fault or sample is END:
                return not fault
        return False


def attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Fault | None]:
    """The result, or the fault. `SystemExit` is one; an interrupt is not."""
    try:
        return function(*arguments), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, fault_of(error)


def is_list_of_samples(bulk: Any, count: int) -> bool:
    return isinstance(bulk, list) and len(bulk) == count


def own_copy(samples: Any) -> Any:
    """A copy that a collate function may sort, pop from or write to, while the samples are still needed."""
    if type(samples) is not list:
        return samples
    return [sample.copy() if type(sample) in (dict, list) else sample for sample in samples]
