"""Slow loaders."""

from collections.abc import Callable
from functools import cache
from random import Random
from typing import Any

import torch

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs
from nbhelpers.examples.course.marking import (
    Grader,
    as_lists,
    as_tensor,
    call,
    equals,
    require,
)


def _stored(answer: Any) -> str:
    steps = as_lists(answer)
    require(
        isinstance(steps, list) and all(isinstance(step, str) for step in steps), "Give a list of the steps' names."
    )
    require("random_crop" not in steps, "A stored crop would be the same in every epoch.")
    require("normalise" not in steps, "It draws nothing itself, but its input is another crop in each epoch.")
    require(set(steps) == {"decode", "resize"}, "List every step that comes before the first random one.")
    return "Store up to the first random step."


class Cached(FunctionExercise):
    takeaway = "Each sample is read once, and nobody can change the stored one."
    draws_per_size = 4

    def solution(self, read: Callable[[int], torch.Tensor]) -> Callable[[int], torch.Tensor]:
        read_once = cache(read)
        return lambda index: read_once(index).clone()

    def draw(self, random: Random, size: int) -> Inputs:
        if size > 6:  # two epochs, of more samples than a cache with a limit would hold
            return {"asked_for": 2 * list(range(random.randint(1, 2 * size**2)))}
        return {"asked_for": random.choices(range(size + 1), k=random.randint(1, 3 * size))}

    def run(self, function: Any, asked_for: list[int]) -> dict[str, list[int]]:
        """Asks the caches of two datasets in turn, and gives what the first of them read."""
        datasets = _Storage(start=0), _Storage(start=1000)
        fetches = [call(function, dataset.read) for dataset in datasets]
        require(all(map(callable, fetches)), "Return a function of the index.")
        require(not datasets[0].reads, "It reads before anything is asked for.")
        for index in asked_for:
            for dataset, fetch in zip(datasets, fetches, strict=True):
                result = as_tensor(call(fetch, index))
                require(not (result < 0).any(), "A change in place has reached the cache. Hand out a copy every time.")
                require(
                    result.tolist() == [dataset.start + index] * 3,
                    "It gives another index's or another dataset's tensor. Each call of `cached` needs a new cache.",
                )
                result.fill_(-1)
        return {"read": datasets[0].reads}

    def judge(self, got: dict[str, list[int]], wanted: dict[str, list[int]], asked_for: list[int]) -> None:
        require(set(got["read"]) <= set(asked_for), "It reads an index that nobody asked for.")
        require(got == wanted, "Read each index once, however many there are. The cache must forget nothing.")


class _Storage:
    def __init__(self, start: int) -> None:
        self.start = start
        self.reads: list[int] = []

    def read(self, index: int) -> torch.Tensor:
        self.reads.append(index)
        return torch.full((3,), float(self.start + index))


GRADERS: dict[str, Grader] = {
    "10.1": equals(
        8,
        "A batch takes 640 ms, so eight workers deliver one every 80 ms, on any number of cores.",
        "Divide the time to make a batch by the time to train on it.",
        (4, "That compares one sample with a whole batch."),
        (1, "A batch waits 32 times, once for each sample."),
        (32, "Workers do not share a batch. Each makes whole batches."),
    ),
    "10.2": _stored,
    "10.3": Cached(),
}
