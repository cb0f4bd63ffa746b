"""Measures token ids and recordings together, whatever their lengths.

A `BlockBuilder` for each of several hundred lengths would measure one row at a time, and take ten times as long.
"""

import struct
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from nbhelpers.measure.arrays import Ragged
from nbhelpers.measure.base import Measure
from nbhelpers.measure.block import STACK_BYTES, Block, BlockBuilder
from nbhelpers.measure.forms import form_of
from nbhelpers.model.records import Field, Form

MIN_LENGTH, MAX_LENGTH = 8, 2**20
LONG = 1025
"""The same measures apply to all rows that are at least so long."""
_MIN_LENGTHS = {"int64": MIN_LENGTH, "int32": MIN_LENGTH, "float32": LONG, "float64": LONG, "int16": LONG}
_KINDS = {
    torch.Tensor: attrgetter("dtype", "ndim", "requires_grad", "is_cpu", "layout"),
    np.ndarray: attrgetter("dtype", "ndim", "strides"),
}


def ragged_rows(values: Sequence[Any]) -> tuple[Form, list[np.ndarray]] | None:
    """The form of the first and the numbers of each, if the values are such rows and differ only in length."""
    first = values[0]
    if type(first) is list:
        if not all(
            type(each) is list and MIN_LENGTH <= len(each) <= MAX_LENGTH and type(each[0]) is int for each in values
        ):
            return None
        try:  # `pack` takes nothing but integers, and is much quicker than looking at their types
            rows = [np.frombuffer(struct.pack(f"{len(each)}q", *each), np.int64) for each in values]
        except struct.error:
            return None
        return Form("sequence", "list", "int", (len(first),)), rows
    if type(first) not in _KINDS or first.ndim != 1 or len({*map(type, values)}) > 1:
        return None
    form = form_of(first)
    if form.dtype not in _MIN_LENGTHS or form.flaw or form.shape[0] < _MIN_LENGTHS[form.dtype]:
        return None
    if len({*map(_KINDS[type(first)], values)}) > 1:
        return None
    lengths = {each.shape[0] for each in values}
    if min(lengths) < _MIN_LENGTHS[form.dtype] or max(lengths) > MAX_LENGTH or (len(lengths) == 1 and len(values) > 1):
        return None
    # Copies, since the dataset may reuse its memory.
    return form, [(each.numpy(force=True) if type(each) is torch.Tensor else each).copy() for each in values]


class RaggedBuilder(BlockBuilder):
    """For rows to which the same measures apply. Its `form` is that of one of them."""

    arrays_type = Ragged

    def __init__(self, name: Field, parent: Field, form: Form, measures: Sequence[Measure]) -> None:
        super().__init__(name, parent, form, measures)
        self._lengths: list[int] = []
        self._waiting_bytes = 0

    def add_row(self, row: int, numbers: np.ndarray) -> None:
        self._rows.append(row)
        self._lengths.append(len(numbers))
        self._stacked_rows.append(row)
        self._stacks.append(numbers)
        self._waiting_bytes += numbers.nbytes
        if self._waiting_bytes >= STACK_BYTES:
            self._measure_stacks()

    def finish(self) -> Block:
        return super().finish()._replace(lengths=np.array(self._lengths, np.int32))

    def _measure_stacks(self) -> None:
        if self._stacks:
            self._measure(np.array(self._stacked_rows, np.intc), self._stacks)
            self._stacks, self._stacked_rows, self._waiting_bytes = [], [], 0

    def _array_of(self, value: Any) -> Any:
        return value
