"""The loader's real workers fail where reading and collating alone do not."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

_NO_WORKERS = "Or use no workers, which is slower."


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.setup.num_workers, "The loader has no workers.")
    trial = evidence.scan.trial
    evidence.require(trial and (trial.batches or trial.fault), "The loader's real workers were not tried.")
    if trial is None or trial.fault is None:
        return
    field = trial.unsendable[0] if trial.unsendable else None
    if trial.in_notebook:
        headline = "the workers cannot start"
        message = (
            f"Workers that start by {evidence.setup.start_method} are new Python processes, which import what they "
            f"need. {trial.in_notebook}, used by {trial.unpicklable}, is defined in the notebook, where they cannot."
        )
        remedy = f"Move {trial.in_notebook} to a .py file beside the notebook, and import it from there."
    elif trial.unpicklable:
        headline = "the workers cannot start"
        message = (
            f"Workers that start by {evidence.setup.start_method} get a pickled copy of everything, "
            f"and {trial.unpicklable} cannot be pickled."
        )
        remedy = (
            "Replace a lambda or a local function by one at the top level of a module, and open files on first use."
        )
    elif trial.unsendable:
        headline = "a worker cannot send its batch back"
        message = f"A worker cannot pickle {words.named(field)}. It prints a traceback, and the loop waits for ever."
        remedy = "Call .detach() on tensors that require grad, and return plain data in place of other objects."
    else:
        headline = "the loader fails only with its workers"
        message = f"Batch {trial.batch} can be read and collated, but the loader's real workers do not deliver it."
        remedy = "Open files, connections and thread pools inside each worker, on first use."
        if evidence.setup.start_method != "fork":
            remedy = (
                "Such workers are new Python processes. Make global settings again in worker_init_fn, "
                'and in a script start the loop under `if __name__ == "__main__":`.'
            )
    yield Finding(
        "worker",
        "error",
        message,
        f"{remedy} {_NO_WORKERS}",
        field=field,
        headline=headline,
        details=trial.fault.details,
        repair=actions.SetWorkers(0),
    )


CHECK = Check(
    "failing_workers",
    "faults that only the loader's real workers have",
    Stage.WORKERS,
    find,
    kinds=("worker",),
    finds_errors=True,
)
