"""Turns the repair actions of findings into code. `Report.fix` runs the same code that the user is given to paste.

A new action is a class in `model/actions.py`, and a case in `_change`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, assert_never

import torch
from torch.utils.data import DataLoader

from nbhelpers import fixes
from nbhelpers.model import actions, words
from nbhelpers.model.findings import EXPLORE_CODE, Finding
from nbhelpers.scan.table import Scan

MAX_INDICES_IN_CODE = 40


@dataclass(frozen=True)
class Change:
    """One step of a repair."""

    summary: str
    cost: str
    code: str
    """Statements that replace `loader`. They may use `fixes`, the modules in `imports`, and `findings`."""
    imports: tuple[str, ...] = ()
    findings: Sequence[Finding] = ()
    """Those whose indices the code looks up, because they are too many to write out."""

    def applied_to(self, loader: Any) -> DataLoader:
        namespace = {"loader": loader, "findings": self.findings}
        exec("\n".join([*_imports([self]), self.code]), namespace)
        return namespace["loader"]


def changes_for(findings: Sequence[Finding], scan: Scan) -> list[Change]:
    """The steps that repair these findings together. All collation rules make one step, and so do all skips."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        if isinstance(finding.repair, actions.Collate | actions.Skip):
            groups.setdefault(type(finding.repair), []).append(finding)
        elif finding.repair:
            groups.setdefault((finding.repair, finding.field), []).append(finding)
    # Skipping comes last, because it renumbers a stream's samples and wraps the sampler.
    order = sorted(groups, key=lambda key: (key is actions.Skip, key is actions.Collate))
    return list({change.code: change for change in (_change(groups[key], scan) for key in order)}.values())


def code_for(findings: Sequence[Finding], scan: Scan) -> str:
    """Lines to paste that repair these findings of the variable `loader`."""
    changes = changes_for(findings, scan)
    lines = _imports(changes)
    if any(change.findings for change in changes):
        lines = ["import nbhelpers as nbh", *lines, "findings = nbh.diagnose(loader).findings"]
    return "\n".join([*lines, *(change.code for change in changes)]) if changes else EXPLORE_CODE


def blamed_by(findings: Sequence[Finding], scan: Scan) -> list[Any]:
    """The indices of all these findings, sorted."""
    return scan.indices(scan.plan.keys.rows(list({index for finding in findings for index in finding.indices})))


def merged_rules(findings: Sequence[Finding]) -> tuple[actions.FieldRule, ...]:
    """One collation rule for each field that these findings give one."""
    merged = actions.Collate()
    for finding in findings:
        if isinstance(finding.repair, actions.Collate):
            merged |= finding.repair
    return merged.rules


def _change(findings: list[Finding], scan: Scan) -> Change:
    first = findings[0]
    assert first.repair is not None
    match first.repair:
        case actions.Skip():
            return _skip(findings, scan)
        case actions.Collate():
            return _collate(merged_rules(findings))
        case actions.RestoreHU(add, signed_bits):
            return _transform(fixes.ToHU(add, signed_bits), findings, scan)
        case actions.SetWorkers(count):
            setting = f"num_workers={count}"
            return Change(f"Set {setting}, because {first.headline}.", "Loading may be slower.", _rebuild(setting))
        case actions.SetDropLast(drop):
            cost = "The last, short batch of each epoch is left out." if drop else "The last batch is short."
            return Change(f"Set drop_last={drop}, because {first.headline}.", cost, _rebuild(f"drop_last={drop}"))
        case actions.UseAsBatchSampler():
            return Change("Passed the sampler as batch_sampler.", "None.", _rebuild("batch_sampler=loader.sampler"))
        case actions.PassBatchThrough():
            code = _rebuild("collate_fn=torch.utils.data.default_convert")
            return Change("Passed on what __getitems__ returns, uncollated.", "None.", code, ("torch",))
        case actions.CopySamples():
            code = _rebuild("dataset=fixes.Transformed(loader.dataset, copy.copy)")
            return Change("Copied each sample as it is read.", "One more copy in memory.", code, ("copy",))
        case unknown:
            assert_never(unknown)


def _imports(changes: list[Change]) -> list[str]:
    modules = sorted({module for change in changes for module in change.imports})
    return [*(f"import {module}" for module in modules), "from nbhelpers import fixes"]


