"""Saving, restoring and reseeding random generators: the three global ones, and those that objects hold."""

import contextlib
import pickle
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

MAX_DRAWS = 256
GENERATOR_TYPES = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)


@dataclass(frozen=True)
class RandomState:
    """The state of the global generators and of some others, as bytes that can be compared and sent."""

    states: tuple[bytes, ...]

    @classmethod
    def capture(cls, own: Sequence[Any] = ()) -> "RandomState":
        return cls(tuple(_state_of(generator) for generator in _with_globals(own)))

    def restore(self, own: Sequence[Any] = ()) -> None:
        for generator, state in zip(_with_globals(own), self.states, strict=True):
            _set_state(generator, state)


@contextlib.contextmanager
def preserved(own: Sequence[Any] = ()) -> Iterator[None]:
    before = RandomState.capture(own)
    try:
        yield
    finally:
        before.restore(own)


def reseed(seed: int, own: Sequence[Any] = ()) -> None:
    for number, generator in enumerate(_with_globals(own)):
        fresh = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
        if isinstance(generator, torch.Generator):
            generator.manual_seed(fresh)
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(fresh).state
        else:
            generator.seed(fresh)


def draws_between(before: RandomState, after: RandomState, own: Sequence[Any]) -> tuple[int, ...] | None:
    """How many raw numbers each generator has drawn. None if that is over `MAX_DRAWS`, or it was seeded anew."""
    counts = []
    with preserved(own):
        before.restore(own)
        for generator, end in zip(_with_globals(own), after.states, strict=True):
            count = 0
            while _state_of(generator) != end:
                if count == MAX_DRAWS:
                    return None
                _draw(generator, 1)
                count += 1
            counts.append(count)
    return tuple(counts)


def skip(draws: Sequence[int], samples: int, own: Sequence[Any]) -> None:
    """Move the generators on as if so many samples had been read, each with these `draws_between`."""
    for generator, count in zip(_with_globals(own), draws, strict=True):
        for done in range(0, count * samples, 2**20):
            _draw(generator, min(count * samples - done, 2**20))


def _draw(generator: Any, count: int) -> None:
    if isinstance(generator, torch.Generator):
        torch.empty(count, dtype=torch.int32).random_(generator=generator)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.random_raw(count, output=False)
    elif hasattr(generator, "getrandbits"):
        generator.getrandbits(32 * count)
    else:
        generator.bytes(4 * count)


def _with_globals(own: Sequence[Any]) -> list[Any]:
    return [torch.default_generator, np.random, random, *own]


def _state_of(generator: Any) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.get_state(legacy=False) if hasattr(generator, "get_state") else generator.getstate())


def _set_state(generator: Any, state: bytes) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = pickle.loads(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(pickle.loads(state))
    else:
        generator.setstate(pickle.loads(state))
