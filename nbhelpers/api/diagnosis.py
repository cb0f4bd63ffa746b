"""Runs a scan and its checks: from a loader to `Results`."""

import numbers
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from nbhelpers.checks import CHECKS
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.running import needs_of, run_checks
from nbhelpers.checks.soundness import with_code
from nbhelpers.loaders.adapters import spec_of
from nbhelpers.model.records import Fault, Field
from nbhelpers.report.results import Results, Source
from nbhelpers.report.storage.saved import current_versions
from nbhelpers.report.verdict import summarize
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.scanner import Options, Scanner
from nbhelpers.scan.stream_order import keeps_its_order
from nbhelpers.scan.table import Scan


def checked(options: Options) -> Options:
    if not isinstance(options.timeout, numbers.Real) or not options.timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {options.timeout!r}.")
    for name, least in (("workers", 0), ("limit", 1)):
        value = getattr(options, name)
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise ValueError(f"{name} must be a whole number from {least} up, or None, not {value!r}.")
    if options.client is not None and not hasattr(options.client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {options.client!r}.")
    return options


class Diagnosis:
    """One scan of a loader, whose checks can be run on a snapshot or on the finished scan."""

    def __init__(self, loader: Any, options: Options, expect: Mapping[Field, Any]) -> None:
        self.scanner = Scanner(spec_of(loader), options, needs_of(CHECKS, self._evidence))
        self.source = Source(loader, options, expect, self.scanner.fetcher)

    def run(self, progress: bool, raised: Fault | None = None, **known: Any) -> Results:
        """`raised` is the error of an epoch that has already run. `known` goes to `Scanner.run`."""
        if not progress:
            return self.judge(self.scanner.run(**known), raised)
        with _ProgressBar(self.scanner) as bar:
            self.scanner.on_progress = bar.follow
            scan = self.scanner.run(**known)
            bar.follow(self.scanner)
        self.scanner.on_progress = None
        return self.judge(scan, raised)

    def judge(self, scan: Scan, raised: Fault | None = None) -> Results:
        evidence = self._evidence(scan)
        findings, outcomes = run_checks(CHECKS, evidence)
        findings = with_code(findings, scan, self.source.loader, lambda: keeps_its_order(scan, self.source.fetcher))
        summary = replace(summarize(evidence, findings, raised), outcomes=outcomes)
        return Results(scan, evidence.origin, summary, current_versions(), self.source)

    def _evidence(self, scan: Scan) -> Evidence:
        return Evidence(scan, Origins(scan, self.scanner.spec.dataset), self.source.expect)


class _ProgressBar(tqdm):
    """Text, not a widget: it works everywhere, and leaves no widget state in a saved notebook."""

    monitor_interval = 0  # no thread

    def __init__(self, scanner: Scanner) -> None:
        super().__init__(desc=scanner.stage, unit=" samples", leave=False)
        self._drawn = 0.0

    def follow(self, scanner: Scanner) -> None:
        if time.monotonic() - self._drawn > 0.2:
            self.n, self.total = scanner.progress
            self._drawn = time.monotonic()
            self.set_description_str(scanner.stage)
