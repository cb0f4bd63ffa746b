"""The dataset catches an error, and quietly serves another sample, a blank or nothing."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Caught
from nbhelpers.model.roles import Role

RARE = 0.1
"""A file that more samples than this lack is taken to be optional, as a mask is for a case without a lesion."""
_REMEDY = "Replace or remove the file. In the dataset, log such errors or let them raise."


def find(evidence: Evidence) -> Iterator[Finding]:
    scan = evidence.scan
    rare = sum(caught.missing for caught in scan.caught.values()) <= max(RARE * evidence.read, 1)
    rows = [
        row for row, caught in sorted(scan.caught.items()) if scan.fine[row] and _harms(evidence, row, caught, rare)
    ]
    if not rows:
        return
    fault = scan.caught[rows[0]].fault
    files = list(dict.fromkeys(filter(None, (scan.caught[row].fault.file for row in rows))))
    cause = f"The dataset cannot read {words.listed(files, 3) or 'some of its data'}, and hides the error."
    # A stream moves on to the next sample. With a partner drawn at random, several samples meet the one bad file.
    if evidence.setup.stream or (0 < len(files) < len(rows) and not scan.caught[rows[0]].replaced):
        where = f"in {words.count(len(rows), 'read')} of {evidence.read:,}"
        message = f"{cause} It happened {where}, so training silently goes without that data."
        headline = f"the dataset hides an error in {files[0] if files else 'its data'}"
        yield Finding("load", "warning", message, _REMEDY, headline=headline, details=fault.details)
        return
    stand_in = _stand_in(evidence, rows[0])
    message = f"{cause} For {evidence.index(rows[0])}, training gets {stand_in} in its place."
    if len(rows) > evidence.read / 2:
        message = f"{cause} For {words.out_of(len(rows), evidence.read)}, training gets {stand_in}."
        remedy = "Check the dataset's paths and settings, and let its errors raise."
        headline = "the dataset hides an error in most samples"
        yield Finding("load", "warning", message, remedy, headline=headline, details=fault.details)
        return
    predicate, remedy = "cannot be read, which the dataset hides", f"{_REMEDY} Or {words.skip(rows)}."
    yield evidence.blame(
        "load", "warning", rows, predicate, message, remedy, details=fault.details, repair=actions.Skip()
    )


def _harms(evidence: Evidence, row: int, caught: Caught, missing_is_rare: bool) -> bool:
    if caught.replaced or (caught.damaged and (caught.fault.file or evidence.setup.stream)):
        return True
    if not caught.missing:
        return _is_blank(evidence, row)
    stems = {os.path.splitext(str(name))[0] for name in evidence.files.of(row)}
    found_with_another_suffix = os.path.splitext(caught.fault.file)[0] in stems
    return not found_with_another_suffix and (missing_is_rare or _is_blank(evidence, row))


def _is_blank(evidence: Evidence, row: int) -> bool:
    """Whether the sample is None, or an input of it has one value throughout."""
    columns = evidence.scan.columns
    inputs = [field for field, each in evidence.roles.items() if each.role in (Role.IMAGE, Role.VOLUME, Role.AUDIO)]
    if not inputs and columns:
        inputs = [max(evidence.roles, key=lambda field: np.prod(columns[field].commonest().shape))]
    values = [columns[field].value(row) for field in inputs if np.prod(columns[field].form(row).shape) > 1]
    return evidence.form(None, row).family == "none" or any(value.low == value.high for value in values)


def _stand_in(evidence: Evidence, row: int) -> str:
    if evidence.scan.caught[row].replaced:
        return "another sample"
    if evidence.form(None, row).family == "none":
        return "None"
    return "a blank" if _is_blank(evidence, row) else "other data"


def _explain(own: Finding, later: Finding) -> Finding | None:
    """What is odd about a stand-in comes from the hidden error."""
    if not later.indices or not own.covers(later) or later.severity == "note":
        return None
    if later.severity != "error":
        return own
    return replace(own, kind=later.kind, severity="error", field=later.field, message=f"{own.message} {later.message}")


CHECK = Check(
    "hidden_errors",
    "errors that the dataset catches and hides",
    Stage.READING,
    find,
    kinds=("load",),
    explains={ANY_CHECK: _explain},
)
