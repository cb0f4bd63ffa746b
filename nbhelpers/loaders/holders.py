"""Finds the loaders that an object holds, and copies the object with one of them replaced."""

import dis
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of

MAX_NESTING = 6
MAX_ITEMS = 64
_PARTS = "dataset", "sampler", "batch_sampler", "collate_fn"


def is_iterated(value: Any) -> bool:
    """Prefetchers often have a `next()` method and nothing else."""
    if isinstance(value, Dataset) and not isinstance(value, IterableDataset):
        return False
    return any(hasattr(type(value), name) for name in ("__iter__", "__next__", "next"))


def loaders_in(holder: Any, depth: int = 0) -> dict[str, Any]:
    """The loaders among the attributes, and in short lists and dicts there, by an expression such as `.loaders[0]`."""
    found: dict[int, tuple[str, Any]] = {}
    for name, value in attributes(holder).items() if depth < MAX_NESTING and not isinstance(holder, type) else ():
        for path, held in [(f".{name}", value), *((f".{name}[{key!r}]", item) for key, item in items_in(value))]:
            if isinstance(held, DataLoader) or (
                held is not holder and is_iterated(held) and type(held) is not Unstarted and loaders_in(held, depth + 2)
            ):
                found.setdefault(id(held), (path, held))
    return dict(found.values())


def items_in(value: Any) -> list[tuple[Any, Any]]:
    """Of a list, tuple or dict that is short enough to be a collection of loaders."""
    if type(value) not in (list, tuple, dict) or len(value) > MAX_ITEMS:
        return []
    return list(value.items() if type(value) is dict else enumerate(value))


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """`change(value)`, or a collection with `change` applied to its items. Without a change, `value` itself."""
    items = {key: change(item) for key, item in items_in(value)}
    if all(item is value[key] for key, item in items.items()):
        return change(value)
    return items if type(value) is dict else type(value)(items.values())


class Unstarted(Iterator[Any]):
    """Stands in for an iterator that a constructor would have started. It starts when its first batch is asked for."""

    def __init__(self, start: Callable[[Any], Iterator[Any]], loader: Any) -> None:
        self.start, self.loader = start, loader
        self.running: Iterator[Any] | None = None

    def __next__(self) -> Any:
        if self.running is None:
            self.running = self.start(self.loader)
        return next(self.running)


def blank_like(holder: Any) -> Any:
    """An instance of the same class with no attributes yet."""
    blank = object.__new__(type(holder))
    if hasattr(holder, "__del__") and hasattr(holder, "__weakref__"):
        # It will share the holder's files and threads, so its `__del__` must not run while the holder lives.
        weakref.finalize(holder, id, blank)
    return blank


def with_loader(holder: Any, old: Any, new: Any) -> Any:
    """A copy of `holder` that holds `new` where it held `old`. Its constructor is not run again."""
    result = blank_like(holder)
    vars(result).update(carried_over(holder, attributes(holder), old, new, Unstarted(iter, new)))
    before, after = length_of(old), length_of(new)
    if before != after and length_of(result) == before:  # it stored the length, under a name that we do not know
        for name in [name for name, value in vars(result).items() if type(value) is int and value == before]:
            vars(result)[name] = after
            if length_of(result) == after:
                break
            vars(result)[name] = before
    return result


def carried_over(holder: Any, held: dict[str, Any], old: Any, new: Any, iterator: Unstarted) -> dict[str, Any]:
    """These attributes of `holder`, with `old`, its parts and its running iterator replaced by those of `new`."""
    parts = [(old, new), *((getattr(old, name, None), getattr(new, name, None)) for name in _PARTS)]
    successors = {id(part): successor for part, successor in parts if part is not None}
    result = {name: mapped(value, lambda each: successors.get(id(each), each)) for name, value in held.items()}
    for name, value in held.items():
        if value is old or not isinstance(value, Iterator | threading.Thread | queue.Queue):
            continue
        if _is_set_in_each_epoch(holder, name):
            result[name] = None
        elif (running := torch_iterator(value)) is None and not isinstance(value, Unstarted):
            raise ValueError(
                f"a {type(holder).__name__} keeps a running {type(value).__name__} in .{name}, which would go on with "
                "the old batches. Repair the DataLoader first, and wrap it afterwards"
            )
        elif running is None or torch_internals.epoch_of(running).dataset is getattr(old, "dataset", None):
            result[name] = iterator
    return result


def torch_iterator(value: Any) -> Any:
    """The running iterator of a DataLoader that this attribute's value is or stands for, or else None."""
    value = value.running if isinstance(value, Unstarted) else value
    return value if torch_internals.is_iterator(value) else None


def _is_set_in_each_epoch(holder: Any, name: str) -> bool:
    """Whether `__iter__` assigns the attribute, so that the old value is only left over from the last epoch."""
    code = getattr(getattr(type(holder), "__iter__", None), "__code__", None)
    steps = dis.get_instructions(code) if code else ()
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)
