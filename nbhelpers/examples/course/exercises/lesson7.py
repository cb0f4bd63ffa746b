"""Faults that raise nothing, and what workers change."""

from random import Random
from string import ascii_lowercase
from typing import Any

import torch

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_lists,
    as_tensor,
    call,
    close,
    equals,
    require,
)


class MyShare(FunctionExercise):
    takeaway = "Every file is read once, however many workers there are."
    one_right_result = False

    def solution(self, files: list[str], worker_id: int, num_workers: int) -> list[str]:
        return files[worker_id::num_workers]

    def draw(self, random: Random, size: int) -> Inputs:
        files = [f"{letter}.txt" for letter in ascii_lowercase[: random.randint(1, 2 * size)]]
        return {"files": files, "num_workers": random.randint(1, 2 + size // 2)}

    def run(self, function: Any, files: list[str], num_workers: int) -> dict[str, Any]:
        return {f"worker {n}": as_lists(call(function, files.copy(), n, num_workers)) for n in range(num_workers)}

    def judge(self, got: dict[str, Any], _wanted: Any, files: list[str], num_workers: int) -> None:
        shares = got.values()
        require(all(isinstance(share, list) for share in shares), "Return a list of files, even if it holds just one.")
        served = [item for share in shares for item in share]
        require(not any(isinstance(item, int) for item in served), "Those are positions. Return the files themselves.")
        require(sorted(served) == files, "Each file should be in exactly one worker's share.")
        require(max(map(len, shares)) - min(map(len, shares)) <= 1, "The shares' sizes should differ by at most one.")


class Standardise(FunctionExercise):
    takeaway = "It neither makes NaN nor alters the stored data."
    draws_per_size = 15
    keeps_inputs = True

    def solution(self, image: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(image) if image.min() == image.max() else (image - image.mean()) / image.std()

    def draw(self, random: Random, size: int) -> Inputs:
        shape = (random.randint(2, 1 + size), random.randint(2, 1 + size))
        if random.random() < 0.3:
            return {"image": torch.full(shape, random.choice([0, 1, 0.1, 0.3, 100.1, -1000.7]), dtype=torch.float32)}
        image = torch.tensor(integers(random, 0, random.choice([0, 2, 9]), *shape)).float()
        image.view(-1)[random.randrange(image.numel())] = 10
        return {"image": (image + random.choice([0, 0, -20])) * random.choice([1, 1, 0.001])}

    def judge(self, got: Any, wanted: torch.Tensor, image: torch.Tensor) -> None:
        require(as_tensor(got).shape == image.shape, "The result should have the shape of the image.")
        if wanted.any():
            require(got.any(), "This image is not blank, however faint. Only one whose values are all equal is.")
            either_deviation = (wanted, wanted / wanted.std(correction=0))
            require(
                any(close(got, each, 0.01 * each.abs().max().item()) for each in either_deviation),
                "Subtract the mean of the whole image, and divide by its standard deviation.",
            )
            return
        advice = "Test whether the minimum equals the maximum, and if so return zeros."
        require(got.isfinite().all(), f"A blank image gives NaN or infinity, since it divides by 0. {advice}")
        if got.abs().max() >= 1e-3:
            require(close(got, image), f"The mean is rounded a little, and a tiny divisor magnifies that. {advice}")
            raise Wrong(f"A blank image comes back as it was. {advice}")


GRADERS: dict[str, Grader] = {
    "7.1": equals(
        (30, 9),
        "Each worker runs the whole stream, and makes its own short last batch.",
        "Each worker has a copy of the stream, and batches it alone.",
        ((30, 8), "Workers do not pool their samples. Each makes its own last batch."),
        ((30, 6), "Without drop_last, each worker also yields its short last batch."),
        ((10, 3), "That is the result with no workers. Nothing tells this stream to share out its items."),
        ((9, 30), "Give the samples first, and then the batches."),
    ),
    "7.2": MyShare(),
    "7.3": Standardise(),
}
