"""`why`: explains the error that a loop has just raised."""

import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from nbhelpers.api.diagnosis import Diagnosis, checked
from nbhelpers.api.model_errors import refused_by_model
from nbhelpers.api.recovery import chunk_of_failure, failed_epoch, recover_plan
from nbhelpers.api.report import Report
from nbhelpers.loaders import torch_internals
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import BatchFault
from nbhelpers.process.faults import fault_of
from nbhelpers.report.html import report_html
from nbhelpers.report.results import Results
from nbhelpers.report.text import printable
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.scanner import Options

MAX_CANDIDATES = 6
_LIST_ERROR = re.compile(
    r"'list' object has no attribute|only one element tensors can be converted|only integer tensors of a single element"
    r"|must be Tensor, not list|invalid combination of arguments - got \(list"
)


class Answer(Report):
    """A `Report` that shows the culprit's picture in a notebook."""

    def _repr_html_(self) -> str:
        from nbhelpers.plots.cards import culprit_html  # imported here, since a script has no use for pictures

        return report_html(self._results.summary, culprit_html(self._results))


def why(
    error: BaseException | None = None,
    *,
    timeout: float = Options.timeout,
    workers: int | None = None,
    progress: bool = True,
    read_all: bool = False,
) -> Report | None:
    """Explain the last error, or the given one: find its loader and diagnose the very epoch that failed.

    After an error in the model or the loss, it finds the samples that hold what was refused. Where the data is not
    the cause, it prints so and returns None. Of a dataset that takes long to read, it reads only a spread, unless
    `read_all`. The other options are those of `diagnose`.
    """
    options = checked(Options(timeout, workers, quick=not read_all))
    error = error or sys.exception() or getattr(sys, "last_value", None)
    if error is None:
        return _say("Nothing has raised yet. Call nbh.why() after a loop fails, or nbh.diagnose(loader) at any time.")
    if not isinstance(error, BaseException):
        raise TypeError(f"why() takes an exception, not a {type(error).__name__}. For a loader, use nbh.diagnose().")
    try:
        for cause in _chain(error):
            frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
            found = _in_epoch(cause, frames, options, progress) or _around_epoch(cause, frames, options, progress)
            if found := found or refused_by_model(cause, options, progress):
                return Answer(found)
    except torch_internals.Unavailable as missing:
        return _say(f"The failed epoch cannot be found, because {missing}. Use nbh.diagnose(loader).")
    return _say(
        f"The last error did not come from a DataLoader, and no sample was found to cause it ({fault_of(error)}). "
        "If you suspect the data anyway, run nbh.diagnose(loader, step=...) with a function that trains on one batch."
    )


def _say(message: str) -> Any:
    # Raising would replace the very error that the user wants explained.
    print(printable(message))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _in_epoch(error: BaseException, frames: list[FrameType], options: Options, progress: bool) -> Results | None:
    """The loader's iterator raised while it was asked for a batch."""
    asked = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "__next__")
    iterator = next(filter(torch_internals.is_iterator, asked), None)
    if iterator is None:
        return None
    loader, epoch, fetch = failed_epoch(iterator, frames, _variables(frames))
    diagnosis = Diagnosis(loader, options)
    spec, number, fault = diagnosis.scanner.spec, epoch.batches_done, fault_of(error)
    plan, recovered = recover_plan(spec, epoch, fetch, options.timeout)
    if fault.resource:
        return diagnosis.run(
            progress, raised=fault, plan=plan, failed_batch=Chunk(batches={number: BatchFault("send", fault)})
        )
    if not recovered:
        diagnosis.scanner.limits.add(
            f"The order of the epoch that failed at batch {number} could not be recovered, so this is the next epoch's."
        )
        return diagnosis.run(progress)
    if plan.order == "unpredictable":
        diagnosis.scanner.limits.add(
            "The failed batch is known, but the order of the other batches could not be recovered."
        )
    # A dead worker or an interrupt shows up at a batch that need not be the cause.
    relayed = not epoch.num_workers or "Original Traceback" in str(error)
    exact = isinstance(error, Exception) and relayed and number < plan.epoch_batches  # a stream's plan has none
    failed_batch = (
        chunk_of_failure(spec, plan, number, fetch, fault, diagnosis.scanner.needs.measures) if exact else None
    )
    return diagnosis.run(progress, raised=fault, plan=plan, failed_batch=failed_batch)


