"""How a DataLoader makes a batch."""

from random import Random
from statistics import mode
from typing import Any

import torch
from torch.utils.data import default_collate

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs
from nbhelpers.examples.course.marking import Grader, Wrong, as_lists, call, equals, index_set, require


class OddOnes(FunctionExercise):
    takeaway = "These few lines solve most shape errors."

    def solution(self, dataset: list[torch.Tensor]) -> list[int]:
        usual = mode(sample.shape for sample in dataset)
        return [index for index, sample in enumerate(dataset) if sample.shape != usual]

    def draw(self, random: Random, size: int) -> Inputs:
        usual = tuple(random.randint(2, 4) for _ in range(random.randint(1, 3)))
        others = [(*usual[:-1], usual[-1] + 1), (usual[0] - 1, *usual[1:]), usual[::-1], (*usual, 1)]
        shapes = [usual] * (size + 1) + random.choices(others, k=random.randint(0, size))
        return {"shapes": random.sample(shapes, len(shapes))}

    def run(self, function: Any, shapes: list[tuple[int, ...]]) -> Any:
        return call(function, [torch.ones(shape) for shape in shapes])

    def judge(self, got: Any, wanted: list[int], shapes: list[tuple[int, ...]]) -> None:
        named = index_set(got)
        require(len(named) == len(as_lists(got)), "List each index once.")
        require(named <= set(wanted), "Compare with the commonest shape. Any sample may be odd, even the first.")
        for index in set(wanted) - named:
            require(shapes.count(shapes[index]) == 1, "An odd shape may occur more than once.")
            raise Wrong(f"It misses index {index}. Compare every axis: an odd shape may be smaller or larger on any.")


class StrictCollate(FunctionExercise):
    takeaway = "A loud failure is better than a lost field."
    advice_on_error = "Compare the keys of all samples first, and raise ValueError if they differ."

    def solution(self, samples: list[dict[str, Any]]) -> Any:
        if any(sample.keys() != samples[0].keys() for sample in samples):
            raise ValueError("The keys differ.")
        return default_collate(samples)

    def draw(self, random: Random, size: int) -> Inputs:
        usual = random.sample("xyz", random.randint(1, 3))
        keys = [random.sample(usual, len(usual)) for _ in range(1 + size // 2)]
        if random.random() < 0.6:
            keys[random.randrange(len(keys))] = random.choice([[*usual, "w"], usual[1:] or ["w"], ["w", *usual[1:]]])
        return {"samples": [{key: _field(key, random.randint(0, 9)) for key in own} for own in keys]}

    def run(self, function: Any, samples: list[dict[str, Any]]) -> Any:
        try:
            return call(function, samples)
        except ValueError:
            return ValueError()

    def judge(self, got: Any, wanted: Any, samples: list[dict[str, Any]]) -> None:
        if isinstance(wanted, ValueError):
            require(isinstance(got, ValueError), "The keys differ, and it raises nothing. Look at every sample.")
            return
        require(not isinstance(got, ValueError), "These samples have the same keys. Their order does not matter.")
        require(isinstance(got, dict) and _fields(got) == _fields(wanted), "Return what default_collate returns.")


def _field(key: str, number: int) -> Any:
    return {"y": f"day {number}", "z": torch.tensor([number])}.get(key, number)


def _fields(batch: dict[str, Any]) -> dict[str, Any]:
    return {key: (type(value), as_lists(value)) for key, value in batch.items()}


GRADERS: dict[str, Grader] = {
    "2.1": equals(
        [[15, 10], [13, 13]],
        "The sampler alone decides what is read, how often, and in what order.",
        "Cut the sampler's indices into pairs, then look each one up in the dataset.",
        ([[5, 0], [3, 3]], "Those are the indices. A batch holds what the dataset returns for them."),
        ([[15, 10], [13, 13], [11]], "What does drop_last do with a short final batch?"),
        ([[15, 10], [13, 11]], "The sampler asks for index 3 twice, and the loader does as it is asked."),
        ([[10, 11], [12, 13], [14, 15]], "That is the dataset's own order. The sampler chooses the indices."),
        ([15, 10, 13, 13], "Those are the right samples. Group them, with one list for each batch."),
    ),
    "2.2": OddOnes(),
    "2.3": StrictCollate(),
}
