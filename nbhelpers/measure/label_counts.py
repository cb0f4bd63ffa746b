"""The values that a mask or a list of classes holds, and how they are laid out."""

from typing import Any

import numpy as np

from nbhelpers.measure.arrays import Arrays
from nbhelpers.measure.axes import is_picture
from nbhelpers.measure.base import Measure
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role

MOST_VALUES = 32
MAX_CLASS = 4096
"""A list with higher values holds tokens."""
_MAX_BINS = 2**22
_NO_MASKS = (Hint.FIRST, Hint.INPUT, Hint.AUXILIARY, Hint.QUANTITY, Hint.AUDIO)


class LabelCounts(Measure):
    """It counts runs of equal values, of which a mask has few, so a CT mask costs about as much as its range."""

    name = "label_counts"
    columns = np.dtype(
        [
            ("distinct", "i4"),  # how many different whole values there are
            ("values", "i4", (MOST_VALUES,)),  # the lowest of those, ascending
            ("shares", "f2", (MOST_VALUES,)),  # the share of the array that each one fills
            ("foreground", "f4"),  # the share that is not 0
            ("fractions", "f4"),  # the share that is not whole
            ("least_fraction", "f4"),
            ("edges", "f4"),  # the share that differs from the value before
            ("ramps", "f4"),  # the share of single values that lie between their two neighbours, as in a blurred edge
        ]
    )
    roles = tuple(set(Role) - {Role.IMAGE, Role.VOLUME})

    def applies_to(self, field: Field, form: Form) -> bool:
        if len(form.shape) == 1:
            return "int" in form.dtype and form.shape[0] > 1 and hint_of(field) is Hint.CLASS
        if form.shape[1:] == (1,):
            return form.shape[0] > 1 and hint_of(field) is Hint.CLASS
        return is_picture(form.shape) and hint_of(field) not in _NO_MASKS

    def applies_within(self, low: Any, high: Any) -> Any:
        return (low >= -255) & (high < 2**31)

    def selects(self, arrays: Arrays) -> np.ndarray:
        """A photo shows more different values among a few of its pixels than a mask does."""
        if arrays.shape[1:] in ((), (1,)):
            return RANGE.of_all(arrays)["high"] < MAX_CLASS
        some = np.sort(arrays.spread, axis=1)
        few = (some[:, 1:] != some[:, :-1]).sum(axis=1) < 2 * MOST_VALUES
        if some.dtype.kind != "f":
            return few
        blurred = ((some == np.floor(some)).mean(axis=1) > 0.15) & (some[:, -1] < MOST_VALUES)
        return few | blurred

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_stack(array.ravel("K")[None])[0].item()

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        count, size = len(stacked), stacked[0].size
        flat = stacked.reshape(-1)
        is_start = np.empty(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=is_start[1:])
        is_start[::size] = True
        starts = np.flatnonzero(is_start)
        rows, values, lengths = starts // size, flat[starts].astype(float), np.diff(starts, append=flat.size)
        steps, whole = np.diff(values, prepend=values[0], append=values[-1]), values == np.floor(values)

        result = np.zeros(count, self.columns)
        for name, amounts in {
            "foreground": lengths * (values != 0),
            "fractions": lengths * ~whole,
            "edges": starts % size > 0,
            "ramps": (lengths == 1) & (steps[:-1] * steps[1:] > 0),
        }.items():
            result[name] = np.bincount(rows, amounts, count) / size
        if not whole.all():
            least = np.minimum.reduceat(np.where(whole, np.inf, values), np.flatnonzero(starts % size == 0))
            result["least_fraction"] = np.where(np.isfinite(least), least, 0)
        if whole.any():
            rows, values, totals = _totals(rows[whole], values[whole].astype(np.int64), lengths[whole])
            result["distinct"] = np.bincount(rows, minlength=count)
            places = np.arange(len(rows)) - np.searchsorted(rows, rows)
            kept = places < MOST_VALUES
            result["values"][rows[kept], places[kept]] = values[kept]
            result["shares"][rows[kept], places[kept]] = totals[kept] / size
        return result


LABEL_COUNTS = LabelCounts()


def listed_values(results: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An entry for each value that each result lists: the result's place, the value and its share."""
    listed = np.arange(MOST_VALUES) < results["distinct"][:, None]
    return listed.nonzero()[0], results["values"][listed], results["shares"][listed].astype(float)


def _totals(rows: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add up the runs of each value in each row, and sort by row and value."""
    low = values.min()
    span = values.max() - low + 1
    keys = rows * span + (values - low)
    if (rows[-1] + 1) * span <= _MAX_BINS:
        totals = np.bincount(keys, lengths)
        keys = np.flatnonzero(totals)
        totals = totals[keys]
    else:
        keys, places = np.unique(keys, return_inverse=True)
        totals = np.bincount(places, lengths)
    return keys // span, keys % span + low, totals
