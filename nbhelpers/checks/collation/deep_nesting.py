"""A sample contains itself, or is nested too deeply to be measured."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.forms import MAX_DEPTH
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.model.records import Flaw


def find(evidence: Evidence) -> Iterator[Finding]:
    found = [each.variants[Flaw.TOO_DEEP] for each in evidence.differing("flaw") if Flaw.TOO_DEEP in each.variants]
    if not found:
        return
    rows = np.unique(np.concatenate(found))
    predicate = f"contains itself or is nested more than {MAX_DEPTH} levels deep"
    message = words.sentence(f"{evidence.index(rows[0])} {predicate}, so its deeper parts were not checked")
    remedy = "Return a flat dict or tuple of what the model needs, with no links back to a parent."
    severity: Severity = "error" if evidence.uncollated[rows].any() else "note"
    if len(rows) < evidence.read and severity == "error":
        yield evidence.blame("structure", severity, rows, predicate, message, remedy, repair=actions.Skip())
    else:
        yield Finding("structure", severity, message, remedy, headline=f"a sample {predicate}")


def _covers(own: Finding, later: Finding) -> Finding | None:
    return own if later.indices and own.covers(later) else None


CHECK = Check(
    "deep_nesting",
    "samples that contain themselves or are nested too deeply",
    Stage.READING,
    find,
    kinds=("structure",),
    finds_errors=True,
    explains={ANY_CHECK: _covers},
)
