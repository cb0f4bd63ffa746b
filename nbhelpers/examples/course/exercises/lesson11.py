"""A mask that does not follow its picture."""

from random import Random
from typing import Any

import torch

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import Grader, as_pair, as_tensor, call, equals, require


class FlipBoxes(FunctionExercise):
    takeaway = "The old right edge is the new left one."
    advice_on_error = "An image may have no box, or several."
    keeps_inputs = True

    def solution(self, boxes: torch.Tensor, width: int) -> torch.Tensor:
        x1, y1, x2, y2 = boxes.unbind(dim=1)
        return torch.stack([width - x2, y1, width - x1, y2], dim=1)

    def draw(self, random: Random, size: int) -> Inputs:
        count = random.randint(0, 1 + size // 2)
        starts, sides = integers(random, 0, 4, count, 2), integers(random, 1, 5, count, 2)
        return {"boxes": torch.cat([torch.tensor(starts), torch.tensor(starts + sides)], 1), "width": 9 + size}

    def judge(self, got: Any, wanted: torch.Tensor, boxes: torch.Tensor, width: int) -> None:
        require(as_tensor(got).shape == boxes.shape, "Keep the shape (N, 4), even where N is 0.")
        require(got[:, 1::2].tolist() == boxes[:, 1::2].tolist(), "A flip from left to right changes no y.")
        require((got[:, 0] < got[:, 2]).all(), "A box now ends before it starts. The flip swaps its two edges.")
        off_by_one = len(boxes) and (got - wanted)[:, ::2].eq(-1).all()
        require(not off_by_one, "It is one pixel off. x2 lies just past the box, as the end of a slice does.")
        require(got.tolist() == wanted.tolist(), "An edge that lay x from the left now lies x from the right.")


class RandomCrop(FunctionExercise):
    takeaway = "One draw moves both."
    advice_on_error = "The square may be as large as the image, which need not be square."
    draws_per_size = 3
    one_right_result = False
    _CROPS = 120
    """With at most four places on an axis, chance leaves one out less than once in 10 ** 14 times."""

    def solution(self, image: torch.Tensor, mask: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
        top, left = (self._random.randint(0, side - size) for side in mask.shape)
        return image[:, top : top + size, left : left + size], mask[top : top + size, left : left + size]

    def __init__(self) -> None:
        self._random = Random(0)

    def draw(self, random: Random, size: int) -> Inputs:
        side = 2 + size // 4
        rows, columns = (side + random.randint(0, 3) for _ in range(2))
        return {"mask": torch.arange(rows * columns).reshape(rows, columns), "size": side}

    def run(self, function: Any, mask: torch.Tensor, size: int) -> dict[str, list[int]]:
        """Where the crops start. Each pixel holds its own number, so a crop shows where it was cut."""
        image, corners = mask.expand(3, -1, -1).float(), set()
        for _ in range(self._CROPS):
            crop, its_mask = map(
                as_tensor, as_pair(call(function, image, mask, size), "Return the image and the mask.")
            )
            shapes = f"{(3, size, size)} and {(size, size)}, not {tuple(crop.shape)} and {tuple(its_mask.shape)}"
            require((crop.shape, its_mask.shape) == ((3, size, size), (size, size)), f"The shapes should be {shapes}.")
            require(crop.tolist() == [its_mask.tolist()] * 3, "The image and the mask are cut from different places.")
            top, left = divmod(int(its_mask[0, 0]), mask.shape[1])
            is_square = its_mask.tolist() == mask[top : top + size, left : left + size].tolist()
            require(is_square, "Cut out one square of neighbouring pixels, and leave them as they are.")
            corners.add((top, left))
        tops, lefts = (sorted(set(starts)) for starts in zip(*corners, strict=True))
        tied = min(len(tops), len(lefts)) > 1 and len(corners) == max(len(tops), len(lefts))
        require(not tied, "The top and the left always go together. Draw a number for each.")
        return {"tops drawn": tops, "lefts drawn": lefts}

    def judge(self, got: dict[str, list[int]], wanted: dict[str, list[int]], mask: torch.Tensor, size: int) -> None:
        require(got == wanted, f"Some places never came up in {self._CROPS} crops. Include the last, and set no seed.")


GRADERS: dict[str, Grader] = {
    "11.1": equals(
        68,
        "The rarer the flip, the more draws look right, and the longer the fault stays hidden.",
        "Add the chance that both are flipped to the chance that neither is.",
        (0.68, "That is the share. Give it in per cent."),
        (64, "That is when neither is flipped. The mask also fits when both are."),
        (4, "That is when both are flipped. The mask also fits when neither is."),
        (80, "The mask has a coin of its own, and may be flipped when the image is not."),
        (32, "That is how often it does not fit."),
    ),
    "11.2": FlipBoxes(),
    "11.3": RandomCrop(),
}
