"""Turns findings into a new loader, and proves it by diagnosing that loader."""

import copy
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_convert

from nbhelpers import fixes
from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.report.results import Results
from nbhelpers.report.text import WIDTH, printable

MAX_ROUNDS = 4
"""One fault can hide another, so a repaired loader may need repairing."""
MAX_DROPPED = 0.5


class NoFix(Exception):
    """There is no sound automatic repair. The message says what to change by hand."""


@dataclass(frozen=True)
class Repair:
    loader: DataLoader
    changes: tuple[tuple[str, str], ...]
    """(what changed, what it costs)"""
    before: Results
    after: Results

    def __str__(self) -> str:
        rows = [row for change, cost in self.changes for row in (("changed", change), ("cost", cost))]
        rows += [("still", words.sentence(f"{left.headline}. {left.remedy}")) for left in _serious(self.after)]
        lines = [
            "Repaired the loader." if self.changes else "Nothing needs repairing, so the new loader is like the old."
        ]
        for label, text in [*rows, ("verified", self.after.summary.verdict)]:
            lines += textwrap.wrap(text, WIDTH, initial_indent=f"  {label:11}", subsequent_indent=" " * 13)
        return printable("\n".join(lines))


def repair(report: Results, only: Finding | None = None) -> Repair:
    if report.source is None:
        raise NoFix("This report was loaded without its dataset. Run nbh.diagnose(loader).fix() on the loader itself.")
    if only is not None and only not in report.findings:
        raise ValueError("fix() takes one of this report's findings, such as report.findings[0].")
    source, after = report.source, report
    work = _Work(fixes.rebuild(source.loader))
    wanted = [only] if only else _serious(report)
    for _ in range(MAX_ROUNDS):
        if stuck := [each for each in wanted if not each.repair and (each.severity == "error" or only)]:
            raise _by_hand(stuck)
        if not work.apply([each for each in wanted if each.repair], after) and after is not report:
            break
        if wanted and not work.changes:
            raise _by_hand(wanted)
        after = Diagnosis(work.loader, source.options, source.expect).run(progress=False)
        if after.summary.partial:
            raise NoFix("The new loader could not be verified, because its diagnosis was interrupted.")
        wanted = [each for each in _serious(after) if not only or (each.check, each.field) == (only.check, only.field)]
        if not any(each.repair or each.severity == "error" for each in wanted):
            break
    if left := [each for each in wanted if each.severity == "error" or each.repair]:
        raise _by_hand(left, "The repair was tried and did not work.")
    work.check_nothing_else_is_lost(report, after)
    return Repair(work.loader, (*work.changes, *work.padding_cost(report)), report, after)


def _serious(report: Results) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity != "note"]


def _by_hand(findings: list[Finding], lead: str = "There is no sound automatic repair.") -> NoFix:
    advice = [f"- {words.sentence(finding.headline)} {finding.message} {finding.remedy}" for finding in findings[:5]]
    return NoFix(printable("\n".join([f"{lead} Change this by hand:", *advice])))


