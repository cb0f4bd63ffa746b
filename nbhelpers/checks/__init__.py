"""One file for each check. A check is a pure function from the evidence to findings."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from nbhelpers import words
from nbhelpers.checks import (
    attached_gradients,
    bad_layout,
    cloned_random_state,
    deep_nesting,
    empty_epoch,
    empty_samples,
    failing_collate,
    failing_fetch,
    failing_sampler,
    failing_workers,
    last_batch_of_one,
    missing_indices,
    mixed_dtypes,
    mutating_read,
    narrow_sampler,
    nonfinite_values,
    odd_keys,
    odd_shapes,
    odd_types,
    off_scale,
    ragged_shapes,
    remedies,
    repeated_stream,
    reused_buffer,
    scan_geometry,
    shared_file,
    single_item_batch,
    transposed_lists,
    unmet_expectation,
    unreadable_samples,
    wrong_hu,
    wrong_length,
)
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.failure import unexplained_failure
from nbhelpers.checks.steps import with_steps
from nbhelpers.findings import SEVERITIES, Finding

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
            _add(findings, finding)
    if not any(finding.severity == "error" for finding in findings):
        findings += unexplained_failure(evidence)
    findings = [replace(with_steps(evidence, each), code=each.code or remedies.code_for(each)) for each in findings]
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


def _add(findings: list[Finding], new: Finding) -> None:
    """One cause gives one finding."""
    for place, old in enumerate(findings):
        if old.check == "shared_file" and new.check == "failing_workers":
            findings[place] = replace(old, severity="error", details=new.details)
        elif (old.check == "deep_nesting" and old.indices and new.indices and set(new.indices) <= set(old.indices)) or (old.check == "wrong_hu" and new.check == "scan_geometry" and new.kind == "values" and _covers(old, new)):
            pass
        elif old.indices and (old.check, old.severity, old.indices) == (new.check, new.severity, new.indices):
            also = f" {'It' if len(old.indices) == 1 else 'Each'} also {new.predicate}."
            findings[place] = replace(old, message=old.message + also, repair=remedies.combined(old.repair, new.repair))
        elif old.indices and old.indices == new.indices and old.field == new.field and new.kind in ("values", "dtype"):
            # Casting or converting such a sample would only make it look healthy.
            repair = new.repair if new.kind == "values" and old.repair != remedies.SKIP else old.repair
            remedy = old.remedy if repair is old.repair else f"Give the field one dtype in the dataset. {new.remedy}"
            message = old.message + ("" if old.kind == "values" else f" {words.sentence(new.message)}")
            findings[place] = replace(old, message=message, remedy=remedy, repair=repair)
        else:
            continue
        return
    findings.append(new)


def _covers(old: Finding, new: Finding) -> bool:
    return not old.indices or set(new.indices) <= set(old.indices)
