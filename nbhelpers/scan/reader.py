"""Reads and collates as the loader would, in the state that the loader's own process or worker would be in."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.data import Subset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.resources import resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault
from nbhelpers.process.faults import fault_of
from nbhelpers.process.jobs import PHASE, Phase, Slot
from nbhelpers.process.randomness import RandomState, reseed
from nbhelpers.scan.plan import Plan


@dataclass(frozen=True)
class WorkerContext:
    """The seeds and worker info of one of the loader's workers, or the user's random state if it has none."""

    worker: int
    base_seed: int
    random_state: RandomState | None
    seed: int | None = None
    """Seeds every random generator anew, for a read that should not repeat the epoch's first draws."""

    @classmethod
    def of(cls, plan: Plan, worker: int = 0) -> "WorkerContext":
        return cls(worker, plan.base_seed, plan.random_state)

    @classmethod
    def for_draw(cls, plan: Plan, row: int, draw: int) -> "WorkerContext":
        """Each row and draw gets random numbers of its own, and the same ones every time."""
        return cls(0, plan.base_seed, plan.random_state, row << 16 | draw)

    @contextlib.contextmanager
    def entered(self, spec: LoaderSpec, slot: Slot) -> Iterator[None]:
        slot[PHASE] = Phase.START
        workers = spec.setup.num_workers
        with contextlib.ExitStack() as stack:
            # More OpenMP threads deadlock after a fork. Whether they do in the real workers shows in their trial.
            stack.enter_context(patch.object(torch, "set_num_threads", lambda _count: None))
            if workers:
                torch_internals.seed_like_worker(self.base_seed, self.worker)
                with contextlib.suppress(torch_internals.Unavailable):  # the spec's limits say so
                    seed = self.base_seed + self.worker
                    stack.enter_context(torch_internals.worker_info(self.worker, workers, seed, spec.dataset))
                if spec.worker_init_fn is not None:
                    spec.worker_init_fn(self.worker)
            elif self.random_state is not None:
                self.random_state.restore()
            if self.seed is not None:
                reseed(self.seed, resources_of(spec.dataset).generators)
            yield


def attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Fault | None]:
    """The result, or the fault. `SystemExit` is one; an interrupt is not."""
    try:
        return function(*arguments), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, fault_of(error)


def reads_in_bulk(spec: LoaderSpec) -> bool:
    """Whether the loader calls a `__getitems__` that is more than torch's loop over `__getitem__`."""
    dataset = spec.dataset
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return spec.setup.batched and callable(getattr(dataset, "__getitems__", None))


def sample_reader(spec: LoaderSpec) -> Callable[[Any], Any]:
    """A function from a key to the sample that the loader would get."""
    dataset = spec.dataset
    if not reads_in_bulk(spec):
        return dataset.__getitem__ if hasattr(dataset, "__getitem__") else lambda key: dataset[key]

    def read(key: Any) -> Any:
        bulk = dataset.__getitems__([key])
        if is_list_of_samples(bulk, 1):
            return bulk[0]
        try:
            return dataset[key]
        except NotImplementedError:  # it has only __getitems__
            return bulk

    return read


def is_list_of_samples(bulk: Any, count: int) -> bool:
    return isinstance(bulk, list) and len(bulk) == count
