"""Turns the repair actions of findings into code. `Report.fix` runs the same code that the user is given to paste.

A new action is a class in `model/actions.py`, and a case in `_change`.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, assert_never

import numpy as np
import torch
from torch.utils.data import DataLoader

from nbhelpers import fixes
from nbhelpers.fixes.code import call
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.scan.table import Scan

CODE_WIDTH = 80
_TORCH_SAMPLERS = (
    "SequentialSampler", "RemainingSequentialSampler", "DistributedSampler", "list", "tuple", "range", "BucketSampler",
)  # fmt: skip
_WRAPPED = {
    "LearnEnds": "Made the end token of each text a target.",
    "IgnorePadding": "Set the labels of the padding to -100.",
    "MaskPadding": "Made the attention mask from the padding.",
}
_ONLY_THOSE_READ = "# These are among the samples that were read. report.fix() reads the rest, and adds theirs.\n"


@dataclass(frozen=True)
class Change:
    """One step of a repair."""

    summary: str
    cost: str
    code: str
    """Statements that replace `loader`. They may use `fixes`, the modules in `imports`, and `findings`."""
    imports: tuple[str, ...] = ()
    findings: Sequence[Finding] = ()
    """Those whose indices the code looks up, because they are not all known or cannot be written out."""
    lookup: str = ""
    """The line that gives pasted code its `findings`."""

    def applied_to(self, loader: Any) -> DataLoader:
        namespace = {"loader": loader, "findings": self.findings}
        exec("\n".join([*_imports([self]), self.code]), namespace)
        return namespace["loader"]


def names_samples(finding: Finding) -> bool:
    """Whether its repair holds a list of indices."""
    return isinstance(finding.repair, actions.Skip | actions.RestoreHU) and bool(finding.indices)


def repaired_with(finding: Finding, findings: Sequence[Finding], scan: Scan) -> list[Finding]:
    """The findings that can only be repaired together with this one, itself included.

    A loader has one collate function for all its fields. In a stream, leaving out a sample renumbers the later ones.
    """
    if isinstance(finding.repair, actions.Collate):
        return [
            other
            for other in findings
            if isinstance(other.repair, actions.Collate) and (other.severity != "note" or finding.severity == "note")
        ]
    if scan.setup.stream and names_samples(finding):
        return [other for other in findings if names_samples(other)] or [finding]
    return [finding]


def changes_for(findings: Sequence[Finding], scan: Scan, options: str | None = "") -> list[Change]:
    """The steps that repair these findings together. All collation rules make one step, and so do all skips.

    `options` are the further arguments with which `diagnose` finds them again, or None if those cannot be written.
    """
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        if isinstance(finding.repair, actions.Collate | actions.Skip):
            groups.setdefault(type(finding.repair), []).append(finding)
        elif finding.repair:
            groups.setdefault((finding.repair, finding.field), []).append(finding)
    # Skipping comes last, because it renumbers a stream's samples and wraps the sampler.
    # A wrapper of the collate function has to follow a new one.
    wrappers = {key for key, group in groups.items() if isinstance(group[0].repair, actions.WrapCollate)}
    order = sorted(groups, key=lambda key: (key is actions.Skip, key in wrappers, key is actions.Collate))
    return list({change.code: change for change in (_change(groups[key], scan, options) for key in order)}.values())


def code_for(finding: Finding, findings: Sequence[Finding], scan: Scan, options: str | None = "") -> str:
    """Lines to paste for one of a report's findings. Those of all its findings can be pasted in any order."""
    together = repaired_with(finding, findings, scan)
    if names_samples(finding) and finding is not together[0]:
        return "# The code of an earlier finding repairs this too. In a stream, each repair renumbers the samples."
    return script([changes_for(together, scan, options)])


