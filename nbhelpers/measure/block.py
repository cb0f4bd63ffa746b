"""Runs the measures on values of one field and form. A measure that raises loses only its own result for that row."""

import contextlib
import math
import os
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.loaders.adapters import is_foreign_array, to_numpy
from nbhelpers.measure.base import Measure
from nbhelpers.measure.forms import TEXTS, numbers_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Fault, Field, Form, State
from nbhelpers.process.faults import fault_of

MAX_TEXT = 60
SMALL = 1024
"""Arrays up to this size are stacked and measured together."""
MAX_GROUP = 2**25
"""Values in the larger arrays that are measured together. Turning a sample into an array may copy it."""


@dataclass
class Results:
    """What one measure gave for some rows. It is kept as bytes, which are quick to add to and to send."""

    blank: np.ndarray
    """The result of a row that has none: the measure's columns, and `state`."""
    rows: array = field(default_factory=lambda: array("i"))
    data: bytearray = field(default_factory=bytearray)
    fault: Fault | None = None
    """The first that the measure raised."""

    def add(self, row: int, numbers: tuple[Any, ...], state: State) -> None:
        self.data += np.array((*numbers, state), self.blank.dtype).tobytes()
        self.rows.append(row)


class Block(NamedTuple):
    """The measurements of some rows that have one form in one field."""

    field: Field
    parent: Field
    form: Form
    rows: np.ndarray
    results: dict[str, Results]
    texts: list[bytes]


