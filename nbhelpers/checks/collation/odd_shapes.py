"""A few samples have another shape or length than the clear majority."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.kinds import kinds_of, other_kinds
from nbhelpers.checks.collation.padding import PAD_BEFORE_CROP, is_boxes, padding_for
from nbhelpers.checks.collation.whole_batches import counts_channels, fills_whole_batches
from nbhelpers.checks.differences import Difference, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.axes import MAX_CHANNELS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Kind
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import FieldRole, Role

Natural = Literal["boxes", "short"]
MIN_SERIES = 16
"""A shorter vector is taken for features, of which none may be missing."""
MAX_TOO_SMALL = 0.1
"""If a larger share of the samples is smaller than the others, they are part of the data and not broken."""


def kind_of(form: Form) -> Kind:
    return "structure" if form.family == "sequence" else "shape"


def matters(evidence: Evidence, difference: Difference) -> bool:
    setup = evidence.setup
    if not setup.batched and difference.axis == 0:  # the dataset's own batches, of which the last is short
        return False
    if fills_whole_batches(evidence, difference):
        return False
    # A batch sampler of the user's that never mixes the shapes is grouping them on purpose.
    return setup.torch_makes_batches or not evidence.samples_meet or bool(evidence.uncollated[difference.rows].any())


def contrast(evidence: Evidence, field: Field, row: int, others: np.ndarray) -> str:
    odd = _phrase(evidence.form(field, row))
    return f"At {evidence.index(row)}, {words.named(field)} is {odd}; {_others_in(evidence, field, others)}."


def _phrase(form: Form) -> str:
    return f"a {form}" if form.family == "sequence" else str(form)


def _others_in(evidence: Evidence, field: Field, rows: np.ndarray) -> str:
    column = evidence.scan.columns[field]
    forms = [column.forms[number] for number in np.unique(column.ids[rows])]
    shapes = {form.shape for form in forms}
    who = f"the other {len(rows):,} samples are" if len(rows) > 1 else "the other sample is"
    if forms[0].family == "sequence":
        return f"{who if len(shapes) == 1 else 'others are, for example,'} {_phrase(column.form(rows[0]))}"
    if len(shapes) == 1:
        return f"{who} {forms[0].shape}"
    if len(set(map(len, shapes))) > 1:
        return f"others are, for example, {column.form(rows[0]).shape}"
    sizes = [words.span(min(axis), max(axis)) for axis in zip(*shapes, strict=True)]
    return f"{who} ({', '.join(sizes)})"


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require_default_collate()
    by_field: dict[Field, list[Difference]] = defaultdict(list)
    for difference in evidence.differing("ndim", "size"):
        if difference.clear and matters(evidence, difference):
            by_field[difference.field].append(difference)
    # Labels follow their boxes, and an attention mask its tokens.
    natural = {
        _union([difference.rows for difference in differences]).tobytes(): reason
        for differences in by_field.values()
        if (reason := _varies_by_nature(evidence, differences))
    }
    for field, differences in by_field.items():
        odd = _union([difference.rows for difference in differences])
        rows = _union([evidence.blamed(difference) for difference in differences])
        agreeing = np.setdiff1d(differences[-1].agreeing, odd)
        agreeing = agreeing if len(agreeing) else differences[-1].agreeing
        usual = evidence.form(field, agreeing[0])
        if len(rows):
            yield _culprits(evidence, differences, rows, agreeing, natural.get(odd.tobytes()))
        if len(by_chance := np.setdiff1d(odd, rows)):
            what = f"{words.named(field)} is {evidence.form(field, by_chance[0])} instead of {usual}"
            yield evidence.by_chance(
                kind_of(usual), evidence.severity(odd), by_chance, what, field=field, axes=_axes(differences)
            )


def _varies_by_nature(evidence: Evidence, differences: list[Difference]) -> Natural | None:
    """Whether the odd samples are healthy: they have another number of boxes, or are too short to be truncated."""
    first, axes = differences[0], _axes(differences)
    if is_boxes(evidence, first.field, axes):
        return "boxes"
    if len(differences) > 1 or first.axis is None or max(first.variants) > first.usual:
        return None
    usual, role = evidence.form(first.field, first.agreeing[0]), evidence.roles.get(first.field, FieldRole()).role
    # A square is a picture, and not a spectrogram.
    is_series = len(usual.shape) <= 2 and len(set(usual.shape)) == len(usual.shape) and first.usual >= MIN_SERIES
    is_ids = usual.dtype in ("int", "int32", "int64") and math.prod(usual.shape) == first.usual
    return "short" if is_series and (role in (Role.TOKENS, Role.AUDIO) or is_ids or len(first.variants) >= 3) else None


def _union(groups: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(groups))


def _axes(differences: list[Difference]) -> tuple[int, ...]:
    return tuple(difference.axis for difference in differences if difference.axis is not None)


def _culprits(
    evidence: Evidence, differences: list[Difference], rows: np.ndarray, agreeing: np.ndarray, natural: Natural | None
) -> Finding:
    field = differences[0].field
    odd, usual = evidence.form(field, rows[0]), evidence.form(field, agreeing[0])
    alike = len(np.unique(evidence.scan.columns[field].ids[rows])) == 1
    if usual.family == "sequence":
        what = words.count(odd.shape[0], "item") if alike and len(odd.shape) == 1 else "another length"
    else:
        what = f"shape {odd.shape}" if alike else "another shape"
    kinds = kinds_of(evidence, field, rows, lambda form: _differing_axes(form, usual))
    causes = dict.fromkeys(likely_cause(evidence.form(field, kind[0]), usual, kind) for kind in kinds)
    remedy = f"{' '.join(causes)} Or {words.skip(rows)}."
    repair: actions.Action | None = actions.Skip()
    if _are_last_windows(evidence, differences, rows):
        remedy, repair = (
            (
                "These are the last indices, each shorter than the one before, so their windows run past the end "
                f"of the data. Make __len__ shorter by {len(rows):,}. Padding would invent values."
            ),
            None,
        )
    elif natural and len(_axes(differences)) == len(differences):
        remedy = {
            "boxes": "These only have another number of boxes. Pad the lists, with a mask that marks the real boxes.",
            "short": "The others seem to be cut to one length. Pad the short ones; skipping them biases the data.",
        }[natural]
        padding = padding_for(evidence, field, _axes(differences), boxes=natural == "boxes")
        remedy, repair = (f"{remedy} {padding}", None) if isinstance(padding, str) else (remedy, padding)
    elif _are_smaller_than_a_crop(evidence, differences, rows):
        remedy, repair = PAD_BEFORE_CROP, None
    return evidence.blame(
        kind_of(usual),
        evidence.severity(rows),
        rows,
        f"has {what}" + words.in_field(field),
        contrast(evidence, field, rows[0], agreeing) + evidence.why_it_runs(rows),
        remedy,
        field=field,
        axes=_axes(differences),
        details=other_kinds(evidence, field, kinds, _phrase),
        repair=repair,
    )


def _are_last_windows(evidence: Evidence, differences: list[Difference], rows: np.ndarray) -> bool:
    axis, plan = differences[0].axis, evidence.plan
    if axis is None or len(differences) > 1 or len(rows) < 2 or plan.keys.kind == "other" or evidence.setup.stream:
        return False
    if (plan.keys.indices[rows[0]] + len(rows)) != evidence.setup.length:
        return False
    sizes = [differences[0].usual, *(evidence.form(differences[0].field, row).shape[axis] for row in rows)]
    steps = np.diff(sizes)
    return bool((steps < 0).all() and len(set(steps[1:].tolist())) == 1)


def _are_smaller_than_a_crop(evidence: Evidence, differences: list[Difference], rows: np.ndarray) -> bool:
    """A slice such as `scan[:64]` silently gives less where the scan is smaller."""
    if any(each.axis is None or max(each.variants) > each.usual for each in differences):
        return False
    role = evidence.roles.get(differences[0].field, FieldRole()).role
    if role not in (Role.IMAGE, Role.VOLUME, Role.MASK) or any(counts_channels(evidence, each) for each in differences):
        return False
    steps = evidence.scan.confirmation.steps.get(evidence.scan.confirmation.typical or 0, ())
    is_cropped = any(re.search("crop", step.name, re.IGNORECASE) for step in steps)
    return is_cropped or (len(rows) > 1 and len(rows) > MAX_TOO_SMALL * evidence.read)


def _differing_axes(odd: Form, usual: Form) -> Hashable:
    if len(odd.shape) != len(usual.shape):
        return len(odd.shape)
    # Each number of channels has its own cause, such as grey or RGBA. Other sizes on one axis share theirs.
    pairs = enumerate(zip(odd.shape, usual.shape, strict=True))
    return tuple((axis, min(ours, MAX_CHANNELS + 1)) for axis, (ours, theirs) in pairs if ours != theirs)


def likely_cause(odd: Form, usual: Form, rows: np.ndarray) -> str:
    if usual.family == "sequence":
        return "Return the same number of items for every sample."
    changed = [(ours, theirs) for ours, theirs in zip(odd.shape, usual.shape, strict=False) if ours != theirs]
    extra = sorted(odd.shape)[:1] if len(odd.shape) > len(usual.shape) else sorted(usual.shape)[:1]
    if sorted((len(odd.shape), len(usual.shape))) == [2, 3] and extra in ([3], [4]):
        return "One of the two has a colour axis. Open every image in one mode, as with .convert('RGB') or 'L'."
    if len(odd.shape) != len(usual.shape):
        return "Give every sample the same number of axes; a squeeze() with no axis often removes one."
    if len(usual.shape) >= 3 and len(changed) == 1 and max(changed[0]) <= 4:
        return "The number of channels differs. Open every image in one mode, as with .convert('RGB')."
    if sorted(odd.shape) == sorted(usual.shape):
        return f"The axes are in another order. Transpose {words.these(rows)}, or resize to a fixed height and width."
    if len(usual.shape) == 1:
        return "Give every sample one length, or pad each batch with fixes.Pad."
    return "Resize or crop every sample to one shape, and check that none is smaller than the crop."


def _missing_slice(own: Finding, later: Finding) -> Finding | None:
    """A scan with a gap in its slices is also shorter than the others."""
    if not own.indices or (own.indices, own.severity) != (later.indices, later.severity):
        return None
    return replace(later, field=own.field, axes=own.axes, message=f"{later.message} {own.message}")


CHECK = Check(
    "odd_shapes",
    "samples of another shape than the majority",
    Stage.SHAPES,
    find,
    kinds=("shape", "structure"),
    finds_errors=True,
    rereads=lambda evidence: suspicions(evidence.differing("ndim", "size")),
    explains={"scan_geometry": _missing_slice},
)
