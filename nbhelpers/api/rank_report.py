"""Makes one report of the ranks' own reports and of the checks on their shares."""

from dataclasses import replace

import torch
from torch.utils.data import DataLoader, TensorDataset

from nbhelpers.checks import CHECKS, ranks
from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.checks.ranks.run import Run
from nbhelpers.checks.running import run_checks
from nbhelpers.loaders.adapters import spec_of
from nbhelpers.model import words
from nbhelpers.model.findings import EXPLORE_CODE, Finding, Outcome, worst_first
from nbhelpers.model.records import RankShare
from nbhelpers.model.summary import Summary
from nbhelpers.report.results import Results
from nbhelpers.report.storage.saved import current_versions
from nbhelpers.report.verdict import findings_verdict
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.plan import empty_plan
from nbhelpers.scan.table import Scan

PLACES_SHOWN = 3
_OF_RANKS = {check.name: check for check in ranks.CHECKS}


def failure_report(run: Run) -> Results:
    """For a run in which a rank has failed, or that was interrupted before any had read a sample."""
    scan = Scan(spec_of(DataLoader(TensorDataset(torch.empty(1)))).setup, empty_plan())
    findings, _ = run_checks(
        {"failing_rank": _OF_RANKS["failing_rank"]}, Evidence(scan, Origins(scan, ()), Given(run=run))
    )
    found, reason = {finding.check for finding in findings}, "The ranks did not get as far as reading."
    outcomes = tuple(
        Outcome(name, check.looks_for, *(("found",) if name in found else ("not run", reason)))
        for name, check in CHECKS.items()
    )
    verdict = words.sentence(findings[0].headline) if findings else "Partial result. No sample had been read."
    summary = Summary(verdict, None, findings, (), "", (reason,), partial=not findings, outcomes=outcomes)
    return Results(scan, Origins(scan, ()), summary, current_versions())


def joint_report(run: Run, reports: dict[int, Results], given: Given) -> Results:
    """Its indices are those of the lowest rank with the worst finding."""
    if run.shares[0].is_dispatched:
        reports = {0: reports[0]}
    shown = max(
        sorted(reports), key=lambda rank: (bool(reports[rank].summary.failure), reports[rank].summary.severity_rank)
    )
    results, coverage = reports[shown], [f"The loader was made on each of {words.count(run.size, 'rank')}."]
    scan, summary, findings = results.scan, results.summary, list(results.findings)
    if run.shares[0].is_dispatched:
        coverage.append("Rank 0 reads every batch and sends each rank its part, so the batches are counted there.")
    elif not scan.ranks:
        scan.ranks = tuple(_share_of(reports.get(rank), rank == shown) for rank in range(run.size))
        coverage.append(f"Each rank holds other data. The indices and the counts of samples are those of rank {shown}.")
        others = [
            _on_rank(rank, each)
            for rank in sorted(reports.keys() - {shown})
            for each in _new_findings(reports[rank], results)
        ]
        findings = [*(_on_rank(shown, each, is_shown=True) for each in findings), *others]
    evidence = Evidence(scan, results.origins, Given(run=run, left_out=given.left_out, baseline=given.baseline))
    among, outcomes = run_checks(_OF_RANKS, evidence) if run.are_read else ([], ())
    findings = [_with_places(scan, each) for each in findings] + [each for each in among if each.check in _OF_RANKS]
    findings = worst_first(findings)
    verdict = findings_verdict(evidence, findings)
    if summary.failure:
        verdict = summary.verdict if len(reports) == 1 else f"On rank {shown}: {summary.verdict}"
    elif findings and findings[0].check in _OF_RANKS and findings[0].label == "error":
        verdict = words.sentence(findings[0].headline)
    by_check = {outcome.check: outcome for outcome in (*summary.outcomes, *outcomes)}
    summary = replace(
        summary,
        verdict=verdict if run.are_read or summary.partial else f"Partial result. {verdict}",
        findings=findings,
        coverage=(*coverage, *summary.coverage),
        partial=summary.partial or not run.are_read,
        outcomes=tuple(by_check.values()),
    )
    return replace(results, summary=summary)


def _new_findings(theirs: Results, shown: Results) -> list[Finding]:
    """A fault of the code is found on every rank, and is reported once."""
    known = {(each.check, each.field) for each in shown.findings if not each.indices}
    return [each for each in theirs.findings if each.severity != "note" and (each.check, each.field) not in known]


def _on_rank(rank: int, finding: Finding, is_shown: bool = False) -> Finding:
    """An index means another sample on each rank, so code that lists indices would harm the other ranks."""
    if not finding.indices:
        return finding if is_shown else replace(finding, headline=f"on rank {rank}, {finding.headline}")
    remedy = f"{finding.remedy} Each rank has other indices, so take the sample out of the data itself."
    finding = replace(
        finding, headline=f"on rank {rank}, {finding.headline}", remedy=remedy, repair=None, code=EXPLORE_CODE
    )
    return finding if is_shown else replace(finding, indices=[], highlight=None)


def _share_of(results: Results | None, is_shown: bool) -> RankShare:
    if results is None:
        return RankShare(())
    count = results.batches.count
    return RankShare(tuple(range(count)) if is_shown else (-1,) * count, tuple(results.batches.status.tolist()))


def _with_places(scan: Scan, finding: Finding) -> Finding:
    places = []
    for row in scan.plan.keys.rows(finding.indices[:PLACES_SHOWN]).tolist():
        for draw in (scan.plan.epoch_draws == row).nonzero()[0][:1].tolist():
            batch = int(scan.plan.starts.searchsorted(draw, "right")) - 1
            places.append(("read by", f"{scan.batch_name(batch)}, at position {draw - scan.plan.starts[batch]}"))
    return replace(
        finding, details=(*finding.details, *places), code="" if finding.code == EXPLORE_CODE else finding.code
    )
