"""The CT loader that dies at index 400."""

from random import Random
from typing import Any

import numpy as np

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_bool,
    equals,
    index_set,
    require,
)
from nbhelpers.examples.course.practice import practice_loader


def _bad_records(answer: Any) -> str:
    named, records = index_set(answer), {31, 85}
    training: Any = practice_loader("1.2").dataset
    inner = {training.dataset.indices.index(record) for record in records}
    outer = {training.indices.index(index) for index in inner}
    require(not named & outer, "That is an index of the loader's dataset. Follow it through the splits.")
    require(not named & inner, "You went through one Subset. There is another inside it.")
    require(named <= records, "You have named a healthy record. Compare each shape with the usual one.")
    require(named == records, "There are two bad records, and only one of them is empty.")
    return "An index means something only together with the dataset that it indexes."


class IsUsable(FunctionExercise):
    takeaway = "Run such a test where the data is made, and a fault cannot travel as far as the loader."
    advice_on_error = "Test the shape first."

    def solution(self, volume: np.ndarray, shape: tuple[int, ...]) -> bool:
        return volume.shape == shape and bool(volume.min() < volume.max())

    def draw(self, random: Random, size: int) -> Inputs:
        shape = tuple(random.randint(2, 3 + size // 2) for _ in range(3))
        odd, axis = list(shape), random.randrange(3)
        odd[axis] = random.choice([0, odd[axis] - 1, odd[axis] + 1])
        actual = random.choice([shape] * 6 + [odd, odd, odd, shape[::-1], (*shape, 1)])
        level = random.choice([0, -1000, -3024, 37])
        volume = np.full(actual, level)
        match random.choice(["blank", "one voxel", "equal slices", "flat slices", "noise"]):
            case "one voxel" if volume.size:
                volume.flat[random.randrange(volume.size)] += random.choice([-1, 1])
            case "equal slices":
                volume += integers(random, 0, 9, *actual[1:])
            case "flat slices":
                volume.T[...] += np.arange(len(volume))
            case "noise":
                volume += integers(random, -1000, 1000, *actual)
        return {"volume": volume.astype(np.int16), "shape": shape}

    def judge(self, got: Any, wanted: bool, volume: np.ndarray, shape: tuple[int, ...]) -> None:
        if as_bool(got) == wanted:
            return
        require(volume.shape == shape, f"It accepts a scan of shape {volume.shape}. Compare the whole shape.")
        advice = "What matters is whether any two voxels differ, and not which values they have."
        require(wanted, f"It accepts a blank scan. {advice}")
        raise Wrong(f"It rejects a scan that has the given `shape` and is not blank. {advice}")


GRADERS: dict[str, Grader] = {
    "1.1": equals(
        (12, 18),
        "The batch and position moved, but the index did not. Write down indices.",
        "How many whole batches of 32 come before index 402, and how many samples are left over?",
        ((13, 19), "Batches and positions count from 0."),
        ((13, 18), "Batches count from 0."),
        ((12, 19), "Positions count from 0."),
        ((18, 12), "Give the batch first, and then the position."),
        ((12, 16), "That is where index 400 lies. The empty scan is index 402."),
        ((6, 20), "That is where record 212 would be with no split. The loader counts indices."),
    ),
    "1.2": _bad_records,
    "1.3": IsUsable(),
}
