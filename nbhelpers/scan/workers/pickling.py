"""Finds the part of a loader that cannot be sent to workers that are not forked."""

import pickle
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault, Trial
from nbhelpers.process.jobs import Slot
from nbhelpers.scan.reader import attempt

MAX_DEPTH, MAX_ITEMS = 8, 20


def unpicklable_part(spec: LoaderSpec, _slot: Slot, in_notebook: bool) -> Iterator[Trial]:
    """A job that yields a failed trial, or nothing."""
    for name in ("dataset", "collate_fn", "worker_init_fn"):
        part, pickler = getattr(spec, name), _Pickler()
        fault = pickler.fault_in(part)
        if in_notebook and pickler.from_main:
            lost = Fault("raise", "AttributeError", f"Can't get attribute {pickler.from_main[0]!r} on __main__")
            yield Trial(0, fault or lost, unpicklable=name, in_notebook=pickler.from_main[0])
            return
        if fault:
            yield Trial(0, fault, unpicklable=_innermost(name, part))
            return


class _Pickler(pickle.Pickler):
    """Keeps none of the bytes, and notes what a worker would have to import from `__main__`."""

    def __init__(self) -> None:
        super().__init__(_Discard(), pickle.HIGHEST_PROTOCOL)
        self.from_main: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ == "__main__" and "<" not in value.__qualname__:
            self.from_main.append(value.__qualname__)
        return NotImplemented

    def fault_in(self, part: Any) -> Fault | None:
        fault = attempt(self.dump, part)[1]
        # multiprocessing's own locks and values pickle only while a worker is being started.
        return None if fault and "through inheritance" in fault.message else fault


class _Discard:
    def write(self, data: Any) -> None:
        pass


def _innermost(name: str, part: Any) -> str:
    for _ in range(MAX_DEPTH):
        inside = {f".{key}": value for key, value in attributes(part).items()}
        inside |= {f"[{place}]": item for place, item in enumerate(part[:MAX_ITEMS])} if type(part) is list else {}
        step = next((step for step, inner in inside.items() if _Pickler().fault_in(inner)), None)
        if step is None:
            break
        name, part = name + step, inside[step]
    return name