def script(rounds: Sequence[Sequence[Change]]) -> str:
    """Lines to paste that change the variable `loader`. Each round's changes come from one diagnosis."""
    lines = _imports([change for changes in rounds for change in changes])
    lookups = [next((change.lookup for change in changes if change.findings), None) for changes in rounds]
    for changes, lookup in zip(rounds, lookups, strict=True):
        lines += [*filter(None, [lookup]), *(change.code for change in changes)]
    return "\n".join(["import nbhelpers as nbh"] * any(lookups) + lines)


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


def _change(findings: list[Finding], scan: Scan, options: str | None) -> Change:
    first = findings[0]
    assert first.repair is not None
    match first.repair:
        case actions.Skip():
            return _skip(findings, scan, options)
        case actions.Collate():
            return _collate(merged_rules(findings))
        case actions.RestoreHU(add, signed_bits):
            return _transform(fixes.ToHU(add, signed_bits), findings, scan, options)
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
        case actions.CallMethod(name, arguments):
            method = f"operator.methodcaller({', '.join(map(repr, (name, *arguments)))})"
            return Change(
                f"Applied .{name}{arguments} to {words.named(first.field)} of every sample.",
                "None. The stored data stays as it is.",
                _rebuild(f"dataset=fixes.Transformed(loader.dataset, {method}, {first.field!r})"),
                ("operator",),
            )
        case actions.SeedTransforms():
            code = _rebuild("worker_init_fn=fixes.SeedTransforms(loader.worker_init_fn)")
            return Change("Seeded the transforms in each worker.", "None.", code)
        case actions.WrapCollate(name, arguments):
            wrapper = call(getattr(fixes, name)(len, **dict(arguments)), "loader.collate_fn", **dict(arguments))
            return Change(
                _WRAPPED[name], "None. The stored data stays as it is.", _rebuild(f"collate_fn=fixes.{wrapper}")
            )
        case unknown:
            assert_never(unknown)


def _imports(changes: Sequence[Change]) -> list[str]:
    modules = sorted({module for change in changes for module in change.imports})
    return [*(f"import {module}" for module in modules), "from nbhelpers import fixes"]


def _rebuild(arguments: str) -> str:
    """One statement, so that it overwrites no other variable of the user's, such as `dataset`."""
    if len(arguments) < CODE_WIDTH / 2:
        return f"loader = fixes.rebuild(loader, {arguments})"
    return f"loader = fixes.rebuild(\n    loader, {arguments}\n)"


def _skip(findings: list[Finding], scan: Scan, options: str | None) -> Change:
    indices, setup = blamed_by(findings, scan), scan.setup
    keep_batches = any(finding.repair == actions.Skip(keep_batches=True) for finding in findings)
    own_batches = keep_batches or (setup.batched and not setup.torch_makes_batches and setup.sampler != "BucketSampler")
    # A sampler that draws the same in every epoch is for validation, where a repeated sample would distort the score.
    never_repeat = own_batches or (scan.plan.order == "fixed" and setup.sampler not in _TORCH_SAMPLERS)
    cost = [
        f"Drops {words.out_of(len(indices), int((scan.state > 0).sum()))}.",
        "Their batches get smaller." if own_batches else "Later samples move up to keep the batches full.",
        "The shuffled order changes." * (scan.plan.order != "fixed" and not own_batches),
    ]
    settings = ", repeat=False" * (never_repeat and not setup.stream) + ", keep_batches=True" * keep_batches
    keys, comment, needs = _keys(findings, scan, options)
    code = f"{comment}loader = fixes.without(loader, {keys}{settings})"
    return Change(f"Left out {words.indices(indices)}.", " ".join(filter(None, cost)), code, **needs)


def _transform(function: object, findings: list[Finding], scan: Scan, options: str | None) -> Change:
    """`function` is one of `fixes`, whose repr is its constructor."""
    field, indices = findings[0].field, blamed_by(findings, scan)
    keys, comment, needs = _keys(findings, scan, options) if indices else ("", "", {})
    only = f", indices={keys}" if indices else ""
    return Change(
        f"Applied {function!r} to {words.named(field)} of {words.indices(indices) if indices else 'every sample'}.",
        "None. The stored data stays as it is.",
        comment + _rebuild(f"dataset=fixes.Transformed(loader.dataset, fixes.{function!r}, {field!r}{only})"),
        **needs,
    )


