"""The samples hold what the model or the loss has just refused. `why` supplies the error."""

from collections.abc import Iterator

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.model.causes import cause_of, same_fault
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    if (error := evidence.given.error) is None:
        raise NotRun("It runs in nbh.why(), after an error in the model or the loss.")
    if cause := cause_of(evidence, error):
        yield cause.finding(evidence, details=error.fault.details)


CHECK = Check(
    "refused_batch",
    "what the model or the loss has just refused",
    Stage.MODEL,
    find,
    kinds=("step",),
    finds_errors=True,
    explains={ANY_CHECK: same_fault},
)
