"""Mini-batches from a grid."""

import math
from random import Random
from typing import Any

import torch

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs
from nbhelpers.examples.course.marking import Grader, as_tensor, equals, require


class CutTile(FunctionExercise):
    takeaway = "With a __len__, that is a whole tile dataset."

    def solution(self, grid: torch.Tensor, index: int, size: int) -> torch.Tensor:
        row, column = divmod(index, grid.shape[1] // size)
        return grid[row * size : (row + 1) * size, column * size : (column + 1) * size]

    def draw(self, random: Random, size: int) -> Inputs:
        down, across = (random.randint(1, 2 + size // 3) for _ in range(2))
        side = random.randint(2, 2 + size // 4)
        shape = (down * side, across * side, random.randint(1, 3))
        grid = torch.arange(math.prod(shape)).reshape(shape)
        return {"grid": grid, "index": random.randrange(down * across), "size": side}

    def judge(self, got: Any, wanted: torch.Tensor, grid: torch.Tensor, index: int, size: int) -> None:
        top, left, _ = (grid == wanted[0, 0, 0]).nonzero()[0].tolist()
        require(
            as_tensor(got).shape == wanted.shape and got.tolist() == wanted.tolist(),
            f"In a {tuple(grid.shape)} grid, this tile starts at row {top}, column {left}, "
            f"and has shape {tuple(wanted.shape)}.",
        )


GRADERS: dict[str, Grader] = {
    "4.1": equals(
        (8, (4, 128, 256, 2)),
        "A tile keeps every axis of the grid, and the loader adds one in front.",
        "Count the tiles down and across. A batch is (tiles, rows, columns, channels).",
        ((32, (4, 128, 256, 2)), "There are 32 tiles. How many batches is that?"),
        ((8, (128, 256, 2)), "That is the shape of one tile. A batch has one more axis."),
        ((8, (4, 128, 256)), "A tile keeps the grid's channels too."),
        ((8, (4, 2, 128, 256)), "The loader moves no axis. The channels stay where the grid has them."),
        ((8, (4, 256, 128, 2)), "Rows come before columns."),
    ),
    "4.2": CutTile(),
    "4.3": equals(
        6,
        "The overlap has to be twice as wide as the network sees in one direction.",
        "Each layer sees one cell further. How many cells does each of two neighbouring tiles have to give up?",
        (2, "That is enough for one layer. The second layer reads the cells that the first has spoilt."),
        (3, "Each tile spoils 3 cells at its edge, and two tiles meet at a seam."),
        (7, "The network sees 7 cells across, but one of them is the cell itself. A smaller overlap will do."),
    ),
}
