"""The function that was given as `step` raises on a batch, or its loss is not finite."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.model.causes import cause_of, same_fault
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.refusals import ModelError
from nbhelpers.scan.outcomes import StepResults

_NAN_CAUSES = "Look for the log or the root of a negative number, a division by 0, or a target that is all ignored."


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.given.step, "No step= was given.")
    if not (step := evidence.scan.step) or not step.tried:
        raise NotRun("No batch could be brought to the step. A stream that writes is not read a second time.")
    for cause, error in step.errors.items():
        rows = [row for row, fault in step.rejected.items() if step.cause_of(fault) == cause]
        batches = [
            number
            for number, failed in evidence.scan.batches.faults.items()
            if failed.stage == "step" and step.cause_of(failed.fault) == cause
        ]
        confirmed = np.array(sorted(set(rows) - step.by_chance), np.intp)
        yield from _findings(evidence, step, error, confirmed, bool(rows), batches)


def _findings(
    evidence: Evidence, step: StepResults, error: ModelError, rows: np.ndarray, narrowed: bool, batches: list[int]
) -> Iterator[Finding]:
    fault, cause = error.fault, cause_of(evidence, error)
    predicate = f"makes the loss {fault.message}" if fault.is_loss else "makes the step raise"
    details = () if fault.is_loss else fault.details
    all_fail = not step.passed and (not narrowed or evidence.plan.sizes.max() == 1)
    if cause and len(rows) and np.isin(rows, cause.rows).all() and not all_fail:
        yield cause.finding(evidence, details=details)
    elif len(rows) and not all_fail:
        message = f"In a batch that is otherwise fine, {evidence.index(rows[0])} {predicate}."
        look = _NAN_CAUSES if fault.is_loss else "Compare it with a typical sample in the explorer."
        remedy = f"{look} Or {words.skip(rows)}."
        yield evidence.blame("step", "error", rows, predicate, message, remedy, details=details, repair=actions.Skip())
    elif narrowed and not all_fail:
        yield evidence.by_chance("step", "error", batches, f"a sample {predicate}", details=details)
    elif batches and set(batches) <= step.too_small:
        # Batches past the epoch's end only hold samples that it leaves out, so their sizes mean nothing.
        if min(batches) < evidence.plan.epoch_batches:
            yield _too_small(evidence, min(batches), details)
    elif cause and (all_fail or not len(cause.rows)):
        yield cause.finding(evidence, details=details)
    elif batches:
        yield _without_culprit(step, batches, predicate, fault.is_loss, details)


def _too_small(evidence: Evidence, batch: int, details: tuple[tuple[str, str], ...]) -> Finding:
    size = words.count(len(evidence.plan.rows_of(batch)), "sample")
    return Finding(
        "step",
        "error",
        f"Batch {batch} has only {size}. The step fails on it, and passes once the batch is filled up.",
        "Set drop_last=True, which leaves that batch out. Batch normalisation needs two samples, squeeze() removes a "
        "batch axis of one, and a reshape should take the size from the batch.",
        headline=f"a batch of {size} is too small for the step",
        details=details,
        repair=actions.SetDropLast(True) if evidence.setup.torch_makes_batches else None,
    )


def _without_culprit(
    step: StepResults, batches: list[int], predicate: str, is_loss: bool, details: tuple[tuple[str, str], ...]
) -> Finding:
    if step.passed:
        headline = f"{words.and_more(f'batch {min(batches)}', len(batches))} {predicate}"
        message = "No single sample causes it, so it lies in which samples meet in a batch."
        remedy = "Make the loss hold for any batch, such as one with a single class or with every target ignored."
    else:
        headline, message = f"every batch {predicate}", "No sample passes, so none is to blame."
        remedy = "The model and the data do not fit, or the step has a bug. Compare its inputs with the batch below."
    message = f"The step fails on {words.out_of(len(batches), step.tried, 'batch')}. {message}"
    remedy = _NAN_CAUSES if is_loss and not step.passed else remedy
    return Finding("step", "error", message, remedy, headline=headline, details=details)


CHECK = Check(
    "failing_step",
    "batches on which step= fails",
    Stage.MODEL,
    find,
    kinds=("step",),
    finds_errors=True,
    explains={ANY_CHECK: same_fault},
)