@dataclass
class _Work:
    """The loader as repaired so far."""

    loader: DataLoader
    changes: list[tuple[str, str]] = field(default_factory=list)
    rules: dict[Field, tuple[str, dict[str, Any]]] | None = None
    skipped: set[Any] = field(default_factory=set)
    tried: set[str] = field(default_factory=set)

    def apply(self, findings: list[Finding], report: Results) -> bool:
        """Whether anything was left to try."""
        fresh = [finding for finding in findings if finding.code not in self.tried]
        self.tried |= {finding.code for finding in fresh}
        try:
            for finding in fresh:
                self._change(finding, report)
            self._collate([finding for finding in fresh if "rules" in finding.repair])
            self._skip([finding for finding in fresh if "skip" in finding.repair], report)
        except (ValueError, TypeError) as error:
            raise _by_hand(findings, f"The loader cannot be rebuilt ({error}).") from error
        return bool(fresh)

    def _rebuild(self, change: str, cost: str, **settings: Any) -> None:
        self.loader = fixes.rebuild(self.loader, **settings)
        self.changes.append((change, cost))

    def _change(self, finding: Finding, report: Results) -> None:
        plan, loader = finding.repair, self.loader
        if "settings" in plan:
            [(name, value)] = plan["settings"].items()
            costs = {
                "num_workers": "Loading may be slower.",
                "drop_last": "The last, short batch of each epoch is left out."
                if value
                else "The last batch is short.",
            }
            if getattr(loader, name) != value:
                self._rebuild(f"Set {name}={value}, because {finding.headline}.", costs[name], **{name: value})
        elif "sampler_as_batch_sampler" in plan:
            self._rebuild("Passed the sampler as batch_sampler.", "None.", batch_sampler=loader.sampler)
        elif "already_collated" in plan:
            self._rebuild("Passed on what __getitems__ returns, uncollated.", "None.", collate_fn=default_convert)
        elif "copy" in plan:
            dataset = fixes.Transformed(loader.dataset, copy.copy)
            self._rebuild("Copied each sample as it is read.", "One more copy in memory.", dataset=dataset)
        elif "to_hu" in plan:
            function = fixes.ToHU(**plan["to_hu"])
            dataset = fixes.Transformed(loader.dataset, function, finding.field, _keys(report, finding.indices) or None)
            whose = words.indices(finding.indices) if finding.indices else "every sample"
            change = f"Applied {function!r} to {words.named(finding.field)} of {whose}."
            self._rebuild(change, "None. The stored data stays as it is.", dataset=dataset)

    def _collate(self, findings: list[Finding]) -> None:
        if not findings:
            return
        if self.loader.batch_sampler is None:
            raise ValueError("fixes.Collate needs a batch_size")
        self.rules = self.rules or {}
        for name, rule, arguments in (entry for finding in findings for entry in finding.repair["rules"]):
            old, known = self.rules.get(name, (rule, {}))
            rule = max(old, rule, key=("Stack", "Pad", "Keep").index)
            self.rules[name] = rule, {} if rule == "Keep" else known | arguments
        collate = fixes.Collate({name: _rule(*entry) for name, entry in self.rules.items()})
        costs = [_cost_of(name, *entry) for name, entry in self.rules.items()]
        cost = " ".join(
            [*filter(None, costs), "Arrays are copied where needed, and a list of numbers becomes one row."]
        )
        self._rebuild(f"Set collate_fn={collate!r}.", cost, collate_fn=collate)

    def _skip(self, findings: list[Finding], report: Results) -> None:
        scan = report.scan
        indices = scan.indices(scan.plan.keys.rows(list({index for finding in findings for index in finding.indices})))
        if not indices:
            return
        absent = sum(len(finding.indices) for finding in findings if finding.kind == "length")
        read = int(np.count_nonzero(scan.state))
        if len(indices) - absent > MAX_DROPPED * (read - absent):
            raise _by_hand(findings, f"Skipping would drop {len(indices):,} of {words.count(read, 'sample')}.")
        if scan.setup.stream and self.skipped:
            raise _by_hand(findings, "The stream has further faults behind the first ones.")
        self.loader = fixes.without(self.loader, _keys(report, indices))
        self.skipped |= set(indices)
        filled = (
            "Later samples move up to keep the batches full."
            if scan.setup.groups_freely
            else "A gap in a batch is filled by repeating one of its samples."
        )
        order = " The shuffled order changes." if scan.plan.order != "fixed" else ""
        cost = f"Drops {len(indices):,} of {words.count(read, 'sample')}. {filled}{order}"
        self.changes.append((f"Left out {words.indices(indices)}.", cost))

    def check_nothing_else_is_lost(self, before: Results, after: Results) -> None:
        """A generator that has raised just ends, which would pass for a healthy, shorter stream."""
        broken = [finding for finding in before.findings if finding.kind == "load" and finding.indices]
        if before.scan.setup.stream and broken and max(before.scan.faults) == len(before.scan.state) - 1:
            raise _by_hand(broken)
        if not after.scan.plan.epoch_batches:
            raise _by_hand(_serious(before), "The repaired loader yields nothing.")

    def padding_cost(self, report: Results) -> list[tuple[str, str]]:
        scan, costs = report.scan, []
        starts = scan.plan.starts[: scan.plan.epoch_batches][scan.plan.sizes > 0]
        for name, (rule, _) in (self.rules or {}).items():
            if rule == "Pad" and name in scan.columns:
                column = scan.columns[name]
                axes = len(column.commonest().shape)
                shapes = np.array([form.shape if len(form.shape) == axes else (0,) * axes for form in column.forms])
                shapes = shapes[column.ids[scan.plan.epoch_draws]].astype(float)
                padded = np.maximum.reduceat(shapes, starts).prod(axis=1) @ scan.plan.sizes[scan.plan.sizes > 0]
                share = 1 - shapes.prod(axis=1).sum() / max(padded, 1)
                costs.append((f"Padded {words.named(name)}.", f"About {share:.0%} of its values are padding."))
        return costs


def _keys(report: Results, indices: list[Any]) -> list[Any]:
    """`fixes` counts a stream's samples within each worker."""
    scan = report.scan
    if scan.stream_places is None:
        return indices
    return [tuple(place) if scan.setup.num_workers > 1 else place[1] for place in scan.stream_places[indices].tolist()]


def _rule(name: str, arguments: dict[str, Any]) -> Any:
    dtype = {"dtype": getattr(torch, arguments["dtype"])} if "dtype" in arguments else {}
    return getattr(fixes, name)(**arguments | dtype)


def _cost_of(name: Field, rule: str, arguments: dict[str, Any]) -> str:
    subject = words.named(name)
    if rule == "Keep":
        return words.sentence(f"{subject} arrives as a list, with one entry for each sample")
    parts = [f"is cast to {arguments['dtype']}"] if "dtype" in arguments else []
    if rule == "Pad":
        extra = next((extra for extra in ("mask", "lengths") if extra in arguments), None)
        parts.append(f"is padded with {arguments.get('value', 0)}")
        parts.append(f"comes with its {extra}" if extra else "has no mask (Pad(mask=True) adds one)")
    return words.sentence(f"{subject} {words.listed(parts)}") if parts else ""
