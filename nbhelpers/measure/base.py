"""What a check can ask to have measured: each leaf of a sample, each read, each batch, or several draws of a sample.

All of them run in the process that reads, and give plain data.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from nbhelpers.measure.arrays import Arrays
from nbhelpers.measure.forms import TEXTS
from nbhelpers.model.records import Anatomy, Field, Form, State
from nbhelpers.model.roles import Role
from nbhelpers.model.tables import Table

Record = TypeVar("Record")


class Measure(ABC):
    """Turns the array in one field of one sample into a few numbers."""

    name: ClassVar[str]
    """The key of its results in the table and in saved reports. Other columns need another name."""
    columns: ClassVar[np.dtype]
    """A structured dtype of numbers, none named `state`. A column may hold several, as in `("top", "i8", (4,))`."""
    blank: ClassVar[tuple[Any, ...] | None] = None
    """The values of a row that has no result. By default zeros."""
    roles: ClassVar[Collection[Role]] = tuple(Role)
    """It is left out for a field that the pilot has given another role."""

    def applies_to(self, field: Field, form: Form) -> bool:
        """By default, to every leaf that holds real numbers. A text or a path is given as its UTF-8 bytes."""
        return form.family not in TEXTS

    def applies_within(self, low: Any, high: Any) -> Any:
        """Lets a costly measure skip arrays by their range. It is called with floats, or with arrays of them."""
        return True

    def selects(self, arrays: Arrays) -> Any:
        """Lets it skip arrays after a quick look at them."""
        return True

    @abstractmethod
    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        """One value for each column. The array is not empty, and is the sample's own memory: do not write to it."""

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        """The same for small arrays stacked along a first axis. Override it to keep scans of small samples fast."""
        return np.array([*map(self.of, Arrays(stacked))], self.columns)

    def of_all(self, arrays: Arrays) -> np.ndarray:
        """Override it in place of `of_stack` to work on a few values from each array, small or large."""
        return np.array([*map(self.of, arrays)], self.columns) if arrays.stack is None else self.of_stack(arrays.stack)

    def with_table(self, rows: np.ndarray, arrays: Arrays) -> tuple[np.ndarray, Table | None]:
        """Override it to add to the field's `Table` too, which is kept for the whole dataset and not for each row."""
        return self.of_all(arrays), None

    def blank_result(self) -> np.ndarray:
        """The columns, and a `state` that becomes FINE once the row is measured, or FAILED if that raises."""
        result = np.zeros((), [*self.columns.descr, ("state", "u1")])
        if self.blank is not None:
            result[()] = (*self.blank, State.UNREAD)
        return result


class Recording(Generic[Record]):
    name: ClassVar[str]
    record_type: type[Record]
    """A frozen dataclass or named tuple of plain data, or a number. A saved report keeps the records."""


class Observer(Recording[Record], ABC):
    """Learns what happens while `dataset[key]` runs. Streams and `__getitems__` are not observed."""

    @abstractmethod
    def recording(self, dataset: Any) -> AbstractContextManager[list[Any]]:
        """Entered once around many reads. After each, the scan takes the notes from the list, and reports errors."""

    def records(self, notes: list[Any], sample: Any) -> Iterable[Record]:
        """What to keep for a read that has notes."""
        return notes

    def finished(self, by_row: dict[int, tuple[Any, ...]]) -> dict[int, tuple[Record, ...]]:
        """The records of many reads, before they are sent. Work that is quicker on all of them together goes here."""
        return by_row

    def is_needed(self, pilot: list[Record]) -> bool:
        """Whether to observe the sweep, given the records of the pilot's samples."""
        return True


class BatchMeasure(Recording[Record], ABC):
    """Sees each collated batch beside its samples. Labels that a collate function makes exist only there."""

    def applies_to(self, anatomy: Anatomy) -> bool:
        """Where no measure applies, most batches need not be collated at all."""
        return True

    @abstractmethod
    def of(self, batch: Any, samples: list[Any]) -> Record | None:
        """None keeps nothing."""


class StepCall(NamedTuple):
    """One call of one transform. `given` and `result` are what `DrawMeasure.kept` makes of them."""

    name: str
    step: Any
    given: Any
    result: Any


class Draw(NamedTuple):
    """One reading of a sample."""

    sample: Any
    calls: list[StepCall]
    observed: tuple[Any, ...]
    """The records of the measure's observer."""

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """What went into the dataset's pipeline, then what each step gave, with the step's name."""
        loaded = [("as loaded", call.given) for call in self.calls[:1]]
        return loaded + [(call.name, call.result) for call in self.calls]


class DrawMeasure(ABC, Generic[Record]):
    """Sees several draws of one sample. A check asks for it on a few rows, once every sample has been read."""

    name: str
    draws: int = 1
    """Each has random numbers of its own, and the same ones in every diagnosis. A stream has only one."""
    sees_steps: bool = False
    observer: Observer[Any] | None = None

    def kept(self, value: Any) -> Any:
        """What to keep of a step's input or result. The next step may change the value in place."""
        return copy.deepcopy(value)

    @abstractmethod
    def of(self, draws: list[Draw]) -> Record | None:
        """Draws that failed are left out, and there is at least one. None keeps nothing."""


Measures = Sequence[Measure | Observer[Any] | BatchMeasure[Any] | DrawMeasure[Any]]
"""A `DrawMeasure` that is also a `Recording` is listed so that a saved report keeps its records."""
