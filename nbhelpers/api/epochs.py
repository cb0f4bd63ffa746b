"""Warns when a sampler that shuffles by epoch gives a second epoch in the first one's order."""

import contextlib
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

from nbhelpers.loaders.distributed import samplers_in
from nbhelpers.loaders.keys import plain


@dataclass
class _Epochs:
    running: Any = None
    """The sampler's epoch and the first batch."""
    finished: Any = None
    """The same, of the last pass that reached its end. A look at one batch is no epoch."""
    has_warned: bool = False


_by_sampler: weakref.WeakKeyDictionary[Any, _Epochs] = weakref.WeakKeyDictionary()
"""A loop may call `watch` anew in each epoch."""


def _of(source: Any) -> tuple[Any, _Epochs]:
    for sampler in samplers_in(source):
        if hasattr(sampler, "set_epoch") and getattr(sampler, "shuffle", False):
            with contextlib.suppress(TypeError):  # it cannot be hashed
                return sampler, _by_sampler.setdefault(sampler, _Epochs())
    return None, _Epochs()


def begin(source: Any, first_batch: list[Any]) -> None:
    sampler, epochs = _of(source)
    epochs.running = getattr(sampler, "epoch", None), [*map(plain, first_batch)]
    if epochs.running == epochs.finished and not epochs.has_warned:
        epochs.has_warned = True
        warnings.warn(
            f"This epoch has the same order as the last one, because set_epoch was not called on the "
            f"{type(sampler).__name__}. Call sampler.set_epoch(epoch) before each epoch.",
            stacklevel=4,
        )


def finish(source: Any) -> None:
    epochs = _of(source)[1]
    epochs.finished = epochs.running
