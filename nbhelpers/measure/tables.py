"""Measures a row of features, or a window of such rows, column by column."""

from typing import Any

import numpy as np

from nbhelpers.measure.arrays import Arrays
from nbhelpers.measure.axes import is_window
from nbhelpers.measure.base import Measure
from nbhelpers.measure.names import Hint, hint_of, is_of_objects
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role
from nbhelpers.model.tables import TOTALS, Table, chosen_among

MAX_COLUMNS = 1024
_NINES = [sign * (10.0**digits - 1) for digits in range(3, 8) for sign in (-1, 1)]
_FILLS = [-32768, 1e20, 1e30, -1e30, 9.96921e36, np.finfo(np.float32).min]
CODES = np.array([*_NINES, -99, -99.9, -999.9, 999.9, 9999.9, -888, -8888, *_FILLS], np.float32)
"""What surveys, weather records and rasters write for "missing"."""
CODES_KEPT = 2
MIN_STEPS, MAX_STEPS, RUN, PARTS = 8, 2**10, 4, 4
PLACE = np.uint64(MAX_STEPS - 1)
"""The bits of an anchor that hold its place."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
_OTHER_THINGS = (Hint.TOKENS, Hint.AUDIO, Hint.AUXILIARY, Hint.BOXES, Hint.MASK, Hint.CLASS, Hint.IDENTIFIER)


def could_be_table(field: Field, form: Form) -> bool:
    if not form.dtype.startswith(("float", "int", "uint", "bfloat")) or len(form.shape) not in (1, 2):
        return False
    is_flat = len(form.shape) == 1 or 1 in form.shape or is_window(form)
    return is_flat and max(form.shape) > 1 and hint_of(field) not in _OTHER_THINGS and not is_of_objects(field)


def _as_steps(stacked: np.ndarray) -> np.ndarray:
    """As (samples, steps, columns). Of two axes, the longer one is time."""
    return stacked.swapaxes(1, 2) if stacked.shape[1] < stacked.shape[2] else stacked


def _stack_of(arrays: Arrays) -> np.ndarray:
    return np.array(arrays.items) if arrays.stack is None else arrays.stack


def as_table(stacked: np.ndarray) -> np.ndarray:
    """As (samples, steps, columns), with one step for a plain row."""
    flat = stacked.ndim == 2 or stacked.shape[1] == 1
    return stacked.reshape(len(stacked), 1, -1) if flat else _as_steps(stacked)


class Columns(Measure):
    """For each sample, the first columns that hold one of `CODES`, counted from 1. For the dataset, a `Table`."""

    name = "columns"
    columns = np.dtype([("coded", "u2", (CODES_KEPT,))])
    roles = (Role.UNKNOWN,)

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_table(field, form) and (len(form.shape) == 2 or form.shape[0] <= MAX_COLUMNS)

    def selects(self, arrays: Arrays) -> bool:
        return arrays.shape[0] > 1 or arrays.size <= MAX_COLUMNS

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        return self.with_table(np.arange(len(arrays)), arrays)[0]

    def with_table(self, rows: np.ndarray, arrays: Arrays) -> tuple[np.ndarray, Table]:
        steps = as_table(_stack_of(arrays))
        lines, totals = steps.reshape(-1, steps.shape[2]), np.zeros(steps.shape[2], TOTALS)
        totals["count"], totals["code_low"], totals["code_high"] = len(lines), np.inf, -np.inf
        totals["low"], totals["high"] = _ends(lines)
        results = np.zeros(len(rows), self.columns)
        if not np.isfinite([totals["low"], totals["high"]]).all():
            finite = np.isfinite(lines)
            totals["missing"], (totals["low"], totals["high"]) = (~finite).sum(axis=0), _ends(lines, finite)
        # A code that is not its column's lowest or highest value is a value like any other.
        with np.errstate(over="ignore"):
            ends = np.array([totals["low"], totals["high"]], np.float32)
            suspects = np.flatnonzero((ends[..., None] == CODES).any(axis=(0, 2)))
            values = lines[:, suspects].astype(np.float32)
        if len(suspects):
            is_code = np.isin(values, CODES)
            totals["low"][suspects], totals["high"][suspects] = _ends(values, np.isfinite(values) & ~is_code)
            totals["code_low"][suspects], totals["code_high"][suspects] = _ends(values, is_code)
            held = is_code.reshape(len(rows), -1, len(suspects)).any(axis=1)
            first = np.argsort(~held, axis=1, kind="stable")[:, :CODES_KEPT]
            results["coded"][:, : first.shape[1]] = (suspects[first] + 1) * np.take_along_axis(held, first, axis=1)
        chosen = chosen_among(rows, steps.shape[2])
        chosen = chosen[np.unique(rows[chosen], return_index=True)[1]]  # a sampler may draw a row twice
        return results, Table(totals, rows[chosen], steps[chosen, -1].astype(np.float64))


def _ends(lines: np.ndarray, where: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    if where is not None:
        return np.where(where, lines, np.inf).min(axis=0), np.where(where, lines, -np.inf).max(axis=0)
    by_column = np.ascontiguousarray(lines.T) if lines.shape[1] < 64 else lines.T  # numpy reduces short rows slowly
    return by_column.min(axis=1), by_column.max(axis=1)


class Anchors(Measure):
    """In each quarter of a window, the run of four steps with the lowest hash, and its place.

    Windows that overlap tend to choose the same runs, so they are found without keeping their values.
    """

    name = "anchors"
    columns = np.dtype([("anchors", "u8", (PARTS,))])
    roles = (Role.UNKNOWN,)

    def applies_to(self, field: Field, form: Form) -> bool:
        return could_be_table(field, form) and "float" in form.dtype and MIN_STEPS <= max(form.shape) <= MAX_STEPS

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        """All zero for a sample whose steps repeat too much for an equal run to mean something."""
        with np.errstate(over="ignore"):
            values = _stack_of(arrays).astype(np.float32, copy=False)
        bits = _as_steps(np.atleast_3d(values)).view(np.uint32).transpose(2, 1, 0)
        steps = np.zeros(bits.shape[1:], np.uint64)  # (steps, samples), since numpy reduces short rows slowly
        for column in bits:
            steps += column
            steps *= _MIX
        count = len(steps) - RUN + 1
        runs = steps[:count].copy()
        for shift in range(1, RUN):
            runs ^= runs >> np.uint64(29)
            runs += steps[shift : shift + count]
            runs *= _MIX
        runs &= ~PLACE
        runs |= np.arange(count, dtype=np.uint64)[:, None]
        starts = np.minimum(np.arange(PARTS) * len(steps) // PARTS, count - PARTS + np.arange(PARTS))
        anchors = np.array([part.min(axis=0) for part in np.split(runs, starts[1:])])
        repeats = sum((steps[shift:] == steps[:-shift]).sum(axis=0) for shift in range(1, RUN))
        return np.ascontiguousarray((anchors * (repeats < len(steps) // 2)).T).view(self.columns)[:, 0]


COLUMNS, ANCHORS = Columns(), Anchors()
