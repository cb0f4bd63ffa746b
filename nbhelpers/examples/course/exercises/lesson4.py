"""Mini-batches from a grid."""

import itertools
from typing import Any

import torch

from nbhelpers.examples.course.marking import Grader, as_tensor, call, equals, require


def _cut_tile(function: Any) -> str:
    for rows, columns, channels, size in ((4, 6, 2, 2), (12, 6, 1, 3), (4, 16, 5, 4)):
        grid = torch.arange(rows * columns * channels).reshape(rows, columns, channels)
        for index, (top, left) in enumerate(itertools.product(range(0, rows, size), range(0, columns, size))):
            what = f"tile {index} of a {tuple(grid.shape)} grid with size {size}"
            tile = as_tensor(call(function, grid.clone(), index, size, on=what))
            wanted = grid[top : top + size, left : left + size]
            start = f"It is wrong for {what}. That tile starts at row {top}, column {left}"
            require(tile.shape == wanted.shape, f"{start}, and has shape {(*wanted.shape,)}, not {(*tile.shape,)}.")
            require(tile.tolist() == wanted.tolist(), f"{start}.")
    return "With a __len__, that is a whole tile dataset."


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
    "4.2": _cut_tile,
    "4.3": equals(
        6,
        "The overlap has to be twice as wide as the network sees in one direction.",
        "Each layer sees one cell further. How many cells does each of two neighbouring tiles have to give up?",
        (2, "That is enough for one layer. The second layer reads the cells that the first has spoilt."),
        (3, "Each tile spoils 3 cells at its edge, and two tiles meet at a seam."),
        (7, "The network sees 7 cells across, but one of them is the cell itself. A smaller overlap will do."),
    ),
}
