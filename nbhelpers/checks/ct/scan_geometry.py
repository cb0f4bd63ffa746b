"""What `read_volume` noticed in the scans' files, and scans whose spacing or orientation is unlike the others'."""

from collections.abc import Iterator
from dataclasses import replace

from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct.facts import findings_across
from nbhelpers.fixes.apply import code_for
from nbhelpers.model import actions
from nbhelpers.model.findings import Finding


def check(evidence: Evidence) -> Iterator[Finding]:
    scan = evidence.scan
    for finding in findings_across({scan.index(row): facts for row, facts in scan.volumes.items()}):
        if not finding.indices:
            yield finding
            continue
        predicate = finding.headline.split(" more) ", 1)[-1].removeprefix(f"index {finding.indices[0]} ")
        rows = scan.plan.keys.rows(finding.indices)
        blamed = evidence.blame(finding.kind, finding.severity, rows, predicate, finding.message, finding.remedy)
        if finding.severity != "note":
            # Whether to train on a tilted or gapped scan is the user's call, so fix() drops none.
            blamed = replace(blamed, code=code_for([replace(blamed, repair=actions.Skip())], scan))
        yield blamed
