"""Gives the checks that compare two pipelines the audit of each."""

from typing import NamedTuple

from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.pipeline.audit.measure import AUDIT, Audited, audit_of
from nbhelpers.checks.pipeline.audit.subject import Subject
from nbhelpers.checks.splits.fields import other_split


class AuditedSplit(NamedTuple):
    name: str
    evidence: Evidence
    subject: Subject
    records: dict[int, Audited]


def both_splits(evidence: Evidence) -> tuple[AuditedSplit, AuditedSplit]:
    other = other_split(evidence)
    ours = AuditedSplit("this split", evidence, *audit_of(evidence))
    if not other.scan.draw_records(AUDIT):
        raise NotRun("The other split has no draws of pictures. If it is a saved report, diagnose its loader anew.")
    return ours, AuditedSplit("the other split", other, *audit_of(other))