def left_samples_unread(scan: Scan) -> bool:
    """Whether a limit or an interrupt left samples unread, so that a list of culprits may be incomplete."""
    unread = scan.setup.stream or np.count_nonzero(scan.state) < (scan.setup.length or 0)
    return bool(unread and (scan.plan.cut or scan.is_spread or not scan.finished))


def can_be_listed(indices: Sequence[Any]) -> bool:
    return all(_literal(index) is not None for index in indices)


def _keys(findings: list[Finding], scan: Scan, options: str | None) -> tuple[str, str, dict[str, Any]]:
    """An expression for the blamed samples, a comment to go above it, and what else the `Change` needs for it."""
    indices, incomplete = blamed_by(findings, scan), False
    if (places := scan.stream_places) is None:
        incomplete = left_samples_unread(scan)
    elif scan.setup.num_workers > 1:
        indices = [*map(tuple, places[indices].tolist())]  # `fixes` takes (worker, position)
    if can_be_listed(indices) and (not incomplete or options is None):
        listed = _listed(indices)
        return listed, _ONLY_THOSE_READ * incomplete, {"imports": ("pathlib",) * ("pathlib." in listed)}
    # Another finding's code may have set a collate function since, and the checks judge that differently.
    loader = "loader" if scan.setup.collate else "fixes.rebuild(loader, collate_fn=None)"
    lookup = f"findings = nbh.diagnose({loader}{options or ''}).findings  # reads every sample"
    return " + ".join(map(_indices_of, findings)), "", {"findings": findings, "lookup": lookup}


def _listed(indices: list[Any]) -> str:
    """A list of them all, in short lines, with each long run of numbers as a range."""
    items = [str(_literal(index)) for index in indices]
    if all(type(index) is int for index in indices):
        runs = np.split(np.array(indices), np.flatnonzero(np.diff(indices) != 1) + 1)
        parts = ([f"*range({run[0]}, {run[-1] + 1})"] if len(run) > words.LISTED else map(str, run) for run in runs)
        items = [item for part in parts for item in part]
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > CODE_WIDTH - 6:
            lines.append("")
        lines[-1] += f" {item},"
    return f"[{lines[0][1:-1]}]" if len(lines) == 1 else "\n".join(["[", *(f"   {line}" for line in lines), "]"])


def _indices_of(finding: Finding) -> str:
    """One check can have several findings in a field. A few of their indices tell them apart."""
    known = finding.indices[:3]
    is_plain = can_be_listed(known) and "pathlib." not in _listed(known)
    same = f" and not set({known!r}).isdisjoint(f.indices)" if is_plain else ""
    return f"[i for f in findings if (f.check, f.field) == {finding.check, finding.field}{same} for i in f.indices]"


def _literal(index: Any) -> str | None:
    """Code that gives an equal key, if there is any."""
    if type(index) in (int, str):
        return repr(index)
    if isinstance(index, PurePath):
        return f"pathlib.Path({str(index)!r})"
    try:
        return repr(index) if ast.literal_eval(repr(index)) == index else None
    except (ValueError, SyntaxError):
        return None


def _collate(wanted: Sequence[actions.FieldRule]) -> Change:
    rules = {rule.field: _rule(rule) for rule in wanted}
    listed = ", ".join(f"{field!r}: fixes.{rule!r}" for field, rule in rules.items())
    costs = [*filter(None, map(_cost, wanted))]
    return Change(
        f"Set collate_fn=Collate({rules or ''}).",
        " ".join([*costs, "Arrays are copied where needed, and a list of numbers becomes one row."]),
        _rebuild(f"collate_fn=fixes.Collate({'{' + listed + '}' if rules else ''})"),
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
