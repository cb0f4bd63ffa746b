"""Divides an epoch into the cells of a strip, for the figure and the explorer."""

import math
from typing import NamedTuple

from nbhelpers.report.batches import BatchStatus
from nbhelpers.report.results import Results

MOST_CELLS = 200
STATUS_WORDS = {
    BatchStatus.FINE: "fine",
    BatchStatus.UNREAD: "not read",
    BatchStatus.SUSPECT: "runs, but holds a culprit",
    BatchStatus.FAILS: "fails",
}


class Cell(NamedTuple):
    """The batches from `start` up to `end`. `worst` is the first of them that has the worst status."""

    start: int
    end: int
    status: BatchStatus
    worst: int


def cells_of(results: Results, most: int = MOST_CELLS) -> list[Cell]:
    status = results.batches.status
    width = max(math.ceil(len(status) / most), 1)
    cells = []
    for start in range(0, len(status), width):
        worst = start + int(status[start : start + width].argmax())
        cells.append(Cell(start, min(start + width, len(status)), BatchStatus(status[worst]), worst))
    return cells
