"""One cause gives one finding: a finding absorbs the later ones that it explains."""

from dataclasses import replace

from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def add(findings: list[Finding], new: Finding) -> None:
    for place, old in enumerate(findings):
        if (both := _merged(old, new)) is not None:
            findings[place] = both
            return
    findings.append(new)


def _merged(old: Finding, new: Finding) -> Finding | None:
    checks = old.check, new.check
    within = bool(new.indices) and set(new.indices) <= set(old.indices)
    if checks == ("shared_file", "failing_workers"):
        return replace(old, severity="error", details=new.details)
    if checks == ("wrong_hu", "scan_geometry") and new.kind == "values" and new.severity == old.severity:
        return old if within or not old.indices else None
    if old.check == "deep_nesting" and within:
        return old
    if checks == ("unmet_expectation",) * 2 and old.remedy == new.remedy and not old.repair:  # a grid and its target
        return replace(old, message=f"{old.message} {new.message}")
    if not old.indices or old.indices != new.indices:
        return None
    if checks == ("odd_shapes", "scan_geometry") and old.severity == new.severity:  # a missing slice
        return replace(new, field=old.field, axes=old.axes, message=f"{new.message} {old.message}")
    if old.check == new.check and old.severity == new.severity:  # an image and its mask, or a renamed key
        also = f" {'It' if len(old.indices) == 1 else 'Each'} also {new.predicate}."
        repair = old.repair
        if isinstance(repair, actions.Collate) and isinstance(new.repair, actions.Collate):
            repair |= new.repair
        return replace(old, message=old.message + also, repair=repair)
    if old.field == new.field and new.kind in ("values", "dtype") and new.severity != "note":
        return _with_wrong_values(old, new)
    return None


def _with_wrong_values(old: Finding, new: Finding) -> Finding:
    if old.kind == "values":
        return old
    both = replace(old, message=f"{old.message} {words.sentence(new.message)}")
    if new.kind == "values" and isinstance(
        old.repair, actions.Collate
    ):  # casting would only make the sample look healthy
        return replace(both, remedy=new.remedy, repair=new.repair)
    return both