class BlockBuilder:
    def __init__(self, name: Field, parent: Field, form: Form, measures: Sequence[Measure]) -> None:
        """`RANGE` is the first of the measures."""
        self._field, self._parent, self._form = name, parent, form
        is_leaf = (form.dtype or form.family in TEXTS) and 0 not in form.shape
        chosen = [measure for measure in measures if is_leaf and _may_apply(measure, name, form)]
        self._measures = {measure: Results(measure.blank_result()) for measure in chosen}
        self._rows: list[int] = []
        self._texts: list[bytes] = []
        self._stacks: list[np.ndarray] = []
        self._stacked_rows: list[int] = []

    def add(self, rows: list[int], values: Any) -> int:
        """Returns the number of bytes that are now held until `finish`."""
        self._rows.extend(rows)
        if self._form.family in TEXTS:
            self._texts.extend(map(_preview, values))
        if not self._measures:
            return 0
        if (stacked := _stacked(values, self._form)) is None:
            step = max(MAX_GROUP // math.prod(self._form.shape), 1)
            for start in range(0, len(rows), step):
                self._measure_group(rows[start : start + step], values[start : start + step])
            return 0
        self._stacked_rows.extend(rows)
        self._stacks.append(stacked)
        return stacked.nbytes

    def finish(self) -> Block:
        if self._stacks:
            self._measure_stack(np.array(self._stacked_rows, np.intc), np.concatenate(self._stacks))
        results = {measure.name: results for measure, results in self._measures.items() if results.rows}
        return Block(self._field, self._parent, self._form, np.array(self._rows, np.int32), results, self._texts)

    def _array_of(self, value: Any) -> np.ndarray | None:
        if self._form.family not in TEXTS:
            return numbers_of(value, self._form)
        text = os.fspath(value)
        return np.frombuffer(text if isinstance(text, bytes) else text.encode(errors="replace"), np.uint8)

    def _measure_one(self, row: int, value: Any, to_array: Callable[[Any], np.ndarray | None]) -> None:
        numbers, ends = None, None
        for measure, results in self._measures.items():
            try:
                if (numbers := to_array(value) if numbers is None else numbers) is None or not numbers.size:
                    return
                within = ends is None or measure.applies_within(*ends)
                if within and measure.applies_to(self._field, self._form) and measure.selects(numbers[None]):
                    result = measure.of(numbers)
                    results.add(row, result, State.FINE)
                    ends = result if measure is RANGE else ends
            except Exception as error:
                results.add(row, results.blank.item()[:-1], State.FAILED)
                results.fault = results.fault or fault_of(error)

    def _measure_stack(self, rows: np.ndarray, stacked: np.ndarray) -> None:
        try:
            self._measure_together(rows, stacked)
        except Exception:  # one by one, the fault is recorded for just the rows that raise it
            for row, value in zip(rows.tolist(), stacked, strict=True):
                self._measure_one(row, value, np.asarray)

    def _measure_group(self, rows: list[int], values: Any) -> None:
        if self._form.family not in TEXTS:
            with contextlib.suppress(Exception):  # one by one, the fault is recorded for just the rows that raise it
                arrays = np.fromiter(map(self._array_of, values), object, len(rows))
                return self._measure_together(np.array(rows, np.intc), arrays)
        for row, value in zip(rows, values, strict=True):
            self._measure_one(row, value, self._array_of)

    def _measure_together(self, rows: np.ndarray, arrays: np.ndarray) -> None:
        """`arrays` is a stack of small arrays, or an object array of large ones. If this raises, nothing is kept."""
        ranges = _results_of(RANGE, arrays)
        found = [self._table_of(measure, rows, arrays, ranges) for measure in self._measures]
        for results, (measured, table) in zip(self._measures.values(), found, strict=True):
            results.rows.frombytes(measured.tobytes())
            results.data += table.tobytes()

    def _table_of(
        self, measure: Measure, rows: np.ndarray, arrays: np.ndarray, ranges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            within = measure.applies_within(ranges["low"], ranges["high"])
        rows, arrays = _chosen(rows, arrays, measure.applies_to(self._field, self._form) and within)
        if len(rows):
            rows, arrays = _chosen(rows, arrays, _selected_by(measure, arrays))
        table = np.zeros(len(rows), self._measures[measure].blank.dtype)
        if len(rows):
            table[list(measure.columns.names or ())] = ranges if measure is RANGE else _results_of(measure, arrays)
            table["state"] = State.FINE
        return rows, table


def _results_of(measure: Measure, arrays: np.ndarray) -> np.ndarray:
    return measure.of_each(list(arrays)) if arrays.dtype == object else measure.of_stack(arrays)


def _selected_by(measure: Measure, arrays: np.ndarray) -> Any:
    if arrays.dtype == object:
        return [bool(measure.selects(array[None])) for array in arrays]
    return measure.selects(arrays)


def _chosen(rows: np.ndarray, arrays: np.ndarray, chosen: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.all(chosen):
        return rows, arrays
    chosen = np.broadcast_to(chosen, len(rows))
    return rows[chosen], arrays[chosen]


def _may_apply(measure: Measure, name: Field, form: Form) -> bool:
    try:
        return measure.applies_to(name, form)
    except Exception:  # it raises again for each row, where the fault is recorded
        return True


def _stacked(values: Any, form: Form) -> np.ndarray | None:
    """None for values that have to be measured one by one."""
    if form.family in TEXTS or math.prod(form.shape) > SMALL:
        return None
    try:
        if numbers_of(values[0], form) is None:
            return None
        if form.family == "tensor":
            plain = values if form.type == "Tensor" else [value.as_subclass(torch.Tensor) for value in values]
            return numbers_of(torch.stack(plain), form)
        return np.array([*map(to_numpy, values)] if is_foreign_array(values[0]) else values)
    except Exception:  # one by one, the fault is recorded for just the rows that raise it
        return None


def _preview(text: Any) -> bytes:
    if isinstance(text, bytes):
        return repr(text[: MAX_TEXT // 4]).encode()
    text = str(text)
    if len(text) > MAX_TEXT:  # the end of a path tells more than its start
        text = "..." + text[3 - MAX_TEXT :] if "/" in text[-MAX_TEXT:] else text[: MAX_TEXT - 3] + "..."
    return text.encode(errors="replace")
