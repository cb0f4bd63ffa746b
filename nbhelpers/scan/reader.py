"""Reads and collates as the loader would, in the state that the loader's own process or worker would be in."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import Subset

from nbhelpers.records import Fault
from nbhelpers.scan import internals
from nbhelpers.scan.child import PHASE, Phase, Slot
from nbhelpers.scan.faults import fault_of
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.randomness import RandomState
from nbhelpers.scan.subject import Subject


@dataclass(frozen=True)
class Seat:
    """Which of the loader's workers a job plays. Without workers it plays the user's process."""

    worker: int
    base_seed: int
    random_state: RandomState | None

    @classmethod
    def of(cls, plan: Plan, worker: int = 0) -> "Seat":
        return cls(worker, plan.base_seed, plan.random_state)

    @contextlib.contextmanager
    def taken(self, subject: Subject, slot: Slot) -> Iterator[None]:
        slot[PHASE] = Phase.START
        workers = subject.setup.num_workers
        with contextlib.ExitStack() as stack:
            if workers:
                internals.seed_like_worker(self.base_seed, self.worker)
                with contextlib.suppress(internals.Unavailable):  # the subject's limits say so
                    seed = self.base_seed + self.worker
                    stack.enter_context(internals.worker_info(self.worker, workers, seed, subject.dataset))
                if subject.worker_init_fn is not None:
                    subject.worker_init_fn(self.worker)
            elif self.random_state is not None:
                self.random_state.restore()
            yield


def attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Fault | None]:
    """The result, or the fault. `SystemExit` is one; an interrupt is not."""
    try:
        return function(*arguments), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, fault_of(error)


def reads_in_bulk(subject: Subject) -> bool:
    """Whether the loader calls a `__getitems__` that is more than torch's loop over `__getitem__`."""
    dataset = subject.dataset
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return subject.setup.batched and callable(getattr(dataset, "__getitems__", None))


def sample_reader(subject: Subject) -> Callable[[Any], Any]:
    """A function from a key to the sample that the loader would get."""
    dataset = subject.dataset
    if not reads_in_bulk(subject):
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
