"""The target is among the features, so the model learns to read it off, and fails where it is not known."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.tables.columns import MIN_ROWS, named, required_tables
from nbhelpers.checks.tables.overlapping_windows import Stretches
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.measure.tables import ANCHORS, COLUMNS
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role

MAX_RESIDUAL = 1e-3
"""Of the column's deviation. That allows for rounding, and no honest predictor comes as close."""
MAX_RESIDUAL_IN_TIME = 1e-6
"""The last reading of a meter is very nearly the next one."""
MIN_UNLIKE = 10
"""Samples that differ from the commonest target. With fewer, a flag can equal it by chance."""
MAX_COPIES = 2
"""If more columns follow the target exactly, the data is made up, or is a straight line in time."""


def _targets(evidence: Evidence) -> Iterator[tuple[Field, np.ndarray]]:
    """Each field that holds one number to learn, with that number for each row."""
    for field, role in evidence.roles.items():
        column = evidence.scan.columns[field]
        is_target = role.is_target or (role.role is Role.UNKNOWN and hint_of(field) in (Hint.TARGET, Hint.LATER))
        if is_target and np.prod(column.commonest().shape) == 1 and (ranges := column.results(RANGE)) is not None:
            yield field, ranges["low"]


@np.errstate(all="ignore")
def _copies_of(target: np.ndarray, values: np.ndarray, residual: float) -> np.ndarray:
    """The columns that are the target, its logarithm or its exponential, shifted and scaled in any way."""
    values, found = values - values.mean(axis=0), np.zeros(values.shape[1], bool)
    for form in target, np.log(target), np.log1p(target), np.exp(target):
        form = form - form.mean()
        found |= 1 - (form @ values) ** 2 / (form @ form) / (values**2).sum(axis=0) < residual**2
    return np.flatnonzero(found & (np.ptp(values, axis=0) > 0))


def find(evidence: Evidence) -> Iterator[Finding]:
    compared = False
    for field, table in required_tables(evidence):
        rows, values = table.in_order()
        has_steps = len(evidence.scan.columns[field].commonest().shape) > 1
        for name, of_row in _targets(evidence):
            known = np.isfinite(of_row[rows])
            target = of_row[rows][known]
            if len(target) < MIN_ROWS or len(target) - np.unique(target, return_counts=True)[1].max() < MIN_UNLIKE:
                continue
            compared = True
            copies = _copies_of(target, values[known], MAX_RESIDUAL_IN_TIME if has_steps else MAX_RESIDUAL)
            if len(copies) and not has_steps and Stretches.of(evidence.scan, field).are_of_windows():
                copies = _copies_of(target, values[known], MAX_RESIDUAL_IN_TIME)
                copies = copies[copies == table.width - 1]  # a wave repeats its earlier steps
            if 0 < len(copies) <= min(MAX_COPIES, table.width / 2):
                is_same = np.allclose(values[known][:, copies[0]], target)
                yield Finding(
                    "leak",
                    "warning",
                    f"In all {len(target):,} samples that were compared, column {copies[0]} of {words.named(field)} is "
                    f"the target in {words.named(name)}{'' if is_same else ' on another scale'}. The model can read "
                    "the answer off it, so its score is too good, and it fails where the target is not known.",
                    f"Drop {named(copies)} from the features, as with frame.drop(columns=...).",
                    field=field,
                    headline=f"the target is also in {named(copies)} of {words.named(field)}",
                )
    evidence.require(compared, f"It needs a target of one number, which differs in {MIN_UNLIKE} samples.")


CHECK = Check("target_column", "the target among the features", Stage.COPIES, find, [COLUMNS, ANCHORS], kinds=("leak",))
