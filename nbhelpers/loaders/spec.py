"""The loader under diagnosis, reduced to the parts that an epoch uses."""

import functools
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils.data import DataLoader

from nbhelpers.model.records import Setup
from nbhelpers.model.rules import Rule
from nbhelpers.process.randomness import RandomState


@dataclass(frozen=True)
class LoaderSpec:
    setup: Setup
    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None
    source: Any
    """Yields lists of keys, or single keys if the loader does not batch."""
    generator: torch.Generator | None
    workers_started: bool = False
    """Whether the epoch draws no base seed: persistent workers keep theirs, or `source` draws it itself."""
    stands_for_queue: bool = False
    loader_timeout: float = 0
    order_is_known: bool = True
    """False if something that we do not replay decides how the next epoch is shuffled."""
    epoch_samples: int | None = None
    """Where a wrapper ends the epoch of a stream that may be endless."""
    random_state: RandomState = field(default_factory=RandomState.capture)
    """The global generators when the diagnosis was asked for. Later cells may draw from them during a scan."""
    default_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)
    consume: bool = False
    """Whether a stream may be read although that takes its items away."""
    rules: tuple[Rule, ...] = ()
    """The user's own. They travel to the readers with the dataset, whose objects they may use."""
    serve: Callable[[Any], Any] | None = None
    """From a collated batch to what the loop gets, after the loader's wrappers. It runs in the user's process."""
    limits: tuple[str, ...] = ()
    """What cannot be done with this loader, or with this version of torch."""

    def portable(self) -> "LoaderSpec":
        """Without what children do not need, and what may not pickle."""
        return replace(self, source=None, generator=None, serve=None)

    def with_limit(self, limit: str) -> "LoaderSpec":
        return replace(self, limits=(*self.limits, limit))

    def before(self, last_step: str) -> "LoaderSpec":
        """For a loader that may change each batch after collating it."""
        spec = replace(self, setup=replace(self.setup, last_step=last_step))
        return spec.with_limit(f"Batches were checked as collated, before {last_step} gets them.")

    def in_unknown_order(self) -> "LoaderSpec":
        return replace(self, order_is_known=False)


def unchanged(value: Any) -> Any:
    return value


def start_method_of(loader: DataLoader) -> str:
    if loader.multiprocessing_context is not None:
        return str(loader.multiprocessing_context.get_start_method())
    # Asking without allow_none would fix the method, and break a later set_start_method().
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:  # a missing or broken __len__ matters only if the sampler asks for it
        return None


def function_in(wrapper: Any) -> Any:
    """Only a partial is unwrapped. Other objects with a `func`, such as MONAI's Lambdad, have names of their own."""
    return wrapper.func if isinstance(wrapper, functools.partial) else wrapper


def name_of(function: Any) -> str:
    function = function_in(function)
    name = str(getattr(function, "__name__", type(function).__name__))
    owner = getattr(function, "__qualname__", "").split(".")[-2:-1]
    return f"{owner[0]}.{name}" if name.startswith("_") and owner and owner[0].isidentifier() else name
