"""An image with no object has boxes of shape (0,), as `torch.tensor([])` gives, and not (0, 4)."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import require_fields
from nbhelpers.checks.roles import usual_form
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.roles import Role


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, role in require_fields(evidence, Role.BOXES):
        column = evidence.scan.columns[field]
        usual = usual_form(column)
        if len(usual.shape) != 2 or not usual.is_array or not role.is_target:
            continue
        right = (0, usual.shape[1])
        wrong = column.where(lambda form, right=right: form.is_array and 0 in form.shape and form.shape != right)
        # Where the batch cannot be collated, the finding on that covers it.
        if len(rows := np.flatnonzero(evidence.scan.fine & wrong & ~evidence.uncollated)):
            all_arrays = all(form.is_array for form in column.forms[1:])
            yield evidence.blame(
                "labels",
                "warning",
                rows,
                "has an empty list of boxes of the wrong shape" + words.in_field(field),
                f"At {evidence.index(rows[0])}, {words.named(field)} has shape {evidence.form(field, rows[0]).shape}, "
                f"and no boxes are shape {right}. boxes[:, 0] raises on it, and so do torchvision's detectors.",
                f"Add .reshape(-1, {right[1]}) where the boxes are made. It changes no other sample.",
                field=field,
                repair=actions.CallMethod("reshape", (-1, right[1])) if all_arrays else None,
            )


CHECK = Check("empty_box_lists", "an empty list of boxes of the wrong shape", Stage.LABELS, find, kinds=("labels",))
