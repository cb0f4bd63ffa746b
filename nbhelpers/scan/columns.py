"""What was measured of one field, for every sample."""

import copy
from typing import Any

import numpy as np

from nbhelpers.measure.base import Measure
from nbhelpers.measure.block import Block
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import Fault, Field, Form, State, Value
from nbhelpers.model.tables import Table, joined

ABSENT = Form("none", "absent")
_END = b"$"
"""Follows each stored text, since NumPy would drop zero bytes at its end."""


def resized(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    return np.concatenate([array, np.full((size - len(array), *array.shape[1:]), fill, array.dtype)])


def renumbered(by_number: dict[int, Any], kept: np.ndarray) -> dict[int, Any]:
    numbers = np.intersect1d(np.fromiter(by_number, int, len(by_number)), kept).tolist() if by_number else []
    return dict(zip(np.searchsorted(kept, numbers).tolist(), map(by_number.get, numbers), strict=True))


class Column:
    """One field. Row `r` has the form `forms[ids[r]]`, and id 0 stands for a row without this field."""

    def __init__(self, parent: Field, size: int) -> None:
        self.parent = parent
        self.forms = [ABSENT]
        self.ids = np.zeros(size, np.int32)
        self.by_measure: dict[str, np.ndarray] = {}
        """For each measure's name, a structured array with its result for each row."""
        self.faults: dict[str, Fault] = {}
        """For each measure that raised, one of its faults."""
        self.texts: np.ndarray | None = None
        """For each row, the preview of its text, as wide as the longest. Read it with `text_at`."""
        self.table: Table | None = None
        """If the field holds rows of features."""
        self.id_of = {ABSENT: 0}
        self.id_of_length: dict[Form, dict[int, int]] = {}
        """The ids of rows that differ only in length. Making the form of each row would slow a scan of texts."""
        self._blanks: dict[str, np.ndarray] = {}

    def absorb(self, block: Block) -> None:
        if block.lengths is None:
            self.ids[block.rows] = self._id(block.form)
        else:
            by_length, lengths = self.id_of_length.setdefault(block.form._replace(shape=()), {}), block.lengths.tolist()
            for length in sorted(set(lengths).difference(by_length)):
                by_length[length] = self._id(block.form._replace(shape=(length,)))
            self.ids[block.rows] = [by_length[length] for length in lengths]
        for name, results in block.results.items():
            self._blanks[name] = results.blank
            if name not in self.by_measure:
                self.by_measure[name] = results.blank.repeat(len(self.ids))
            for rows, data in results.parts:
                self.by_measure[name].view(data.dtype).put(rows, data)
            self.table = joined(self.table, results.table)
            if results.fault:
                self.faults.setdefault(name, results.fault)
        if block.texts:
            self.set_texts(block.rows, block.texts)

    def _id(self, form: Form) -> int:
        if form not in self.id_of:
            self.id_of[form] = len(self.forms)
            self.forms.append(form)
        return self.id_of[form]

    def set_texts(self, rows: Any, texts: list[bytes]) -> None:
        new = np.array([text + _END for text in texts], bytes)
        if self.texts is None:
            self.texts = np.zeros(len(self.ids), new.dtype)
        elif self.texts.itemsize < new.itemsize:
            self.texts = self.texts.astype(new.dtype)
        self.texts[rows] = new

    def form(self, row: int) -> Form:
        return self.forms[self.ids[row]]

    def results(self, measure: Measure) -> np.ndarray | None:
        """By row, or None if no row has a result. Rows that were not `measured` hold the measure's blank."""
        return self.by_measure.get(measure.name)

    def measured(self, measure: Measure) -> np.ndarray:
        """For each row, whether the measure applied to it and did not raise."""
        results = self.results(measure)
        return np.zeros(len(self.ids), bool) if results is None else results["state"] == State.FINE

    def value(self, row: int) -> Value:
        ranges, levels = self.results(RANGE), self.results(LEVEL)
        low, high = RANGE.blank if ranges is None else ranges[row].item()[:2]
        return Value(self.form(row), low, high, 0.0 if levels is None else float(levels["level"][row]))

    def text_at(self, row: int) -> str:
        return "" if self.texts is None else self.texts[row].removesuffix(_END).decode()

    def where(self, test: Any) -> np.ndarray:
        """For each row, whether it has this field with a form that passes the test."""
        return np.array([False, *map(test, self.forms[1:])], bool)[self.ids]

    def commonest(self) -> Form:
        if len(self.forms) == 2 and self.ids.any():
            return self.forms[1]
        counts = np.bincount(self.ids, minlength=len(self.forms))
        counts[0] = 0
        # Ids follow the order of arrival, so break ties by row.
        return self.form(int(np.argmax((counts == counts.max())[self.ids]))) if counts.any() else ABSENT

    def selected(self, rows: Any) -> "Column":
        other = copy.copy(self)
        other.forms, other.id_of, other.ids = list(self.forms), dict(self.id_of), self.ids[rows]
        other.id_of_length = {}
        other.by_measure = {name: results[rows] for name, results in self.by_measure.items()}
        other.faults, other.table = dict(self.faults), self.table and self.table.selected(rows)
        other.texts = None if self.texts is None else self.texts[rows]
        return other

    def grow(self, size: int) -> None:
        self.ids = resized(self.ids, size)
        self.by_measure = {name: resized(held, size, self._blanks[name]) for name, held in self.by_measure.items()}
        self.texts = None if self.texts is None else resized(self.texts, size, b"")
