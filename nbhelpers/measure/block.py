"""Runs the measures on values of one field and form. A measure that raises loses only its own result for that row."""

import itertools
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.loaders.adapters import is_foreign_array, to_numpy
from nbhelpers.measure.arrays import Arrays
from nbhelpers.measure.base import Measure
from nbhelpers.measure.forms import TEXTS, numbers_of
from nbhelpers.measure.stacks import MAX_STACKED_BYTES
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Fault, Field, Form, State
from nbhelpers.model.tables import Table, joined
from nbhelpers.process.faults import fault_of

MAX_TEXT = 60
STACK_BYTES = 2**20
"""Small arrays are stacked, and measured together once they make up so many bytes."""
MAX_GROUP = 2**25
"""Values in the larger arrays that are measured together. Turning a sample into an array may copy it."""


@dataclass
class Results:
    """What one measure gave for some rows."""

    blank: np.ndarray
    """The result of a row that has none: the measure's columns, and `state`."""
    parts: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """Rows, and their results as raw bytes, since NumPy would copy records column by column."""
    fault: Fault | None = None
    """The first that the measure raised."""
    table: Table | None = None

    def add(self, rows: np.ndarray, table: np.ndarray) -> None:
        self.parts.append((rows, table.view((np.void, table.itemsize))))

    def joined(self) -> "Results":
        """With one part, which is quicker to send."""
        rows, data = (np.concatenate(each) if each[1:] else each[0] for each in zip(*self.parts, strict=True))
        return replace(self, parts=[(rows, data)])


class Block(NamedTuple):
    """The measurements of some rows that have one form in one field."""

    field: Field
    parent: Field
    form: Form
    rows: np.ndarray
    results: dict[str, Results]
    texts: list[bytes]
    lengths: np.ndarray | None = None
    """For rows of integers, whose forms differ from `form` in their length: that of each."""


class BlockBuilder:
    arrays_type = Arrays

    def __init__(self, name: Field, parent: Field, form: Form, measures: Sequence[Measure]) -> None:
        """`RANGE` is the first of the measures."""
        self._field, self._parent, self._form = name, parent, form
        is_leaf = (form.dtype or form.family in TEXTS) and 0 not in form.shape
        chosen = [measure for measure in measures if is_leaf and may_apply(measure, name, form)]
        self._measures = {measure: Results(measure.blank_result()) for measure in chosen}
        self._rows: list[int] = []
        self._texts: list[bytes] = []
        self._stacks: list[np.ndarray] = []
        self._stacked_rows: list[int] = []

    def add(self, rows: list[int], values: Any) -> None:
        self._rows.extend(rows)
        if self._form.family in TEXTS:
            self._texts.extend(map(_preview, values))
        if not self._measures:
            return
        if (stacked := _stacked(values, self._form)) is not None:
            self._stacked_rows.extend(rows)
            self._stacks.append(stacked)
            if len(self._stacked_rows) * stacked[0].nbytes >= STACK_BYTES:
                self._measure_stacks()
            return
        step = max(MAX_GROUP // math.prod(self._form.shape), 1)
        for start in range(0, len(rows), step):
            self._measure(np.array(rows[start : start + step], np.intc), values[start : start + step])

    def finish(self) -> Block:
        self._measure_stacks()
        results = {measure.name: results.joined() for measure, results in self._measures.items() if results.parts}
        return Block(self._field, self._parent, self._form, np.array(self._rows, np.int32), results, self._texts)

    def _measure_stacks(self) -> None:
        if self._stacks:
            self._measure(
                np.array(self._stacked_rows, np.intc),
                np.concatenate(self._stacks) if self._stacks[1:] else self._stacks[0],
            )
            self._stacks, self._stacked_rows = [], []

    def _measure(self, rows: np.ndarray, values: Any) -> None:
        """Where a measure raises, the rows are tried one by one, so that only the right ones get the fault."""
        try:
            items = values if isinstance(values, np.ndarray) else [*map(self._array_of, values)]
        except Exception as error:
            if len(rows) == 1:
                self._fail(self._measures, rows, error)
            for place in range(len(rows) * (len(rows) > 1)):
                self._measure(rows[place : place + 1], values[place : place + 1])
            return
        if not isinstance(items, np.ndarray):
            usable = [item is not None and item.size > 0 for item in items]
            rows, items = rows[usable], list(itertools.compress(items, usable))
        if len(rows):
            arrays, ranges = self.arrays_type(items), None
            for measure in self._measures:
                table = self._run(measure, rows, arrays, ranges)
                ranges = table if measure is RANGE else ranges

    def _run(self, measure: Measure, rows: np.ndarray, arrays: Arrays, ranges: np.ndarray | None) -> np.ndarray | None:
        """Returns the results if it was run on them all."""
        try:
            with np.errstate(all="ignore"):
                chosen = ranges is None or measure.applies_within(ranges["low"], ranges["high"])
            chosen = np.broadcast_to(measure.applies_to(self._field, self._form) and chosen, len(rows))
            if not chosen.any() or not (chosen := chosen & measure.selects(arrays)).any():
                return None
            measured, some = (rows, arrays) if chosen.all() else (rows[chosen], arrays.only(chosen))
            table = np.zeros(len(measured), self._measures[measure].blank.dtype)
            found, by_column = measure.with_table(measured, some)
            table[list(measure.columns.names or ())] = found
            table["state"] = State.FINE
        except Exception as error:
            if len(rows) == 1:
                self._fail([measure], rows, error)
            for place in range(len(rows) * (len(rows) > 1)):
                one = slice(place, place + 1)
                self._run(measure, rows[one], Arrays(arrays.items[one]), None if ranges is None else ranges[one])
            return None
        results = self._measures[measure]
        results.add(measured, table)
        results.table = joined(results.table, by_column)
        return table

    def _fail(self, measures: Iterable[Measure], rows: np.ndarray, error: Exception) -> None:
        for results in (self._measures[measure] for measure in measures):
            failed = results.blank.repeat(len(rows))
            failed["state"] = State.FAILED
            results.add(rows, failed)
            results.fault = results.fault or fault_of(error)

    def _array_of(self, value: Any) -> Any:
        if self._form.family not in TEXTS:
            return numbers_of(value, self._form)
        text = os.fspath(value)
        return np.frombuffer(text if isinstance(text, bytes) else text.encode(errors="replace"), np.uint8)


def may_apply(measure: Measure, name: Field, form: Form) -> bool:
    try:
        return measure.applies_to(name, form)
    except Exception:  # it raises again for each row, where the fault is recorded
        return True


def _stacked(values: Any, form: Form) -> np.ndarray | None:
    """None for values that have to be measured one by one."""
    if isinstance(values, np.ndarray):
        return values
    if form.family in TEXTS or math.prod(form.shape) > MAX_STACKED_BYTES:
        return None
    try:
        if (first := numbers_of(values[0], form)) is None or first.nbytes > MAX_STACKED_BYTES:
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
