"""One file for each check. A check is a pure function from the evidence to findings."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from nbhelpers.checks import merging
from nbhelpers.checks.collation import (
    bad_layout,
    deep_nesting,
    empty_samples,
    failing_collate,
    last_batch_of_one,
    mixed_dtypes,
    odd_keys,
    odd_shapes,
    odd_types,
    ragged_shapes,
    single_item_batch,
    transposed_lists,
)
from nbhelpers.checks.ct import scan_geometry, wrong_hu
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.failure import unexplained_failure
from nbhelpers.checks.reading import (
    empty_epoch,
    failing_fetch,
    failing_sampler,
    missing_indices,
    mutating_read,
    narrow_sampler,
    reused_buffer,
    unreadable_samples,
    wrong_length,
)
from nbhelpers.checks.steps import with_steps
from nbhelpers.checks.values import nonfinite_values, off_scale, unmet_expectation
from nbhelpers.checks.workers import (
    attached_gradients,
    cloned_random_state,
    failing_workers,
    repeated_stream,
    shared_file,
)
from nbhelpers.fixes.apply import code_for
from nbhelpers.model.findings import SEVERITIES, Finding

Check = Callable[[Evidence], Iterable[Finding]]

# Causes come before their effects: a finding absorbs later ones that it explains.
_MODULES = (
    failing_sampler,
    empty_epoch,
    missing_indices,
    unreadable_samples,
    failing_fetch,
    deep_nesting,
    failing_collate,
    odd_types,
    odd_keys,
    empty_samples,
    odd_shapes,
    ragged_shapes,
    bad_layout,
    mixed_dtypes,
    attached_gradients,
    shared_file,
    failing_workers,
    reused_buffer,
    mutating_read,
    repeated_stream,
    cloned_random_state,
    narrow_sampler,
    wrong_length,
    nonfinite_values,
    wrong_hu,
    off_scale,
    scan_geometry,
    unmet_expectation,
    transposed_lists,
    single_item_batch,
    last_batch_of_one,
)
CHECKS: dict[str, Check] = {module.__name__.rpartition(".")[2]: module.check for module in _MODULES}


def run_checks(evidence: Evidence) -> list[Finding]:
    """Worst first."""
    findings: list[Finding] = []
    for name, check in CHECKS.items():
        try:
            found = [replace(finding, check=name) for finding in check(evidence)]
        except Exception as error:
            found = [_broken(name, error)]
        for finding in found:
            merging.add(findings, finding)
    if not any(finding.severity == "error" for finding in findings):
        findings += unexplained_failure(evidence)
    findings = [
        replace(with_steps(evidence, each), code=each.code or code_for([each], evidence.scan)) for each in findings
    ]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _broken(name: str, error: Exception) -> Finding:
    return Finding(
        "internal",
        "warning",
        f"The check {name} failed with {error!r}, so that fault is neither found nor ruled out.",
        "This is a bug in nbhelpers; please report it. The other findings stand.",
        headline=f"the check {name} did not run",
        check=name,
    )
