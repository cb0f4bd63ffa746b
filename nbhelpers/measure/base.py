"""The two ways to make a scan record something new: a measure of each leaf, and an observer of each read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from nbhelpers.measure.forms import TEXTS
from nbhelpers.model.records import Field, Form, State

Record = TypeVar("Record")


class Measure(ABC):
    """Turns the array in one field of one sample into a few numbers. It runs in the process that reads the sample."""

    name: ClassVar[str]
    """The key of its results in the table and in saved reports. Other columns need another name."""
    columns: ClassVar[np.dtype]
    """A structured dtype of numbers, none named `state`. A column may hold several, as in `("top", "i8", (4,))`."""
    blank: ClassVar[tuple[Any, ...] | None] = None
    """The values of a row that has no result. By default zeros."""

    def applies_to(self, field: Field, form: Form) -> bool:
        """By default, to every leaf that holds real numbers. A text or a path is given as its UTF-8 bytes."""
        return form.family not in TEXTS

    def applies_within(self, low: Any, high: Any) -> Any:
        """Lets a costly measure skip arrays by their range. It is called with floats, or with arrays of them."""
        return True

    def selects(self, stacked: np.ndarray) -> Any:
        """Lets it skip arrays after a quick look at them. They are stacked along a first axis, even if there is one."""
        return True

    @abstractmethod
    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        """One value for each column. The array is not empty, and is the sample's own memory: do not write to it."""

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        """The same for small arrays stacked along a first axis. Override it to keep scans of tiny samples fast."""
        return np.array([self.of(stacked[place, ...]) for place in range(len(stacked))], self.columns)

    def of_each(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """The same for large arrays of one form. Override it to work at once on a few values from each."""
        return np.array([self.of(array) for array in arrays], self.columns)

    def blank_result(self) -> np.ndarray:
        """The columns, and a `state` that becomes FINE once the row is measured, or FAILED if that raises."""
        result = np.zeros((), [*self.columns.descr, ("state", "u1")])
        if self.blank is not None:
            result[()] = (*self.blank, State.UNREAD)
        return result


class Observer(ABC, Generic[Record]):
    """Learns what happens while `dataset[key]` runs. Streams and `__getitems__` are not observed."""

    name: ClassVar[str]
    record_type: type[Record]
    """A frozen dataclass or named tuple of plain data, or a number. A saved report keeps the records."""

    @abstractmethod
    def recording(self, dataset: Any) -> AbstractContextManager[list[Any]]:
        """Entered once around many reads. After each, the scan takes the notes from the list, and reports errors."""

    def records(self, notes: list[Any], sample: Any) -> Iterable[Record]:
        """What to keep for a read that has notes."""
        return notes


Measures = Sequence[Measure | Observer[Any]]
