"""Hashes whole samples, where their short fingerprints agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.fingerprint import LoadedFingerprint
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader


@dataclass(frozen=True)
class HashingAsLoaded:
    """A job that yields (row, hash)."""

    context: WorkerContext
    keys: dict[int, Any]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, int]]:
        observer = LoadedFingerprint(whole=True)
        with self.context.entered(spec, slot), observer.recording(spec.dataset) as notes:
            for row, key in self.keys.items():
                slot[PHASE], slot[TASK] = Phase.READ, row
                sample, fault = attempt(sample_reader(spec), key)
                if notes and not fault and not any(isinstance(note, Exception) for note in notes):
                    yield row, observer.records(notes, sample)[0]
                notes.clear()
