"""Runs a list of checks: gathers what they need from the scan, and then their findings, one for each cause."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nbhelpers.checks import roles
from nbhelpers.checks.base import ANY_CHECK, Check
from nbhelpers.checks.baseline import with_known
from nbhelpers.checks.common_field import with_common_field
from nbhelpers.checks.evidence import NOTHING, Evidence, Given, NotRun
from nbhelpers.checks.failure import unexplained_failure
from nbhelpers.checks.steps import with_steps
from nbhelpers.measure.base import Measure, Measures
from nbhelpers.measure.fingerprint import FINGERPRINT
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Outcome, worst_first
from nbhelpers.scan.needs import Needs, Pair, Rereads, Suspicion
from nbhelpers.scan.table import Scan

Checks = Mapping[str, Check]


def causes_first(checks: Checks) -> list[Check]:
    """By stage, then each check before those that it explains, then by name. How they were listed has no effect."""

    causes = defaultdict[str, list[Check]](list)
    for cause in checks.values():
        for name in set(cause.explains) - {cause.name}:
            causes[name].append(cause)

    def causes_above(check: Check) -> int:
        return max((1 + causes_above(each) for each in causes[check.name] if each.stage == check.stage), default=0)

    return sorted(checks.values(), key=lambda check: (check.stage, causes_above(check), check.name))


def measures_of(checks: Checks, given: Given = NOTHING) -> Measures:
    """Those that the checks name, those that the roles are decided from, and the hash that identifies a sample."""
    named = [measure for check in causes_first(checks) for measure in (*check.measures, *check.measures_given(given))]
    return tuple({measure.name: measure for measure in (*roles.MEASURES, FINGERPRINT, *named)}.values())


def needs_of(checks: Checks, given: Given, evidence_of: Callable[[Scan], Evidence]) -> Needs:
    checks = {name: check for name, check in checks.items() if check.finds_errors or name not in given.left_out}
    return Needs(
        measures_of(checks, given),
        roles=roles.roles_in,
        rereads=lambda scan: _rereads(checks, evidence_of(scan)),
        draws=lambda scan: _asked(checks, evidence_of(scan), lambda check: check.draws),
        as_served=bool(given.expect),
        step=given.step,
        embed=given.embed,
    )


def _asked(checks: Checks, evidence: Evidence, question: Callable[[Check], Callable[[Evidence], Any]]) -> list[Any]:
    wanted = []
    for check in causes_first(checks):
        try:
            wanted += question(check)(evidence)
        except NotRun:
            continue
        except Exception as error:
            evidence.scan.limits.add(f"The samples that the check {check.name} needs were not read again: {error!r}.")
    return wanted


def _rereads(checks: Checks, evidence: Evidence) -> Rereads:
    wanted = _asked(checks, evidence, lambda check: check.rereads)
    suspicions = {each.topic: each for each in wanted if isinstance(each, Suspicion)}
    pairs = dict.fromkeys(each for each in wanted if isinstance(each, Pair))
    return Rereads(list(suspicions.values()), list(pairs), evidence.typical)


def run_checks(checks: Checks, evidence: Evidence) -> tuple[list[Finding], tuple[Outcome, ...]]:
    """The findings, worst first, and each check's outcome."""
    findings: list[Finding] = []
    outcomes = []
    for check in causes_first(checks):
        left_out = evidence.given.left_out.get(check.name, "")
        try:
            evidence.require(check.finds_errors or not left_out, left_out)
            evidence.require(check.only_for in ("", evidence.setup.terms.kind), f"It is only for {check.only_for}.")
            found = [replace(finding, check=check.name) for finding in check.find(evidence)]
            found = [finding for finding in found if finding.severity == "error" or not left_out]
            reason = "" if found else left_out or _gap(check, evidence)
        except NotRun as not_run:
            found, reason = [], str(not_run)
        except Exception as error:
            found, reason = [], f"It failed with {error!r}."
            findings.append(_broken(check.name, error))
        holders = {_add(checks, findings, finding).check for finding in found}
        if found and check.name not in holders:
            reason = f"It is part of the finding of {words.listed(sorted(holders))}."
        outcomes.append(
            Outcome(check.name, check.looks_for, "found" if found else "not run" if reason else "passed", reason)
        )
    if not any(finding.severity == "error" for finding in findings):
        findings += unexplained_failure(evidence)
    findings = [with_steps(evidence, with_common_field(evidence, each)) for each in findings]
    return with_known(worst_first(findings), evidence), tuple(outcomes)


def _gap(check: Check, evidence: Evidence) -> str:
    """Why a check that found nothing has not passed. Empty if it has."""
    scan, given = evidence.scan, check.measures_given(evidence.given)
    if not scan.finished:
        return "The scan did not finish."
    if check.needs_samples and not scan.fine.any():
        return "No sample could be read."
    if broken := next((each.name for each in check.measures if each.name in scan.failed_measures), None):
        return f"The measure {broken!r} failed ({scan.failed_measures[broken]})."
    names = {measure.name for measure in (*check.measures, *given) if isinstance(measure, Measure)}
    if failed := next((each for each in scan.unmeasured() if each.measure in names), None):
        return f"The measure {failed.measure!r} failed on {words.named(failed.field)} ({failed.fault})."
    if names and not given and not any(names & column.by_measure.keys() for column in scan.columns.values()):
        return "No field holds the kind of values that it checks."
    return ""


def _add(checks: Checks, findings: list[Finding], new: Finding) -> Finding:
    """Merge a finding into an earlier one that explains it, or else append it. Returns the one that holds it."""
    for place, old in enumerate(findings):
        if old.kind == "internal":
            continue
        cause = checks[old.check]
        is_later = checks[new.check].stage > cause.stage
        merge = cause.explains.get(new.check) or (cause.explains.get(ANY_CHECK) if is_later else None)
        both = merge and merge(old, new)
        if not both and (both := _on_the_same_samples(old, new)):
            both = replace(both, also=(*old.also, *new.faults))
        if both:
            findings[place] = both
            return both
    findings.append(new)
    return new


def _on_the_same_samples(old: Finding, new: Finding) -> Finding | None:
    """Two findings on exactly the same samples have one cause, if they share their check or their field."""
    if not old.indices or old.indices != new.indices:
        return None
    if old.check == new.check and old.severity == new.severity:  # an image and its mask, or a renamed key
        also = f" {'It' if len(old.indices) == 1 else 'Each'} also {new.predicate}."
        repair = old.repair
        if isinstance(repair, actions.Collate) and isinstance(new.repair, actions.Collate):
            repair |= new.repair
        return replace(old, message=old.message + also, repair=repair)
    if old.field != new.field or new.kind not in ("values", "dtype") or new.severity == "note":
        return None
    if old.kind == "values":
        return old
    both = replace(old, message=f"{old.message} {words.sentence(new.message)}")
    # Casting or padding a sample whose values are wrong would only make it look healthy.
    hides = new.kind == "values" and isinstance(old.repair, actions.Collate)
    return replace(both, remedy=new.remedy, repair=new.repair) if hides else both


def _broken(name: str, error: Exception) -> Finding:
    return Finding(
        "internal",
        "warning",
        f"The check {name} failed with {error!r}, so that fault is neither found nor ruled out.",
        "This is a bug in nbhelpers; please report it. The other findings stand.",
        headline=f"the check {name} did not run",
        check=name,
    )
