"""From the model's error to the sample."""

from random import Random
from typing import Any

import torch

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_bool,
    as_lists,
    as_pair,
    equals,
    require,
)

IGNORED = 255


class IsRefused(FunctionExercise):
    takeaway = "It sets the ignored value aside, and tests both ends."
    advice_on_error = "A mask may hold nothing but 255."

    def solution(self, mask: torch.Tensor, classes: int) -> bool:
        counted = mask[mask != IGNORED]
        return bool(((counted < 0) | (counted >= classes)).any())

    def draw(self, random: Random, size: int) -> Inputs:
        classes, shape = random.choice([2, 3, 5, 20, 300]), [random.randint(1, 1 + size // 2) for _ in range(2)]
        values = random.choices([0, 1, classes - 1, IGNORED], k=shape[0] * shape[1])
        if random.random() < 0.6:
            values[random.randrange(len(values))] = random.choice([classes, classes + 4, 254, 256, 333, -1, -100])
        return {"mask": torch.tensor(values).reshape(shape), "classes": classes}

    def judge(self, got: Any, wanted: bool, mask: torch.Tensor, classes: int) -> None:
        if as_bool(got) == wanted:
            return
        rule = f"With {classes} classes, the highest is {classes - 1}."
        require(wanted, f"It refuses a good mask. {rule} 255 is ignored.")
        counted = mask[mask != IGNORED]
        require(counted.min() >= 0, "A class cannot be negative.")
        require(counted.max() < IGNORED, f"Only 255 itself is ignored, and not what lies above it. {rule}")
        require(IGNORED not in mask, f"A bad value can hide below the 255. {rule}")
        raise Wrong(rule)


class WithoutFlat(FunctionExercise):
    takeaway = "Boxes and classes stay in step, and no boxes have shape (0, 4)."
    advice_on_error = "There may be no box at all, before or after."

    def solution(self, corners: torch.Tensor, classes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        keep = (corners[:, 2:] > corners[:, :2]).all(dim=1)
        return corners[keep], classes[keep]

    def draw(self, random: Random, size: int) -> Inputs:
        count = random.randint(0, 1 + size // 2)
        starts = torch.tensor(integers(random, 3, 9, count, 2)).float()
        sides = torch.tensor(random.choices([4, 2, 1, 0.5, 0, -3], k=2 * count)).reshape(count, 2)
        classes = torch.tensor(integers(random, 0, 9, count))
        return {"corners": torch.cat([starts, starts + sides], dim=1), "classes": classes}

    def judge(self, got: Any, wanted: Any, corners: torch.Tensor, classes: torch.Tensor) -> None:
        boxes, labels = as_pair(got, "Return the boxes and their classes.")
        require(torch.is_tensor(boxes) and boxes.shape[1:] == (4,), "Keep the shape (N, 4), even where N is 0.")
        for x1, y1, x2, y2 in boxes.tolist():
            require(x2 >= x1 or y2 >= y1, "It keeps a box that ends before it starts. Two negative sides are no area.")
            require(x2 > x1, "It keeps a box with no width. In every box, x2 must be above x1, and not just equal.")
            require(y2 > y1, "It keeps a box with no height. In every box, y2 must be above y1, and not just equal.")
        require(boxes.tolist() == wanted[0].tolist(), "Keep every good box, in order. A small box still has an area.")
        matching = as_lists(labels) == wanted[1].tolist()
        require(matching, "The classes no longer match the boxes. Drop the same ones from both.")


GRADERS: dict[str, Grader] = {
    "8.1": equals(
        6,
        "The outputs are numbered 0 to 5, and two of them are never used.",
        "The highest label must be the number of an output.",
        (4, "There are four classes, but the label 5 asks for output number 5."),
        (5, "Five outputs are numbered 0 to 4."),
    ),
    "8.2": IsRefused(),
    "8.3": WithoutFlat(),
}
