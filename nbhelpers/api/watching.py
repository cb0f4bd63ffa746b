"""`watch`: the loader's own batches, and an exception that names its sample. Nothing is done until one fails."""

import ast
import contextlib
import multiprocessing
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, default_collate, default_convert, get_worker_info

from nbhelpers.api.report import diagnose
from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.keys import plain
from nbhelpers.model import words
from nbhelpers.model.findings import Failure
from nbhelpers.process.faults import fault_of
from nbhelpers.report.text import printable
from nbhelpers.scan.blame import Blame, Forms, blame_in, forms_of, origin_in
from nbhelpers.scan.reader import attempt

MAX_KEYS = 1024
"""Of the batch that each worker is on, kept where they outlive its crash."""
_FROM_WORKER = re.compile(r"\n?nbh\.watch: (\{.*\})\n?")


def watch(loader: DataLoader) -> "Watched":
    """Iterate over this in place of `loader`. It yields the same batches in the same order.

    If a batch fails, the original exception is raised with a note that names the index, origin and field. The same
    is in its attribute `failure`, as in `Report.first_failure`.
    """
    if isinstance(loader, Watched):
        return loader
    if not isinstance(loader, DataLoader):
        raise TypeError(f"watch() takes a DataLoader, not a {type(loader).__name__}.")
    return Watched(loader)


class Watched:
    """Stands in for the loader, with its `len` and attributes."""

    def __init__(self, loader: DataLoader) -> None:
        self._watched = loader
        self._at_work = multiprocessing.RawArray("q", loader.num_workers * (MAX_KEYS + 2))

    def __len__(self) -> int:
        return len(self._watched)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._watched, name)

    def __iter__(self) -> Iterator[Any]:
        loader = self._watched
        collate_fn, worker_init_fn = loader.collate_fn, loader.worker_init_fn
        # The iterator and its workers take their own references, so the loader gets its settings back at once.
        loader.collate_fn = _Collating(collate_fn)
        loader.worker_init_fn = _WorkerStart(worker_init_fn, self._at_work)
        try:
            return _Epoch(iter(loader), loader, self._at_work)
        finally:
            loader.collate_fn, loader.worker_init_fn = collate_fn, worker_init_fn


