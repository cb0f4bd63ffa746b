"""Leaves to the checks `copies` and `leaks` the pairs that they judge: equal samples, and parts of one file or scan."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.likeness.candidates import Candidates
from nbhelpers.checks.splits import matching
from nbhelpers.checks.splits.leaks import leaked_rows
from nbhelpers.checks.splits.matching import Keyed
from nbhelpers.checks.subjects import subjects


def without_exact(found: Candidates, evidence: Evidence, other: Evidence) -> Candidates:
    """`found` holds rows."""
    if not len(found.ours):
        return found
    is_within = other is evidence
    known = np.zeros(len(found.ours), bool) if is_within else np.isin(found.ours, leaked_rows(evidence, other))
    for ours, theirs in zip(_keys(evidence, is_within), _keys(other, is_within), strict=True):
        own = _by_row(ours, evidence)[found.ours]
        known |= (own != 0) & (own == _by_row(theirs, other)[found.theirs])
    return found.only(~known)


def _keys(evidence: Evidence, is_within: bool) -> Iterator[Keyed]:
    rows, numbers = matching.input_files(evidence, common_too=True)
    files = matching.exact(rows, evidence.scan.files.entries["identity"][numbers])
    yield matching.as_served(evidence)
    yield matching.unshared(matching.as_loaded(evidence))
    # A file that many samples open may hold unrelated ones, and two of those may be near copies.
    yield matching.unshared(files)
    yield matching.unshared(matching.by_file_content(evidence))
    for subject in subjects() if is_within else ():
        for sources in subject.sources(evidence).values():
            yield matching.exact(np.fromiter(sources, np.intp), np.fromiter(sources.values(), np.uint64))


def _by_row(keyed: Keyed, evidence: Evidence) -> np.ndarray:
    keys = np.zeros(len(evidence.scan.state), np.uint64)
    keys[keyed.rows] = keyed.keys
    return keys
