"""The samples are fine one by one, but `__getitems__`, `__iter__` or `worker_init_fn` is not."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    setup, faults = evidence.setup, evidence.scan.epoch_faults().values()
    if failed := next((failed for failed in faults if failed.stage == "start"), None):
        starter, hint = "worker_init_fn", " It is called with the worker's number."
        if setup.stream:
            starter, hint = "worker_init_fn or " * bool(setup.num_workers) + "the dataset's __iter__", ""
        yield Finding(
            "worker" if setup.num_workers else "load",
            "error",
            words.sentence(f"Before any sample is read, {starter} fails: {failed.fault}"),
            f"Correct {starter}.{hint}",
            headline=f"{starter} fails",
            details=failed.fault.line,
        )
    failed = next((failed for failed in faults if failed.stage == "fetch"), None)
    if failed and failed.field:
        yield Finding(
            "structure",
            "error",
            f"__getitems__ returns a {failed.field} that is already a batch, but the collate function expects a list "
            "with one sample for each index.",
            "Return a list of samples, or use a collate function that passes the batch through. Nothing is lost.",
            headline="__getitems__ does not return a list of samples",
            repair=None if setup.collate else actions.PassBatchThrough(),
        )
    elif failed:
        yield Finding(
            "load" if failed.fault.kind == "raise" else failed.fault.kind,
            "error",
            words.sentence(f"__getitems__ fails on a batch whose samples it can read one at a time: {failed.fault}"),
            "Make it take indices in any order and with repeats, or remove it so that torch uses __getitem__.",
            headline="__getitems__ fails on a whole batch",
            details=failed.fault.line,
        )


CHECK = Check(
    "failing_fetch",
    "a failing __getitems__, __iter__ or worker_init_fn",
    Stage.READING,
    find,
    kinds=("structure", "load", "worker"),
    finds_errors=True,
)
