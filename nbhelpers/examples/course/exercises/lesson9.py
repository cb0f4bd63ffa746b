"""Leaks and shortcuts."""

import math
from random import Random
from typing import Any

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_lists,
    as_pair,
    call,
    equals,
    index_set,
    require,
)


class Leaked(FunctionExercise):
    takeaway = "It compares patients, and names every one of their slices."

    def solution(self, train_ids: list[str], val_ids: list[str]) -> list[int]:
        return [index for index, patient in enumerate(val_ids) if patient in train_ids]

    def draw(self, random: Random, size: int) -> Inputs:
        patients = ["P1", "P10", "P2", "P21", "P3", "P4", "P5", "P6"][: 2 + size // 2]
        return {name: random.choices(patients, k=random.randint(1, 1 + size)) for name in ("train_ids", "val_ids")}

    def judge(self, got: Any, wanted: list[int], train_ids: list[str], val_ids: list[str]) -> None:
        listed = as_lists(got)
        require(not isinstance(listed, list) or str not in map(type, listed), "Those are patients. Return indices.")
        named = index_set(listed)
        require(named <= set(wanted), "It names a slice that is not leaked. Count in the validation list.")
        require(named == set(wanted), "Name every slice that a leaked patient has in the validation list.")
        require(len(listed) == len(named), "List each index once, however many slices its patient has in training.")


class Split(FunctionExercise):
    takeaway = "No patient is on both sides, today or tomorrow."
    draws_per_size = 6
    one_right_result = False

    def solution(self, ids: list[str]) -> tuple[list[int], list[int]]:
        held_out = set(sorted(set(ids))[::4])
        train = [index for index, patient in enumerate(ids) if patient not in held_out]
        return train, [index for index, patient in enumerate(ids) if patient in held_out]

    def draw(self, random: Random, size: int) -> Inputs:
        patients = [f"P{number}" for number in range(3 + size**2 + random.randrange(size))]
        ids = patients + random.choices(patients, k=random.randint(1, 2 * len(patients)))
        return {"ids": random.sample(ids, len(ids))}

    def run(self, function: Any, ids: list[str]) -> list[Any]:
        # With three patients, two unseeded draws often agree by chance.
        parts, *again = (_parts(function, ids.copy()) for _ in range(12 if len(set(ids)) < 10 else 3))
        require(
            all(each == parts for each in again),
            "Two calls give two splits. If you draw at random, seed the draw inside the function.",
        )
        # Some right answers mix these ids with plain texts, which no longer match. They then hold nobody out.
        restarted = _parts(function, [_AfterRestart(patient) for patient in ids])
        require(
            restarted == parts or not all(restarted),
            "After a restart it would give another split: the order of a set of texts, and their hash(), "
            "change each time that Python starts. Sort the patients first.",
        )
        return parts

    def judge(self, got: list[Any], _wanted: Any, ids: list[str]) -> None:
        require(sorted(got[0] + got[1]) == list(range(len(ids))), "Each slice should be in exactly one list.")
        train, val = ({ids[index] for index in part} for part in got)
        if both := train & val:
            raise Wrong(f"{min(both)} is in both. Choose patients, and let their slices follow.")
        # To draw lots for each patient is right too, so allow four standard deviations of such a draw.
        count = len(set(ids))
        require(
            abs(len(val) - count / 4) <= 4 * math.sqrt(count * 3 / 16),
            f"The second list has {len(val)} of the {count} patients, and not about a quarter.",
        )


class _AfterRestart(str):
    """The same text with another hash, as it would have in another run of Python."""

    def __hash__(self) -> int:
        return hash((str(self), 1))


def _parts(function: Any, ids: list[str]) -> list[list[int]]:
    parts = as_pair(as_lists(call(function, ids)), "Return two lists of indices.")
    for part in parts:
        index_set(part)
    return [sorted(part) for part in parts]


GRADERS: dict[str, Grader] = {
    "9.1": equals(
        70,
        "Ten points of that score are not real.",
        "Add the right slices among the leaked ones to the right slices among the rest.",
        (0.7, "That is the share. Give it in per cent."),
        (85, "The 60% holds only for the three quarters that are not leaked."),
        (80, "The two parts are not of equal size."),
    ),
    "9.2": Leaked(),
    "9.3": Split(),
}
