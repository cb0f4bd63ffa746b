"""Divides an epoch into the cells of a strip, for the figure and the explorer."""

import math
from typing import NamedTuple

import numpy as np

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
    return _cells(results.batches.status, math.ceil(results.batches.count / most))


def cells_by_rank(results: Results, most: int = MOST_CELLS) -> list[list[Cell]]:
    """A row for each rank, all on one scale. The batches count as on that rank."""
    width = math.ceil(max(len(share.batches) for share in results.scan.ranks) / most)
    return [_cells(results.batches.status_on(rank), width) for rank in range(len(results.scan.ranks))]


def _cells(status: np.ndarray, width: int) -> list[Cell]:
    cells = []
    for start in range(0, len(status), max(width, 1)):
        worst = start + int(status[start : start + width].argmax())
        cells.append(Cell(start, min(start + width, len(status)), BatchStatus(status[worst]), worst))
    return cells
