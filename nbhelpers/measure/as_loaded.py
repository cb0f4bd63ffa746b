"""Lets a check measure each sample as loaded, since a window hides a missing rescale and a random crop hides a copy."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from nbhelpers.loaders.loading.hooks import Rescale, Seen, Stage
from nbhelpers.loaders.loading.listening import current_listener, listening
from nbhelpers.measure.base import Measure, Observer, Record
from nbhelpers.measure.forms import form_of, join, numbers_of, walk
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form

Note = TypeVar("Note")


@dataclass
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

    def stands_in_for(self, pilot: list[Record], samples: int) -> tuple[Measure, ...]:
        """The measures that the sweep can do without, given the records of so many samples of the pilot."""
        return ()

    @contextlib.contextmanager
    def recording(self, dataset: Any) -> Iterator[list[Any]]:
        """Observers that record at the same time share one listener, and so one look at each array."""
        notes: list[Any] = []
        with contextlib.ExitStack() as stack:
            listener: Any = current_listener() or stack.enter_context(listening(dataset, _Listener()))
            listener.observers.append((self, notes))
            stack.callback(listener.observers.pop)
            yield notes


class _Listener:
    def __init__(self) -> None:
        self.observers: list[tuple[LoadObserver[Any, Any], list[Any]]] = []

    def seen(self, stage: Stage, seen: Seen) -> None:
        form = form_of(seen.value, is_sample=True)
        leaves = [(part.field, part.form, value) for part, value in walk(seen.value)] if form.is_container else None
        for field, leaf, value in leaves or [(None, form, seen.value)]:
            # PIL decodes a file on first use. Doing that here would change where a damaged one raises.
            is_undecoded = leaf.family == "image" and getattr(value, "tile", None)
            if leaf.shape and leaf.family in ("tensor", "array", "image") and not is_undecoded:
                key = seen.key if field is None else join(seen.key, field)
                self._note(Loaded(stage, key, leaf, value, seen.affine, seen.is_mask, seen.rescale, seen.series))

    def _note(self, loaded: Loaded) -> None:
        for observer, notes in self.observers:
            try:
                note = observer.note(loaded)
            except Exception as error:  # the scan reports it
                note = error
            if note is not None:
                notes.append(note)

    def failed(self, error: Exception) -> None:
        for _, notes in self.observers:
            notes.append(error)
