"""For `why`: leads from an error in the model or the loss to the loader, and to the samples that were refused."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import replace
from types import GeneratorType
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.checks.evidence import Given
from nbhelpers.checks.model import refused_batch
from nbhelpers.loaders.adapters import is_loader
from nbhelpers.loaders.resources import reachable
from nbhelpers.loaders.watched import unwatched
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.refusals import ModelError
from nbhelpers.report.results import Results
from nbhelpers.scan.scanner import Options
from nbhelpers.training.calls import UNKNOWN, Call, calls_of
from nbhelpers.training.refusals import model_error

MAX_LOADERS = 4


def refused_by_model(error: BaseException, options: Options, progress: bool) -> Results | None:
    refused, unsure = model_error(error), None
    for loader in _loaders(calls_of(error))[:MAX_LOADERS] if refused.refusals else ():
        results = Diagnosis(loader, options, Given(error=refused)).run(progress)
        if finding := _finding_in(results):
            return _as_answer(results, finding, refused)
        if results.summary.partial:
            return results
        unsure = unsure or (results if results.scan.is_spread else None)
    return unsure and _as_unfinished(unsure)


def _as_unfinished(results: Results) -> Results:
    """The loop's iterator is gone, and with it the failed batch's indices. So only reading on can find the culprit."""
    scan = results.scan
    verdict = (
        f"The model or the loss refused a batch, and the cause is not in the {int(scan.fine.sum()):,} of "
        f"{len(scan.state):,} samples that were read. To search them all, run nbh.why(read_all=True)."
    )
    return replace(results, summary=replace(results.summary, verdict=verdict, partial=True))


def _finding_in(results: Results) -> Finding | None:
    return next((each for each in results.findings if each.check == refused_batch.CHECK.name), None)


def _as_answer(results: Results, finding: Finding, refused: ModelError) -> Results:
    scan, coverage, failure = results.scan, results.summary.coverage, None
    rows = results.plan.keys.rows(finding.indices)
    if places := [(batch, row) for row in rows[:1000].tolist() if (batch := results.batches.of_row(row)) is not None]:
        batch, row = min(places)
        position, origin = results.plan.rows_of(batch).tolist().index(row), str(results.samples.origin(row))
        failure = Failure(
            batch, position, scan.index(row), finding.field, str(refused.fault), "", origin, finding.headline
        )
    if failure and results.plan.order != "fixed":
        coverage += ("The failed epoch's order is not known, so first_failure is the next epoch's.",)
    scope = f" Read {int(scan.fine.sum()):,} of {len(scan.state):,} samples." * bool(scan.is_spread)
    verdict = f"The model or the loss refused a batch: {finding.headline}.{scope}"
    summary = replace(results.summary, verdict=verdict, failure=failure, coverage=coverage)
    assert results.source
    given = replace(results.source.given, error=replace(refused, only_in=(finding.field,)))
    return replace(results, summary=summary, source=replace(results.source, given=given))


def _loaders(calls: list[Call]) -> list[Any]:
    """The one that the failed loop goes over. Where that is not known, all that are near, nearest first."""
    own = [call for call in calls if not call.in_torch]
    for call in own:
        for loop in call.loops:
            if found := [*_made_in(call, loop), *_among(list(call.values_in(loop)))]:
                return _distinct(found)
    named = _among([value for call in own for value in call.named])
    variables = [value for call in own for value in call.variables.values()]
    others = (value for value in variables if issubclass(type(value), DataLoader))
    return _distinct([*named, *others] or list(_held_by(variables)))


def _among(values: list[Any]) -> list[Any]:
    return [value for value in values if not isinstance(value, type) and is_loader(value)] or list(_held_by(values))


def _held_by(values: list[Any]) -> Iterator[DataLoader]:
    """A progress bar, a trainer or a generator that repeats epochs may hold the loader."""
    for _, held in reachable(*values):
        inside = inspect.getgeneratorlocals(held).values() if type(held) is GeneratorType else [held]
        yield from (each for each in inside if issubclass(type(each), DataLoader))


def _made_in(call: Call, loop: ast.expr) -> Iterator[DataLoader]:
    """`for batch in DataLoader(dataset, 8)` leaves no loader behind."""
    for node in ast.walk(loop):
        if isinstance(node, ast.Call) and call.value_of(node.func) is DataLoader:
            arguments = [*map(call.value_of, node.args)]
            options = {each.arg: value for each in node.keywords if (value := call.value_of(each.value)) is not UNKNOWN}
            if not any(value is UNKNOWN for value in arguments) and (arguments or "dataset" in options):
                yield DataLoader(*arguments, **{name: value for name, value in options.items() if name})


def _distinct(loaders: list[Any]) -> list[Any]:
    return list({id(unwatched(loader)): unwatched(loader) for loader in loaders}.values())
