"""Lets a check measure each sample as loaded, since a window hides a missing rescale and a random crop hides a copy."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from nbhelpers.loaders.loading.hooks import Rescale, Seen, Stage
from nbhelpers.loaders.loading.listening import listening
from nbhelpers.measure.base import Observer, Record
from nbhelpers.measure.forms import join, numbers_of, walk
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form

Note = TypeVar("Note")


@dataclass(frozen=True)
class Loaded:
    """One array, tensor or PIL image. A read may show it twice, once at each stage."""

    stage: Stage
    key: Field
    """Its name in the pipeline or the file, if it has one. The served sample may have other fields."""
    form: Form
    value: Any
    affine: np.ndarray | None = None
    """From the three spatial axes, in the array's order, to RAS millimetres."""
    is_mask: bool = False
    """True where the library says so."""
    rescale: Callable[[], Rescale] | None = None
    """For the stored values of a DICOM file."""
    series: str = ""
    """The UID of a DICOM file's series."""

    @property
    def is_label(self) -> bool:
        """By what the library or the key says."""
        return self.is_mask or hint_of(self.key) in (Hint.MASK, Hint.CLASS, Hint.TARGET)

    @cached_property
    def array(self) -> np.ndarray | None:
        """The dataset's own memory: do not write to it. A PIL image is copied, so look at `form` first."""
        return numbers_of(self.value, self.form)


class LoadObserver(Observer[Record], Generic[Note, Record]):
    """Makes a note of each array as it is loaded, and records from those notes once the sample is served."""

    @abstractmethod
    def note(self, loaded: Loaded) -> Note | None:
        """None to pass the array over. The transforms may change it in place after this returns."""

    @abstractmethod
    def records(self, notes: list[Note], sample: Any) -> Iterable[Record]:
        """Called for a read that has notes. The sample is None if the read failed."""

    @contextlib.contextmanager
    def recording(self, dataset: Any) -> Iterator[list[Any]]:
        listener = _Notes(self.note)
        with listening(dataset, listener):
            yield listener.notes


class _Notes:
    def __init__(self, note: Callable[[Loaded], Any]) -> None:
        self._note = note
        self.notes: list[Any] = []

    def seen(self, stage: Stage, seen: Seen) -> None:
        for part, value in walk(seen.value):
            # PIL decodes a file on first use. Doing that here would change where a damaged one raises.
            is_undecoded = part.form.family == "image" and getattr(value, "tile", None)
            if part.form.shape and part.form.family in ("tensor", "array", "image") and not is_undecoded:
                key = seen.key if part.field is None else join(seen.key, part.field)
                loaded = Loaded(stage, key, part.form, value, seen.affine, seen.is_mask, seen.rescale, seen.series)
                if (note := self._note(loaded)) is not None:
                    self.notes.append(note)

    def failed(self, error: Exception) -> None:
        self.notes.append(error)
