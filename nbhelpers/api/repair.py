"""Turns findings into a new loader, and proves it by diagnosing that loader."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers import fixes
from nbhelpers.api.diagnosis import Diagnosis, OtherSplit, options_as_code
from nbhelpers.checks.soundness import too_many_to_skip
from nbhelpers.fixes.apply import (
    Change,
    changes_for,
    left_samples_unread,
    merged_rules,
    names_samples,
    repaired_with,
    script,
)
from nbhelpers.fixes.naming import renamed
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.unique import unique
from nbhelpers.report.results import Results
from nbhelpers.report.text import WIDTH, printable
from nbhelpers.scan.scanner import Scanner
from nbhelpers.scan.table import Scan

MAX_ROUNDS = 4
"""One fault can hide another, so a repaired loader may need repairing."""


class NoFix(Exception):
    """There is no sound automatic repair. The message says what to change by hand."""


@dataclass(frozen=True)
class Repair:
    loader: DataLoader
    changes: tuple[tuple[str, str], ...]
    """(what changed, what it costs)"""
    code: str
    """Lines to paste that make the same loader from the old one. Empty if nothing changed."""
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


def repair(
    report: Results,
    only: Finding | None = None,
    progress: bool = False,
    follow: Callable[[Scanner], None] = lambda _: None,
) -> Repair:
    """`follow` is called many times a second while the new loader is read."""
    if report.scan.ranks:
        raise NoFix(
            "Each rank's loader existed only in that rank's process. Paste a finding's code into your function, just "
            "before it returns the loader, or follow the finding's remedy."
        )
    if report.source is None:
        raise NoFix("This report was loaded without its dataset. Run nbh.diagnose(loader).fix() on the loader itself.")
    if only is not None and only not in report.findings:
        raise ValueError("fix() takes one of this report's findings, such as report.findings[0].")
    source, after = report.source, report
    wanted = repaired_with(only, report.findings, report.scan) if only else _serious(report)
    causes, options = {(each.check, each.field) for each in wanted}, source.options
    if left_samples_unread(report.scan) and any(map(names_samples, wanted)):
        options = replace(options, limit=None, spread=None)  # or the culprits past the limit would stay in
    other = OtherSplit(source.against) if source.against else None
    work = _Work(source.loader, options_as_code(source))
    for _ in range(MAX_ROUNDS):
        if stuck := [each for each in wanted if not each.repair and (each.severity == "error" or only)]:
            raise _by_hand(stuck)
        if not work.apply([each for each in wanted if each.repair], after.scan) and after is not report:
            break
        if wanted and not work.applied:
            raise _by_hand(wanted)
        diagnosis = Diagnosis(work.loader, options, source.given, other=other)
        diagnosis.name = report.summary.loader_name
        after = diagnosis.run(progress, follow=partial(follow, diagnosis.scanner))
        if after.summary.partial:
            raise NoFix("The new loader could not be verified, because its diagnosis was interrupted.")
        wanted = [
            each
            for each in _serious(after, bool(only and only.known))
            if not only or (each.check, each.field) in causes
        ]
        if not any(each.repair or each.severity == "error" for each in wanted):
            break
    if left := [each for each in wanted if each.severity == "error" or each.repair]:
        raise _by_hand(left, "The repair was tried and did not work.")
    if not after.scan.plan.epoch_batches:
        raise _by_hand(_serious(report), "The repaired loader yields nothing.")
    changes = [(change.summary, change.cost) for changes in work.rounds for change in changes]
    changes += [*_padding_costs(work.applied, report.scan), *_repeats(report.scan, after.scan)]
    try:
        whole = source.put_back(work.loader)
    except ValueError as error:
        raise _by_hand(_serious(report), f"The repaired loader cannot be put back ({error}).") from error
    code = renamed(script(work.rounds), report.summary.loader_name) if work.applied else ""
    return Repair(whole, tuple(changes), code, report, after)


def _serious(report: Results, known_too: bool = False) -> list[Finding]:
    """What was accepted in the baseline stays, unless it stops the loop."""
    return [each for each in report.findings if each.fails or each.severity == "error" or (known_too and each.known)]


def _by_hand(findings: list[Finding], lead: str = "There is no sound automatic repair.") -> NoFix:
    advice = [f"- {words.sentence(finding.headline)} {finding.message} {finding.remedy}" for finding in findings[:5]]
    return NoFix(printable("\n".join([f"{lead} Change this by hand:", *advice])))


@dataclass
class _Work:
    """The loader as repaired so far."""

    loader: DataLoader
    options: str | None
    rounds: list[list[Change]] = field(default_factory=list)
    applied: list[Finding] = field(default_factory=list)

    def apply(self, findings: list[Finding], scan: Scan) -> bool:
        """Whether anything was left to try."""
        tried = {finding.code for finding in self.applied}
        fresh = [finding for finding in findings if finding.code not in tried]
        if reason := too_many_to_skip(fresh, scan):
            raise _by_hand(fresh, words.sentence(reason))
        if scan.setup.stream and any(map(names_samples, findings)) and any(map(names_samples, self.applied)):
            raise _by_hand(findings, "The stream has further faults behind the first ones.")
        self.rounds.append(changes_for(fresh, scan, self.options))
        try:
            for change in self.rounds[-1]:
                self.loader = change.applied_to(self.loader)
            if not self.applied and not findings:
                self.loader = fixes.rebuild(self.loader)
        except (ValueError, TypeError) as error:
            raise _by_hand(findings, f"The loader cannot be rebuilt ({error}).") from error
        self.applied += fresh
        return bool(fresh)


def _repeats(before: Scan, after: Scan) -> Iterator[tuple[str, str]]:
    old, new = (len(scan.plan.epoch_draws) - len(unique(scan.plan.epoch_draws)) for scan in (before, after))
    if new and not old and not before.plan.cut:
        why = "Kept the length of the epoch, as the sampler is distributed or draws other samples in each epoch."
        yield why, f"Repeats {words.count(new, 'sample')} in the next epoch."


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
