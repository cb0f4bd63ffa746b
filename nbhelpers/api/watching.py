"""`watch`: the loader's own batches, and an exception that names its sample."""

import pickle
import traceback
import warnings
from dataclasses import replace
from typing import Any, TypeVar

from torch.utils.data import DataLoader, IterableDataset, default_collate, default_convert

from nbhelpers.api import epochs
from nbhelpers.api.report import diagnose
from nbhelpers.loaders.adapters.base import reads_ahead
from nbhelpers.loaders.keys import plain
from nbhelpers.loaders.torch_internals import Fetch
from nbhelpers.loaders.watched import can_watch, watched
from nbhelpers.loaders.watching_torch import Request, Watcher
from nbhelpers.model import words
from nbhelpers.model.findings import Failure
from nbhelpers.process.faults import fault_of
from nbhelpers.process.randomness import preserved
from nbhelpers.report.text import printable
from nbhelpers.scan.blame import Blame, Forms, blame_in, forms_of
from nbhelpers.scan.origin import origin_in
from nbhelpers.scan.reader import attempt

Loader = TypeVar("Loader")
_UNEXPLAINED = Failure(0, None, None, None, "")


def watch(loader: Loader) -> Loader:
    """Use this in place of `loader`. It is of the loader's class, and yields the same batches in the same order.

    If a batch fails, the original exception is raised with a note that names the index, origin and field. The same
    is in its attribute `failure`, as in `Report.first_failure`. It may be called before or after Lightning or
    accelerate prepares the loader. `last_indices` holds the indices of the batch that the loop got last.
    """
    if not can_watch(loader):
        raise TypeError(
            f"watch() takes a DataLoader of torch's or a wrapper around one, not a {type(loader).__name__}. "
            "Run nbh.diagnose() on it before training, or nbh.why() after a failure."
        )
    return watched(loader, _Explainer)


class _Explainer(Watcher):
    """Blames a sample in the process that read it, and adds the note in the loop's process."""

    _usual: Forms | None = None
    """The forms of a sample from the first good batch."""

    def on_collated(self, samples: list[Any]) -> None:
        if self._usual is None and samples:
            self._usual = attempt(forms_of, samples[0])[0] or {}

    def on_first_batch(self, source: Any, keys: list[Any]) -> None:
        epochs.begin(source, keys)

    def explain(self, fetch: Fetch, dataset: Any) -> Failure:
        with preserved():  # the loop may catch the error and train on
            failure, own_fault = attempt(self._explain, fetch, dataset)
        failure = failure or replace(_UNEXPLAINED, cause=f"its sample could not be found ({own_fault})")
        return replace(failure, index=repr(failure.index)) if attempt(pickle.dumps, failure.index)[1] else failure

    def on_loop_error(self, error: Exception, request: Request, explanation: Any) -> None:
        failure = explanation or _from_worker(error, request, self.__wrapped__)
        if failure is None and isinstance(error, StopIteration):
            epochs.finish(request.source)
            return
        failure = replace(failure or _UNEXPLAINED, batch=request.number, error=str(fault_of(error)))
        if isinstance(request.dataset, IterableDataset) and failure.position is not None:
            failure = replace(
                failure, index=request.number * getattr(request.source, "batch_size", 1) + failure.position
            )
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
        in_loop = max(failure.batch - len({id(caller) for caller in callers if reads_ahead(caller)}), 0)
        if isinstance(error, StopIteration):
            warnings.warn(f"The epoch ended early on a StopIteration. {_note(failure, in_loop)}", stacklevel=3)
        else:
            error.failure = replace(failure, batch=in_loop)  # type: ignore[attr-defined]
            error.add_note(_note(failure, in_loop))

    def _explain(self, fetch: Fetch, dataset: Any) -> Failure:
        if fetch.samples is None:
            blame = Blame(_unreadable(fetch, dataset), None, "it cannot be read")
        else:
            custom = None if self in (default_collate, default_convert) else self.__wrapped__
            blame = blame_in(fetch.samples, custom, self._usual or {})
        failure = replace(_UNEXPLAINED, **blame._asdict())
        if isinstance(dataset, IterableDataset):
            return failure
        indices = [plain(key) for key in fetch.keys]
        # A `__getitems__` may return a whole batch, whose positions say nothing about the keys.
        if blame.position is None or len(fetch.samples or indices) != len(indices):
            cause = f"no single sample is the cause; it holds {words.indices(indices)}"
            return replace(failure, position=None, cause=cause)
        index, sample = indices[blame.position], fetch.samples and fetch.samples[blame.position]
        return replace(failure, index=index, origin=str(origin_in(dataset, index, sample)))


def _unreadable(fetch: Fetch, dataset: Any) -> int | None:
    """The position that raised. Where `__getitems__` read them all at once, they are read again one by one."""
    if fetch.position is not None:
        return fetch.position
    return next((place for place, key in enumerate(fetch.keys) if attempt(dataset.__getitems__, [key])[1]), None)


def _from_worker(error: Exception, request: Request, collate_fn: Any) -> Failure | None:
    message = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    if resource := fault_of(error).resource:
        return replace(_UNEXPLAINED, cause=f"the cause is the machine's {resource}, and no sample")
    if message.startswith("DataLoader worker (pid"):
        return _from_dead_worker(request)
    if request.keys and message.startswith("Caught "):  # by a worker that was running before `watch` was called
        batch = DataLoader(request.dataset, batch_sampler=[request.keys], collate_fn=collate_fn)
        with preserved():
            return diagnose(batch, progress=False).first_failure
    return None


def _from_dead_worker(request: Request) -> Failure | None:
    """Read the batches that were under way again, in supervised children."""
    keys = [key for batch in request.pending for key in batch]
    if not keys:
        return None
    with preserved():
        report = diagnose(DataLoader(request.dataset, sampler=keys, collate_fn=list), progress=False)
    crashing = {index for finding in report.findings if finding.kind == "crash" for index in finding.indices}
    for batch in request.pending:
        for position, index in enumerate(map(plain, batch)):
            if index in crashing:
                cause = "it kills the worker, which may have been some batches ahead"
                return replace(
                    _UNEXPLAINED, position=position, index=index, origin=str(report.origin(index)), cause=cause
                )
    indices = words.indices([plain(key) for key in keys])
    return replace(_UNEXPLAINED, cause=f"a worker died on {indices}, and none of them crashes by itself")


def _note(failure: Failure, in_loop: int) -> str:
    batch = f"batch {in_loop}" if in_loop == failure.batch else f"reading one batch ahead of batch {in_loop}"
    if failure.position is None:
        cause = f": {failure.cause}" if failure.cause else ""
        return printable(f"nbhelpers: {batch} failed{cause}. Run nbh.why() for a full diagnosis.")
    lines = [
        f"nbhelpers: {batch} failed at position {failure.position}, index {words.key(failure.index)}.",
        f"  cause   {words.sentence(failure.cause)}",
        *([f"  origin  {failure.origin}"] if failure.origin else []),
        "  Run nbh.why() to find every such sample, with a remedy.",
    ]
    return printable("\n".join(lines))
