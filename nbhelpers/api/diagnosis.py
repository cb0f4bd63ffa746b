"""Runs a scan and its checks: from a loader to `Results`."""

import contextlib
import math
import numbers
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.api.given import checks_with
from nbhelpers.api.progress import Checkpoint, ProgressBar
from nbhelpers.api.target import as_loader
from nbhelpers.checks.evidence import NOTHING, Evidence, Given
from nbhelpers.checks.running import needs_of, run_checks
from nbhelpers.checks.soundness import with_code
from nbhelpers.checks.subjects import subjects
from nbhelpers.fixes.naming import is_placeholder, name_of, renamed
from nbhelpers.loaders.adapters import spec_of
from nbhelpers.model.records import Fault
from nbhelpers.model.rules import Rule
from nbhelpers.report.passages import with_excerpts
from nbhelpers.report.results import BaseReport, Results, Source
from nbhelpers.report.storage.atomic import destination
from nbhelpers.report.storage.saved import current_versions, load
from nbhelpers.report.verdict import summarize
from nbhelpers.scan.draws import Split
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.scanner import Options, Scanner
from nbhelpers.scan.table import Scan


def checked(options: Options) -> Options:
    if not isinstance(options.timeout, numbers.Real) or not options.timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {options.timeout!r}.")
    for name, least in (("workers", 0), ("limit", 1), ("spread", 1)):
        value = getattr(options, name)
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise ValueError(f"{name} must be a whole number from {least} up, or None, not {value!r}.")
    if options.limit and options.spread:
        raise ValueError("Give limit= for the epoch's first samples, or spread= for some from all over, not both.")
    if options.client is not None and not hasattr(options.client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {options.client!r}.")
    return options


class OtherSplit(NamedTuple):
    results: Results
    interrupted: bool = False
    """Whether the user stopped this very call while the other split was being read."""


class Diagnosis:
    """One scan of a loader, whose checks can be run on a snapshot or on the finished scan."""

    def __init__(
        self, loader: Any, options: Options, given: Given = NOTHING, resume: Any = None, other: OtherSplit | None = None
    ) -> None:
        earlier, path = _to_resume(resume)
        self.name = name_of(loader)
        self._checks, against = checks_with(given.rules), other.results if other else None
        rules = [each for each in (*given.rules, given.group) if isinstance(each, Rule)]
        spec = replace(spec_of(loader), rules=tuple(each for each in rules if each.name not in given.left_out))
        given = replace(given, against=against.evidence if against else None)
        for subject in subjects():
            given = subject.completed(given, spec)
        split = Split(against.scan, against.source.fetcher if against.source else None) if against else None
        self.scanner = Scanner(spec, options, needs_of(self._checks, given, self._evidence), earlier, split)
        if other and other.interrupted:
            self.scanner.stop()
            self.scanner.limits.add("The interrupt came while the other split was read, so this loader was not read.")
        # A repair is verified on every sample, even where `why` has answered from some.
        self.source = Source(loader, replace(options, quick=False), given, self.scanner.fetcher, against=against)
        held = int(np.count_nonzero(earlier.state)) if earlier else 0
        self._checkpoint = Checkpoint(path, self.scanner, self.so_far, held) if path else None

    def run(
        self, progress: bool, raised: Fault | None = None, follow: Callable[[], None] | None = None, **known: Any
    ) -> Results:
        """`raised` is the error of an epoch that has already run. `known` goes to `Scanner.run`."""
        followers = [each for each in (follow, self._checkpoint and self._checkpoint.follow) if each]
        with contextlib.ExitStack() as stack:
            if progress:
                followers.append(stack.enter_context(ProgressBar(self.scanner, self.so_far)).follow)
            results = with_excerpts(self.judge(self.scanner.run(followers, **known), raised))
        if results.summary.partial and (awaited := self.scanner.awaited):
            verdict = f"{results.summary.verdict} The scan was stopped while it waited for {awaited}, which may hang."
            results = replace(results, summary=replace(results.summary, verdict=verdict))
        if self._checkpoint and (failure := self._checkpoint.save(results)):
            results = replace(results, summary=replace(results.summary, coverage=(*results.summary.coverage, failure)))
        return results

    def so_far(self) -> Results:
        """Call it from `follow`."""
        return self.judge(self.scanner.snapshot())

    def judge(self, scan: Scan, raised: Fault | None = None) -> Results:
        evidence = self._evidence(scan)
        findings, outcomes = run_checks(self._checks, evidence)
        findings = with_code(findings, evidence, self.source.loader, options_as_code(self.source), self.source.fetcher)
        findings = [replace(finding, code=renamed(finding.code, self.name)) for finding in findings]
        summary = summarize(evidence, findings, outcomes, raised)
        loop = summary.loop if is_placeholder(self.name) else renamed(summary.loop, self.name)
        summary = replace(summary, loop=loop, loader_name=self.name)
        return Results(scan, evidence.origin, summary, current_versions(), self.source)

    def _evidence(self, scan: Scan) -> Evidence:
        return Evidence(scan, Origins(scan, self.scanner.spec.dataset), self.source.given)


def options_as_code(source: Source) -> str | None:
    """The arguments with which pasted code repeats this diagnosis. None where it needs objects of the user's."""
    given, timeout = source.given, source.options.timeout
    objects = given.expect, given.step, given.against, given.error, given.embed, given.group, given.rules
    if any(objects) or given.left_out or given.baseline or given.tokenizer is not None:
        return None
    return f", timeout={timeout:g}" if timeout != Options.timeout and math.isfinite(timeout) else ""


def other_split(
    against: Any, options: Options, given: Given, progress: bool, follow: Callable[[], None] | None = None
) -> OtherSplit | None:
    """A loader is read whole, whatever limits the other one: a leak may be anywhere in it."""
    is_saved = isinstance(against, str | os.PathLike) and not Path(against).expanduser().is_dir()
    if given.group is not None and against is None:
        raise ValueError("group= looks for groups that are in both splits, so it needs against=, the other split.")
    if isinstance(given.group, Rule) and (is_saved or isinstance(against, BaseReport)):
        raise ValueError("A function in group= has to see the other split's samples. Pass its loader as against=.")
    if against is None or isinstance(against, BaseReport):
        return None if against is None else OtherSplit(Results.of(against))
    if is_saved:
        return OtherSplit(Results(*load(against)))
    options = replace(options, limit=None, spread=None)
    results = Diagnosis(
        as_loader(against), options, Given(embed=given.embed, group=given.group, left_out=given.left_out)
    ).run(progress, follow=follow)
    return OtherSplit(results, results.summary.partial)


def _to_resume(resume: Any) -> tuple[Scan | None, Path | None]:
    """The scan to go on from, and the file to write as it goes."""
    if isinstance(resume, BaseReport):
        return Results.of(resume).scan, None
    if not isinstance(resume, str | os.PathLike | None):
        raise TypeError(f"resume takes a Report or the path of a file, not a {type(resume).__name__}.")
    path = None if resume is None else destination(resume)
    return load(path).scan if path and path.exists() else None, path