def _rebuild(arguments: str) -> str:
    return f"loader = fixes.rebuild(loader, {arguments})"


def _skip(findings: list[Finding], scan: Scan) -> Change:
    indices = blamed_by(findings, scan)
    filled = (
        "Later samples move up to keep the batches full."
        if scan.setup.groups_freely
        else "A gap in a batch is filled by repeating one of its samples."
    )
    order = " The shuffled order changes." if scan.plan.order != "fixed" else ""
    cost = f"Drops {len(indices):,} of {words.count(int((scan.state > 0).sum()), 'sample')}. {filled}{order}"
    keys, looked_up = _keys(findings, scan)
    return Change(
        f"Left out {words.indices(indices)}.", cost, f"loader = fixes.without(loader, {keys})", findings=looked_up
    )


def _transform(function: object, findings: list[Finding], scan: Scan) -> Change:
    """`function` is one of `fixes`, whose repr is its constructor."""
    field, indices = findings[0].field, blamed_by(findings, scan)
    keys, looked_up = _keys(findings, scan)
    only = f", indices={keys}" if indices else ""
    return Change(
        f"Applied {function!r} to {words.named(field)} of {words.indices(indices) if indices else 'every sample'}.",
        "None. The stored data stays as it is.",
        f"dataset = fixes.Transformed(loader.dataset, fixes.{function!r}, {field!r}{only})\n"
        + _rebuild("dataset=dataset"),
        findings=looked_up,
    )


def _keys(findings: list[Finding], scan: Scan) -> tuple[str, list[Finding]]:
    """An expression for the blamed samples, and the findings that it reads, if it does not list the samples."""
    indices = blamed_by(findings, scan)
    if scan.stream_places is not None and scan.setup.num_workers > 1:
        return repr([*map(tuple, scan.stream_places[indices].tolist())]), []  # `fixes` takes (worker, position)
    if len(indices) <= MAX_INDICES_IN_CODE and all(map(_is_literal, indices)):
        return repr(indices), []
    return " + ".join(map(_lookup, findings)), findings


def _lookup(finding: Finding) -> str:
    """One check can have several findings in a field, which their first index or their size tells apart."""
    first = finding.indices[:1]
    same = f"f.indices[:1] == {first!r}" if _is_literal(first[0]) else f"len(f.indices) == {len(finding.indices)}"
    return (
        f"[i for f in findings if (f.check, f.field) == {finding.check, finding.field} and {same} for i in f.indices]"
    )


def _is_literal(index: Any) -> bool:
    return type(index) in (int, str) or (type(index) is tuple and all(map(_is_literal, index)))


def _collate(wanted: Sequence[actions.FieldRule]) -> Change:
    rules = {rule.field: _rule(rule) for rule in wanted}
    listed = ", ".join(f"{field!r}: fixes.{rule!r}" for field, rule in rules.items())
    costs = [*filter(None, map(_cost, wanted))]
    return Change(
        f"Set collate_fn=Collate({rules or ''}).",
        " ".join([*costs, "Arrays are copied where needed, and a list of numbers becomes one row."]),
        f"collate = fixes.Collate({'{' + listed + '}' if rules else ''})\n{_rebuild('collate_fn=collate')}",
        ("torch",) if any(rule.dtype for rule in wanted) else (),
    )


def _rule(rule: actions.FieldRule) -> object:
    dtype = {"dtype": getattr(torch, rule.dtype)} if rule.dtype else {}
    return getattr(fixes, rule.name)(**rule.arguments | dtype)


def _cost(rule: actions.FieldRule) -> str:
    subject = words.named(rule.field)
    if rule.name == "Keep":
        return words.sentence(f"{subject} arrives as a list, with one entry for each sample")
    parts = [f"is cast to {rule.dtype}"] if rule.dtype else []
    if rule.name == "Pad":
        extra = "mask" if rule.mask else "lengths" if rule.lengths else ""
        parts.append(f"is padded with {rule.value or 0}")
        parts.append(f"comes with its {extra}" if extra else "has no mask (Pad(mask=True) adds one)")
    return words.sentence(f"{subject} {words.listed(parts)}") if parts else ""
