"""Why is my batch a list?"""

from random import Random
from typing import Any

import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    as_tensor,
    call,
    close,
    equals,
    require,
)


class ColumnSums(FunctionExercise):
    takeaway = "One comma does it, with no dummy column."
    advice_on_error = "Each batch is a list of one tensor, and the last one may be short."
    draws_per_size = 10

    def solution(self, loader: DataLoader) -> Any:
        return sum(rows.sum(dim=0) for (rows,) in loader)

    def draw(self, random: Random, size: int) -> Inputs:
        return {"table": torch.tensor(integers(random, -9, 9, size, 3)) / 2, "batch_size": random.randint(1, 5)}

    def run(self, function: Any, table: torch.Tensor, batch_size: int) -> Any:
        return call(function, DataLoader(TensorDataset(table), batch_size))

    def judge(self, got: Any, wanted: torch.Tensor, table: torch.Tensor, batch_size: int) -> None:
        require(as_tensor(got).shape == (3,), f"Three columns should give shape (3,), not {tuple(got.shape)}.")
        require(close(got, wanted), "Start from zero, and add up every row of every batch.")


class AsRows(FunctionExercise):
    takeaway = "Better still, have the dataset return a tensor in the first place."
    advice_on_error = "Each tensor in the list is a column."

    def solution(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack(batch, dim=1)

    def draw(self, random: Random, size: int) -> Inputs:
        samples = integers(random, 0, 9, random.randint(1, 1 + size // 2), random.randint(2, 2 + size // 2))
        return {"batch": default_collate((samples + random.choice([0, 0.5])).tolist())}

    def judge(self, got: Any, wanted: torch.Tensor, batch: list[torch.Tensor]) -> None:
        require(as_tensor(got).shape == wanted.shape, f"Give one row for each sample. {self.advice_on_error}")
        require(got.is_floating_point() or not wanted.is_floating_point(), "The numbers need not be whole.")
        require(got.tolist() == wanted.tolist(), f"The numbers are in the wrong places. {self.advice_on_error}")


GRADERS: dict[str, Grader] = {
    "5.1": equals(
        [(8, 3), (8,)],
        "The list has one item for each field, whatever the batch size.",
        "There is one shape for each tensor given to TensorDataset, and each starts with the batch size.",
        ([(8, 3), (8, 1)], "One label is a single number with no axes. Stacking adds just one."),
        ([(8, 3), 8], "Nearly. In Python, (8) is just the number 8. A tuple of one item needs a comma."),
        ([(100, 3), (100,)], "Those are the shapes of the whole data. A batch holds 8 samples."),
        ([(3,), ()], "Those are the shapes in one sample. A batch has one more axis."),
    ),
    "5.2": ColumnSums(),
    "5.3": AsRows(),
}