class _Collating:
    """Keeps hold of the samples, since the function may sort its list before it fails."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.usual: Forms | None = None

    def __call__(self, samples: Any) -> Any:
        held = list(samples) if type(samples) is list else [samples]
        try:
            batch = self.function(samples)
        except Exception as error:
            custom = None if self.function in (default_collate, default_convert) else self.function
            with contextlib.suppress(Exception):
                blame = blame_in(held, custom, fault_of(error), self.usual or {})
                error._blame = blame, held[blame.position or 0]  # type: ignore[attr-defined]
            raise
        if self.usual is None:
            self.usual = attempt(forms_of, held[0])[0] or {} if held else None
        return batch


def unwatched(collate_fn: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return collate_fn.function if isinstance(collate_fn, _Collating) else collate_fn


class _WorkerStart:
    """Makes a worker's fetcher describe its failures. This changes only the worker's process."""

    def __init__(self, worker_init_fn: Callable[[int], None] | None, at_work: Any) -> None:
        self.worker_init_fn, self.at_work = worker_init_fn, at_work

    def __call__(self, worker: int) -> None:
        with contextlib.suppress(torch_internals.Unavailable):
            for fetcher in torch_internals.fetchers():
                fetcher.fetch = self._describing(fetcher.fetch, worker * (MAX_KEYS + 2))  # type: ignore[attr-defined]
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)

    def _describing(self, fetch: Callable[[Any, Any], Any], start: int) -> Callable[[Any, Any], Any]:
        def describing_fetch(fetcher: Any, keys: Any) -> Any:
            with contextlib.suppress(TypeError, ValueError):  # keys that are not integers
                listed = keys[:MAX_KEYS] if isinstance(keys, list) else [keys]
                self.at_work[start : start + 2 + len(listed)] = [os.getpid(), len(listed), *map(int, listed)]
            try:
                return fetch(fetcher, keys)
            except Exception as error:
                # torch sends only the traceback's text to the loop, so the facts travel in that.
                if facts := _facts_of(error, get_worker_info().dataset):  # type: ignore[union-attr]
                    error.add_note(f"nbh.watch: {facts!r}")
                raise

        return describing_fetch


def _facts_of(error: BaseException, dataset: Any) -> dict[str, Any]:
    """Position, index, field, origin and cause, as literals. Empty if the error did not come from a fetch."""
    stream = isinstance(dataset, IterableDataset)
    blame, sample = error.__dict__.pop("_blame", (None, None))
    if stream and isinstance(error, StopIteration):
        return {}
    with contextlib.suppress(Exception):  # never replace the user's error by one of ours
        fetch = torch_internals.fetch_in([frame for frame, _ in traceback.walk_tb(error.__traceback__)])
        if fetch is None:
            return {}
        position = fetch.position
        if blame is None and position is None and not stream:  # __getitems__ reads them all at once
            position = next(
                (place for place, key in enumerate(fetch.keys) if attempt(dataset.__getitems__, [key])[1]), None
            )
        blame = blame or Blame(position, None, "it cannot be read")
        facts = {"position": blame.position, "field": blame.field, "cause": blame.cause, "index": None, "origin": ""}
        if blame.position is None and not stream:
            facts["cause"] = (
                f"no single sample is the cause; it holds {words.indices([plain(key) for key in fetch.keys])}"
            )
        elif blame.position is not None and not stream:
            key = fetch.keys[blame.position]
            facts |= {"index": plain(key), "origin": str(origin_in(dataset, plain(key), sample))}
        return facts
    return {}


class _Epoch:
    def __init__(self, batches: Iterator[Any], loader: DataLoader, at_work: Any) -> None:
        self._batches, self._loader, self._at_work = batches, loader, at_work
        self._number = -1

    def __iter__(self) -> "_Epoch":
        return self

    def __next__(self) -> Any:
        self._number += 1
        try:
            return next(self._batches)
        except StopIteration as end:
            if failure := self._failure(end):
                warnings.warn(f"The epoch ended early on a StopIteration. {_note(failure)}", stacklevel=2)
            raise
        except Exception as error:
            failure = self._failure(error) or Failure(self._number, None, None, None, str(fault_of(error)))
            error.failure = failure  # type: ignore[attr-defined]
            error.add_note(_note(failure))
            raise

    def _failure(self, error: Exception) -> Failure | None:
        loader = self._loader
        facts = self._from_worker(error) if loader.num_workers else _facts_of(error, loader.dataset)
        if not facts:
            return None
        if isinstance(loader.dataset, IterableDataset) and facts["position"] is not None:
            facts["index"] = self._number * (loader.batch_size or 1) + facts["position"]
        return Failure(self._number, error=str(fault_of(error)), **facts)

    def _from_worker(self, error: Exception) -> dict[str, Any]:
        message = error.args[0] if error.args and isinstance(error.args[0], str) else ""
        if found := _FROM_WORKER.search(message):
            with contextlib.suppress(ValueError, SyntaxError):  # a key that is no literal
                facts = ast.literal_eval(found[1])
                error.args = (type(message)(message.replace(found[0], "\n")), *error.args[1:])
                return facts
        pids = re.search(r"DataLoader worker \(pid\D*([\d, ]+)\)", message)
        return self._from_dead_worker(list(map(int, pids[1].split(",")))) if pids else {}

    def _from_dead_worker(self, pids: list[int]) -> dict[str, Any]:
        """Read the batch that it was on again, in supervised children."""
        if isinstance(self._loader.dataset, IterableDataset):
            return {}
        for start in range(0, len(self._at_work), MAX_KEYS + 2):
            pid, count = self._at_work[start : start + 2]
            if pid in pids:
                keys = list(self._at_work[start + 2 : start + 2 + count])
                report = diagnose(DataLoader(self._loader.dataset, sampler=keys, collate_fn=list), progress=False)
                index = next(
                    (each.indices[0] for each in report.findings if each.kind == "crash" and each.indices), None
                )
                if index is None:
                    cause = f"a worker died on {words.indices(keys)}, and none of them crashes by itself"
                    return {"position": None, "index": None, "field": None, "cause": cause}
                cause = "it kills the worker, which may have been some batches ahead"
                return {
                    "position": keys.index(index),
                    "index": index,
                    "field": None,
                    "cause": cause,
                    "origin": str(report.origin(index)),
                }
        return {}


def _note(failure: Failure) -> str:
    if failure.position is None:
        cause = f": {failure.cause}" if failure.cause else ""
        return printable(f"nbhelpers: batch {failure.batch} failed{cause}. Run nbh.why() for a full diagnosis.")
    lines = [
        f"nbhelpers: batch {failure.batch} failed at position {failure.position}, index {words.key(failure.index)}.",
        f"  cause   {words.sentence(failure.cause)}",
        *([f"  origin  {failure.origin}"] if failure.origin else []),
        "  Run nbh.why() to find every such sample, with a remedy.",
    ]
    return printable("\n".join(lines))
