"""Decides whether and how a field may be padded. Both checks of shapes use it."""

import re

import numpy as np

from nbhelpers.checks.ct.measures import HU, HU_VERDICT
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.roles import IGNORE_INDEX
from nbhelpers.ct.hu import Verdict
from nbhelpers.measure.forms import join
from nbhelpers.model import actions
from nbhelpers.model.records import Field
from nbhelpers.model.roles import FieldRole, Role
from nbhelpers.scan.table import Scan

_TOKEN_LABELS = re.compile(r"(^|[/_])(labels|tags)$")


def is_in_hu(evidence: Evidence, field: Field) -> bool:
    if (results := evidence.scan.columns[field].results(HU)) is None:
        return False
    verdicts = results["code"] & HU_VERDICT
    return bool(np.isin(verdicts, (Verdict.HU, Verdict.HU_PADDED)).sum() > np.count_nonzero(verdicts) / 2)


def is_boxes(evidence: Evidence, field: Field, axes: tuple[int, ...]) -> bool:
    """Whether the size that differs is the number of boxes."""
    return axes == (0,) and evidence.roles.get(field, FieldRole()).role is Role.BOXES


def is_in_dict(scan: Scan, field: Field) -> bool:
    return field is not None and scan.columns[scan.columns[field].parent].commonest().family == "mapping"


def padding_for(evidence: Evidence, field: Field, axes: tuple[int, ...], boxes: bool = False) -> actions.Collate | None:
    """`boxes` is for a box list and the fields that go with it."""
    column = evidence.scan.columns[field]
    form = next((form for form in column.forms if form.dtype), column.commonest())
    if form.dtype in ("", "str"):  # a list of records or words
        return actions.Collate.field(field, "Keep") if field is not None else None
    arguments: dict = {"axes": axes}
    if is_in_hu(evidence, field):
        arguments["value"] = "air"
    elif boxes and form.dtype.startswith("int") and len(form.shape) == 1:
        arguments["value"] = -1
    elif form.dtype in ("int", "int32", "int64") and len(form.shape) == 1 and _TOKEN_LABELS.search(field or ""):
        arguments["value"] = IGNORE_INDEX  # 0 is a class, which the model would learn for the padding
    if boxes:
        arguments["empty"] = True
    # In a tuple, a mask would change what the user's loop unpacks. Only boxes are useless without one.
    extra = "mask" if len(axes) == 1 else "lengths"
    # A model that takes **batch refuses unknown keys, and its attention_mask marks the padding already.
    beside = {f"{field}_{extra}", join(column.parent, "attention_mask")}
    if (is_in_dict(evidence.scan, field) and beside.isdisjoint(evidence.scan.columns)) or is_boxes(
        evidence, field, axes
    ):
        arguments[extra] = True
    return actions.Collate.field(field, "Pad", **arguments)
