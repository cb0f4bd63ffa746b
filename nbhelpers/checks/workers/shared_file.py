"""Forked workers share the position of a file that was opened before they started."""

from collections.abc import Iterator
from dataclasses import replace

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    scan, setup = evidence.scan, evidence.setup
    evidence.require(setup.num_workers > 1 and setup.start_method == "fork", "It takes two or more forked workers.")
    if not scan.side_effects.moved_files:
        return
    garbled = [field for field in (scan.trial.garbled if scan.trial else ()) if field not in scan.randomness.varying]
    arrays = [field for field in scan.leaves() if scan.columns[field].commonest().is_array]
    seen = "In a trial, batches came out wrong." if garbled else "It can go unnoticed for many batches."
    yield Finding(
        "worker",
        "warning",
        f"The dataset reads through a file that is already open ({words.listed(scan.side_effects.moved_files)}). "
        f"Forked workers share its position, so each moves it under the others and reads the wrong bytes. {seen}",
        "Open the file inside __getitem__, or on first use in each worker. Or use no workers, which is slower.",
        field=next(iter(garbled or arrays), None),
        headline="the workers share one open file",
        repair=actions.SetWorkers(0),
    )


CHECK = Check(
    "shared_file",
    "an open file that the workers share",
    Stage.WORKERS,
    find,
    kinds=("worker",),
    explains={"failing_workers": lambda own, later: replace(own, severity="error", details=later.details)},
)
