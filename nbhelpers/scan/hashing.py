"""Hashes whole samples, where their short fingerprints agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.fingerprint import LoadedFingerprint
from nbhelpers.process.jobs import Slot
from nbhelpers.scan.reader import Key, WorkerContext


@dataclass(frozen=True)
class HashingAsLoaded:
    """A job that yields (row, hash)."""

    context: WorkerContext
    keys: dict[int, Any]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, int]]:
        observer = LoadedFingerprint(whole=True)
        with self.context.entered(spec, slot) as reader, observer.recording(spec.dataset) as notes:
            for row, key in self.keys.items():
                sample, fault = reader.read(Key(row, key))
                if notes and not fault and not any(isinstance(note, Exception) for note in notes):
                    yield row, observer.records(notes, sample)[0]
                notes.clear()
