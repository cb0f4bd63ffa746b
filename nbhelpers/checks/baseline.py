"""Marks what an earlier report already holds as known."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.matching import keys_in
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.findings import SEVERITIES, Finding, worst_first
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role
from nbhelpers.scan.files.fingerprints import fingerprint_of
from nbhelpers.scan.files.table import Flag

NAMES_TRIED = 20


@dataclass(frozen=True)
class Baseline:
    evidence: Evidence
    findings: list[Finding]


def with_known(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """A finding with both known and new culprits becomes two."""
    baseline = evidence.given.baseline
    if baseline is None:
        return findings
    fields = sorted(_content_fields(evidence) & _content_fields(baseline.evidence), key=str)
    may_have_moved = len(evidence.scan.state) != len(baseline.evidence.scan.state)
    ours, theirs = _Identities(evidence, fields, may_have_moved), _Identities(baseline.evidence, fields, may_have_moved)
    if ours.renames(theirs):
        ours, theirs = replace(ours, has_names=False), replace(theirs, has_names=False)
    return worst_first(part for finding in findings for part in _parts(finding, baseline.findings, ours, theirs))


def _parts(finding: Finding, earlier: list[Finding], ours: "_Identities", theirs: "_Identities") -> Iterator[Finding]:
    """A finding that holds several faults is known only for the samples that had them all."""
    as_severe = [each for each in earlier if SEVERITIES.index(each.severity) <= SEVERITIES.index(finding.severity)]
    alike = [[each for each in as_severe if fault in each.faults] for fault in finding.faults]
    if finding.kind == "internal" or not all(alike):
        yield finding
    elif not finding.indices:
        yield replace(finding, known=all(any(not each.indices for each in held) for held in alike))
    else:
        rows = ours.rows_of([finding])
        known = set.intersection(*(_matched(rows, ours, theirs.rows_of(held), theirs) for held in alike))
        if 0 < len(known) < len(rows):
            new = [row for row in rows if row not in known]
            lead = f"The baseline has this fault in {len(known):,} of these {len(rows):,} samples."
            yield _restricted_to(finding, ours.evidence, new, lead)
            yield replace(_restricted_to(finding, ours.evidence, list(known), lead), known=True)
        else:
            yield replace(finding, known=bool(known))


def _restricted_to(finding: Finding, evidence: Evidence, rows: list[int], lead: str) -> Finding:
    """The details may be of any of the finding's samples, so they are made anew."""
    fault = evidence.scan.faults.get(min(rows))
    part = evidence.blame(
        finding.kind,
        finding.severity,
        rows,
        finding.predicate,
        f"{lead} Of them all: {finding.message}",
        finding.remedy,
        field=finding.field,
        details=fault.details if fault else (),
    )
    return replace(finding, indices=part.indices, headline=part.headline, message=part.message, details=part.details)


def _matched(rows: list[int], ours: "_Identities", old_rows: list[int], theirs: "_Identities") -> set[int]:
    """The rows that are among the old ones. Each old one stands for one row at most, so a further copy is new."""
    new, old = ({row: side.keys(row) for row in own} for side, own in ((ours, rows), (theirs, old_rows)))
    for level in range(len(next(iter(new.values())))):
        waiting = defaultdict(list)
        for row, keys in old.items():
            waiting[keys[level]].append(row)
        for row, keys in list(new.items()):
            if keys[level] is not None and waiting[keys[level]]:
                del new[row], old[waiting[keys[level]].pop()]
    return set(rows) - set(new)


def _content_fields(evidence: Evidence) -> set[Field]:
    """Identifiers may be running numbers, and random fields never match."""
    varying = evidence.scan.randomness.varying
    return {field for field, role in evidence.roles.items() if role.role is not Role.IDENTIFIER} - {*varying}


@dataclass(frozen=True)
class _Identities:
    evidence: Evidence
    fields: list[Field]
    may_have_moved: bool
    """Whether the two datasets differ in length, so that a sample may have another index."""
    has_names: bool = True

    def renames(self, other: "_Identities") -> bool:
        """Whether the same samples have other names here, as they do if the names are running numbers."""
        rows, other_rows = (np.flatnonzero(each.is_distinctive) for each in (self, other))
        _, *places = np.intersect1d(self.hashes[rows], other.hashes[other_rows], return_indices=True)
        pairs = zip(rows[places[0][:NAMES_TRIED]].tolist(), other_rows[places[1][:NAMES_TRIED]].tolist(), strict=True)
        changed = [self.name(row) != other.name(other_row) for row, other_row in pairs]
        return sum(changed) > len(changed) / 4

    def name(self, row: int) -> Hashable | None:
        origin = self.evidence.origin(row)
        return (origin.files, origin.names) if self.has_names and (origin.files or origin.names) else None

    def rows_of(self, findings: list[Finding]) -> list[int]:
        indices = [index for finding in findings for index in finding.indices]
        return np.unique(self.evidence.plan.keys.rows(indices)).tolist()

    def keys(self, row: int) -> tuple[Hashable | None, ...]:
        """The keys to match a sample by, most reliable first. None for one that cannot identify it."""
        scan, name = self.evidence.scan, self.name(row)
        texts = tuple(scan.columns[field].text_at(row) for field in self.fields)
        values = (int(self.hashes[row]), texts) if scan.fine[row] and self.fields else None
        distinctive, files = values if self.is_distinctive[row] else None, self._file_contents(row)
        return (
            (self.evidence.origin(row).hops[-1][1], name, values, files),
            (name, values, files) if name or (values and self.may_have_moved) else None,
            distinctive,
            files,
            name,
        )

    def _file_contents(self, row: int) -> tuple[int, ...] | None:
        table, own = self.evidence.scan.files, self.evidence.files.of(row)
        contents = [
            fingerprint_of(entry.name.path)[0]
            if entry.flags & Flag.UNHASHED
            else table.entries["fingerprint"][number].item()
            for number, entry in zip(table.numbers(row), table.of(row), strict=True)
            if entry.name in own
        ]
        return tuple(contents) if contents and all(contents) else None

    @cached_property
    def hashes(self) -> np.ndarray:
        return keys_in(self.evidence, self.fields)

    @cached_property
    def is_distinctive(self) -> np.ndarray:
        """Two samples that hold NaN or only zeros may well be different ones."""
        found = np.zeros(len(self.evidence.scan.state), bool)
        for field in self.fields:
            if (ranges := self.evidence.scan.columns[field].results(RANGE)) is not None:
                found |= ranges["low"] < ranges["high"]
        return found