def _around_epoch(error: BaseException, frames: list[FrameType], options: Options, progress: bool) -> Results | None:
    """The loader could not start, a worker died meanwhile, or the loop took a list for a tensor."""
    starting = [frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "__iter__"]
    loaders = [held for held in starting if isinstance(held, DataLoader)]
    if "DataLoader worker" in str(error):
        loaders += [held for held in _variables(frames) if issubclass(type(held), DataLoader) and held.num_workers]
    if loaders:
        diagnosis = Diagnosis(loaders[0], options)
        diagnosis.scanner.limits.add("The traceback holds no order of samples, so this is the next epoch's.")
        fault = fault_of(error)
        seen = Chunk(batches={0: BatchFault("send", fault)}) if fault.resource else None
        return diagnosis.run(progress, failed_batch=seen)
    if not _LIST_ERROR.search(str(error)):
        return None
    lists = (held for held in [getattr(error, "obj", None), *_variables(frames, named_only=True)] if type(held) is list)
    batch = next(
        (held for held in lists if 0 < len(held) <= 16 and isinstance(held[0], torch.Tensor) and held[0].ndim), None
    )
    return None if batch is None else _list_batch(error, batch, frames, options)


def _variables(frames: list[FrameType], named_only: bool = False) -> list[Any]:
    """Innermost frame first, and within it what the code names before the notebook's other variables."""
    named: list[Any] = []
    others: list[Any] = []
    for frame in reversed(frames):
        names = {*frame.f_code.co_names, *frame.f_code.co_varnames}
        for name, value in {**frame.f_globals, **frame.f_locals}.items():
            (named if name in names else others).append(value)
    return list({id(value): value for value in named + ([] if named_only else others)}.values())


def _list_batch(error: BaseException, batch: list[Any], frames: list[FrameType], options: Options) -> Results | None:
    def outline(anatomy: Any) -> list[Any]:
        return [(part.field, part.form.dtype, len(part.form.shape)) for part in anatomy]

    variables, size = _variables(frames), max(len(batch[0]), 1)
    loaders = [held for held in variables if issubclass(type(held), DataLoader)]
    loaders += [
        DataLoader(held, size) for held in variables if issubclass(type(held), Dataset) and hasattr(held, "__len__")
    ]
    # `for batch in DataLoader(TensorDataset(x))` leaves only x behind.
    tensors = [
        held for held in variables if type(held) is torch.Tensor and held.shape[1:] == batch[0].shape[1:] and held.ndim
    ]
    loaders += [
        DataLoader(TensorDataset(held), size)
        for held in tensors
        if len(batch) == 1 and torch.isin(batch[0][0], held).all() and held is not batch[0]
    ]
    for loader in loaders[:MAX_CANDIDATES]:
        results = Diagnosis(loader, replace(options, limit=4 * (loader.batch_size or size))).run(progress=False)
        if outline(results.summary.anatomy) == outline(anatomy_of(batch)):
            return _as_container_error(results, error, len(batch))
    return None


def _as_container_error(results: Results, error: BaseException, items: int) -> Results:
    loop, held = results.summary.loop, "one tensor" if items == 1 else words.count(items, "item")
    known = next((finding for finding in results.findings if finding.kind == "container"), None)
    finding = known or Finding(
        "container",
        "error",
        f"Each sample is a tuple, so each batch is a list of {held}, and the loop uses that list as a tensor.",
        f"Unpack it in the loop: {loop.rstrip(':')}.",
        headline=f"each batch is a list of {held}",
        code=f"{loop}\n    break",
        check="single_item_batch",
    )
    finding = replace(finding, severity="error", details=(("error", str(fault_of(error))),))
    findings = [finding, *(other for other in results.findings if other is not known)]
    verdict = f"The loader is fine, but each batch is a list of {held}. Write: {loop}"
    return replace(results, summary=replace(results.summary, verdict=verdict, findings=findings))
