"""Turns findings into a new loader, and proves it by diagnosing that loader."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers import fixes
from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.fixes.apply import blamed_by, changes_for, merged_rules
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.report.results import Results
from nbhelpers.report.text import WIDTH, printable
from nbhelpers.scan.table import Scan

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
        if not work.apply([each for each in wanted if each.repair], after.scan) and after is not report:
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
    _check_nothing_else_is_lost(report, after)
    return Repair(work.loader, (*work.changes, *_padding_costs(work.applied, report.scan)), report, after)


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
    applied: list[Finding] = field(default_factory=list)

    def apply(self, findings: list[Finding], scan: Scan) -> bool:
        """Whether anything was left to try."""
        tried = {finding.code for finding in self.applied}
        fresh = [finding for finding in findings if finding.code not in tried]
        self._check_skips(_with(actions.Skip, fresh), scan)
        # A new collate function replaces the last one, so it takes over that one's rules.
        earlier = _with(actions.Collate, self.applied) if _with(actions.Collate, fresh) else []
        try:
            if _with(actions.Collate, fresh) and not scan.setup.batched:
                raise ValueError("fixes.Collate needs a batch_size")
            for change in changes_for([*earlier, *fresh], scan):
                self.loader = change.applied_to(self.loader)
                self.changes.append((change.summary, change.cost))
        except (ValueError, TypeError) as error:
            raise _by_hand(findings, f"The loader cannot be rebuilt ({error}).") from error
        self.applied += fresh
        return bool(fresh)

    def _check_skips(self, findings: list[Finding], scan: Scan) -> None:
        dropped, read = len(blamed_by(findings, scan)), int(np.count_nonzero(scan.state))
        absent = sum(len(finding.indices) for finding in findings if finding.kind == "length")
        if dropped - absent > MAX_DROPPED * (read - absent):
            raise _by_hand(findings, f"Skipping would drop {dropped:,} of {words.count(read, 'sample')}.")
        if findings and scan.setup.stream and _with(actions.Skip, self.applied):
            raise _by_hand(findings, "The stream has further faults behind the first ones.")


def _with(action: type, findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if isinstance(finding.repair, action)]


def _check_nothing_else_is_lost(before: Results, after: Results) -> None:
    """A generator that has raised just ends, which would pass for a healthy, shorter stream."""
    broken = [finding for finding in before.findings if finding.kind == "load" and finding.indices]
    if before.scan.setup.stream and broken and max(before.scan.faults) == len(before.scan.state) - 1:
        raise _by_hand(broken)
    if not after.scan.plan.epoch_batches:
        raise _by_hand(_serious(before), "The repaired loader yields nothing.")


def _padding_costs(findings: list[Finding], scan: Scan) -> Iterator[tuple[str, str]]:
    sizes = scan.plan.sizes
    starts = scan.plan.starts[: scan.plan.epoch_batches][sizes > 0]
    for rule in merged_rules(findings):
        if rule.name == "Pad" and rule.field in scan.columns:
            column = scan.columns[rule.field]
            axes = len(column.commonest().shape)
            shapes = np.array([form.shape if len(form.shape) == axes else (0,) * axes for form in column.forms])
            shapes = shapes[column.ids[scan.plan.epoch_draws]].astype(float)
            padded = np.maximum.reduceat(shapes, starts).prod(axis=1) @ sizes[sizes > 0]
            share = 1 - shapes.prod(axis=1).sum() / max(padded, 1)
            yield f"Padded {words.named(rule.field)}.", f"About {share:.0%} of its values are padding."
