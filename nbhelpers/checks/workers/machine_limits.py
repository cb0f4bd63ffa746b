"""Batches cannot get from the workers to the loop, for a reason that lies in the machine and in no sample."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model.findings import Finding

_TEXTS = {
    "shared memory": (
        "the shared memory is full",
        "Workers hand their batches over through shared memory (/dev/shm), and it has no room left. Containers get "
        "only 64 MB by default. No sample is to blame.",
        "Give the container more, as with docker run --shm-size=8g. Or use fewer workers, a lower prefetch_factor or "
        "smaller batches; num_workers=0 needs none.",
    ),
    "pinning": (
        "pinning a batch fails",
        "The batch was read and collated, and then the thread that copies it into pinned memory for the GPU failed.",
        "Pass pin_memory=False, which only makes copying to the GPU slower. If the error is CUDA's, its cause came "
        "earlier: restart Python, and look at the GPU's free memory and at the model.",
    ),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    trial = evidence.scan.trial
    evidence.require(trial, "The loader's real workers were not tried.")
    if trial and trial.fault and (resource := trial.fault.resource):
        headline, message, remedy = _TEXTS[resource]
        yield Finding("worker", "error", message, remedy, headline=headline, details=trial.fault.details)


CHECK = Check(
    "machine_limits",
    "shared memory that is full, and pinning that fails",
    Stage.WORKERS,
    find,
    kinds=("worker",),
    finds_errors=True,
    explains={"failing_workers": lambda own, _later: own},
)
