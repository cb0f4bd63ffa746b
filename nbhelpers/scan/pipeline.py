"""The trace of a sample's steps, as a job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.process.jobs import Slot
from nbhelpers.scan.reader import Key, WorkerContext
from nbhelpers.scan.steps import steps_at, traced


def steps_in(dataset: Any, key: Any) -> list[Any]:
    return steps_at(dataset, Key(0, key))


@dataclass(frozen=True)
class Tracing:
    context: WorkerContext
    keys: dict[int, Any]
    record: Callable[[str, Any], Any]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, list[Any]]]:
        with self.context.entered(spec, slot) as reader:
            yield from ((row, traced(reader, Key(row, key), self.record)) for row, key in self.keys.items())
