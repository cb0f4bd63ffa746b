"""Says what the samples of a finding have in common, such as their site or their folder."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import classes_of
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.roles import Role

MIN_SAMPLES = 3
MAX_CHANCE = 0.005
MAX_FILES = 20_000


def with_common_field(evidence: Evidence, finding: Finding) -> Finding:
    if len(finding.indices) < MIN_SAMPLES or finding.kind == "leak":
        return finding
    rows, found = evidence.plan.keys.rows(finding.indices), []
    for subject, names, codes in _groupings(evidence, finding):
        if len(np.unique(codes[rows])) == 1 and (code := codes[rows[0]]) >= 0:
            group, total = int((codes == code).sum()), int((codes >= 0).sum())
            # The chance that so many samples fall into one group, whichever that is.
            chance = math.prod((group - n) / (total - n) for n in range(1, min(len(rows), 50)))
            share = "all the samples" if group == len(rows) else f"{len(rows):,} of the {group:,} samples"
            if chance < MAX_CHANCE or (group == len(rows) and chance < 10 * MAX_CHANCE):
                found.append((group, f"These are {share} whose {subject} is {names[code]!r}."))
    return replace(finding, message=f"{finding.message} {min(found)[1]}") if found else finding


def _groupings(evidence: Evidence, finding: Finding) -> Iterator[tuple[str, list, np.ndarray]]:
    scan = evidence.scan
    for field, role in evidence.roles.items():
        form = scan.columns[field].commonest()
        is_name = form.family == "text" or role.role is Role.CLASS or hint_of(field) is Hint.IDENTIFIER
        if is_name and not form.shape and field != finding.field:
            yield words.named(field), *classes_of(scan, field)
    if scan.files and len(scan.state) <= MAX_FILES:
        folders = [
            os.path.dirname(str(names[0])) if (names := evidence.files.of(row)) else ""
            for row in range(len(scan.state))
        ]
        distinct, codes = np.unique(folders, return_inverse=True)
        yield "folder", distinct.tolist(), np.where(distinct[codes] == "", -1, codes)
