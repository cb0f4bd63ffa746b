"""Slow loaders."""

from typing import Any

import torch

from nbhelpers.examples.course.marking import Grader, as_lists, as_tensor, call, equals, require


def _stored(answer: Any) -> str:
    steps = as_lists(answer)
    require(
        isinstance(steps, list) and all(isinstance(step, str) for step in steps), "Give a list of the steps' names."
    )
    require("random_crop" not in steps, "A stored crop would be the same in every epoch.")
    require("normalise" not in steps, "It draws nothing itself, but its input is another crop in each epoch.")
    require(set(steps) == {"decode", "resize"}, "List every step that comes before the first random one.")
    return "Store up to the first random step."


def _cached(function: Any) -> str:
    reads: list[int] = []

    def read(index: int) -> torch.Tensor:
        reads.append(index)
        return torch.full((3,), float(index))

    fetch = call(function, read, on="a slow function")
    require(callable(fetch), "Return a function of the index.")
    require(not reads, "It reads before anything is asked for.")
    for index in (4, 0, 4, 0, 4):
        result = as_tensor(call(fetch, index, on=f"index {index}"))
        require(not (result < 0).any(), "A change in place has reached the cache. Hand out a copy every time.")
        require(result.tolist() == [index] * 3, f"For index {index}, it gives another index's tensor.")
        result.fill_(-1)
    require(reads == [4, 0], f"For 4, 0, 4, 0 and 4, it reads {reads}. Read each index once.")
    return "Each sample is read once, and nobody can change the stored one."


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
    "10.3": _cached,
}
