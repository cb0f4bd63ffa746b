"""Finds the field and the samples that hold what an operation refused. Where none does, the data is not the cause."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import fields_with, held_values, listed, results_of
from nbhelpers.checks.values import nonfinite_values
from nbhelpers.checks.values.intensities import are_finite, numeric_fields
from nbhelpers.measure.box_extents import BOX_EXTENTS, LAYOUTS
from nbhelpers.model import actions, refusals, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Highlight, MarkBoxes, MarkValues
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role

MAX_SKIPPED = 0.1
"""The share of the samples up to which skipping them is offered. Dropping more would change the task."""
MAX_PADDING = 64


class Cause(NamedTuple):
    field: Field
    rows: np.ndarray
    predicate: str
    """What holds for each of the rows."""
    message: str
    remedy: str
    repair: actions.Action | None = None
    """None to skip the rows, if they are few."""
    highlight: Highlight | None = None

    def finding(self, evidence: Evidence, **more: Any) -> Finding:
        more |= {"field": self.field, "highlight": self.highlight}
        predicate, total = self.predicate + words.in_field(self.field), int(evidence.scan.fine.sum())
        if len(self.rows) == total or not len(self.rows):
            headline = f"every sample {predicate}" if len(self.rows) else self.predicate
            return Finding("step", "error", self.message, self.remedy, headline=headline, repair=self.repair, **more)
        skips = not self.repair and len(self.rows) <= max(MAX_SKIPPED * total, 2)
        remedy = f"{self.remedy} Or {words.skip(self.rows)}." if skips else self.remedy
        repair = actions.Skip() if skips else self.repair
        return evidence.blame("step", "error", self.rows, predicate, self.message, remedy, repair=repair, **more)


def cause_of(evidence: Evidence, error: refusals.ModelError) -> Cause | None:
    """None where no field fits, or where two fit and blame different samples."""
    targets = {field for field, role in evidence.roles.items() if role.is_target}
    for refusal in error.refusals:
        found = _FINDERS[type(refusal)](evidence, refusal)
        causes = [each for each in found if error.only_in is None or each.field in error.only_in]
        if (of_target := _is_of_a_target(refusal)) is not None:
            causes = [each for each in causes if (each.field in targets) == of_target] or causes
        if len({each.rows.tobytes() for each in causes}) == 1:
            return causes[0]
    return None


def _is_of_a_target(refusal: refusals.Refusal) -> bool | None:
    """Whether to prefer a target or an input where several fields fit. None for no preference."""
    match refusal:
        case refusals.OutOfRange(operation):
            return operation != "embedding"
        case refusals.WrongDtype() | refusals.NotProbability() | refusals.WrongTargetShape():
            return True
    return True if isinstance(refusal, refusals.NotFinite) and refusal.is_target else None


def _can_have_size(evidence: Evidence, field: Field, size: int | None) -> bool:
    """Whether a batch of this field can be a tensor with so many values, also after a shift by one token."""
    shapes = {form.shape for form in evidence.scan.columns[field].forms[1:]}
    most = max(evidence.plan.sizes.max(initial=1), evidence.setup.batch_size or 1)
    counts = {math.prod(shape) for shape in shapes} | {shape[0] - 1 for shape in shapes if len(shape) == 1}
    is_padded = len(shapes) > 2 or (len(shapes) > 1 and bool(evidence.setup.collate))
    return size is None or is_padded or any(count > 0 and not size % count and size <= most * count for count in counts)


def _rows_where(evidence: Evidence, field: Field, test: Any) -> np.ndarray:
    return np.flatnonzero(evidence.scan.fine & evidence.scan.columns[field].where(test))


def _out_of_range(evidence: Evidence, refusal: refusals.OutOfRange) -> Iterator[Cause]:
    count, held = refusal.count, refusal.held
    for field, *_ in numeric_fields(evidence.scan):
        role = evidence.roles.get(field)
        if role is None or role.role in (Role.IMAGE, Role.VOLUME, Role.BOXES, Role.AUDIO):
            continue
        rows, values = held_values(evidence.scan, field)
        odd = ((values < 0) | (values >= count)) & ~np.isin(values, refusal.ignored)
        if held is None:
            for_loss = role.is_target and role.role in (Role.CLASS, Role.MASK, Role.TOKENS)
            fits = for_loss if refusal.operation == "loss" else role.role is Role.TOKENS and not role.is_target
        else:
            is_single = math.prod(evidence.scan.columns[field].commonest().shape) == 1
            # A value that the data never holds shows that the loop has computed this tensor.
            as_stored = not is_single or evidence.scan.is_spread or np.isin(held, [*values, *refusal.ignored]).all()
            fits = bool(as_stored and np.isin(values[odd], held).any()) and _can_have_size(
                evidence, field, refusal.size
            )
        if not (fits and odd.any()):
            continue
        blamed, strays = np.unique(rows[odd]), np.unique(values[odd])
        what = {"loss": "The loss has {} classes", "embedding": "The embedding has {} rows"}
        message = (
            f"{what.get(refusal.operation, 'The indexed axis has size {}').format(f'{count:,}')}, so it takes 0 to "
            f"{count - 1}. At {evidence.index(blamed[0])}, {words.named(field)} holds "
            f"{listed(values[odd & (rows == blamed[0])])}."
            + " The GPU does not say which operation failed, so this is the likeliest."
            * (held is None)
        )
        remedy = _range_remedy(refusal, strays, np.unique(values), len(blamed) > MAX_SKIPPED * evidence.read)
        predicate = f"has a value outside 0 to {count - 1}"
        yield Cause(field, blamed, predicate, message, remedy, highlight=MarkValues(tuple(strays[:32].tolist())))


def _range_remedy(refusal: refusals.OutOfRange, strays: np.ndarray, values: np.ndarray, are_many: bool) -> str:
    if values.tolist() == [0, 255]:
        return "The masks hold 0 and 255. Turn them into 0 and 1 with (mask > 0).long()."
    if are_many and strays.tolist() in ([255], [-1]) and refusal.operation == "loss":
        return f"Give the loss ignore_index={strays[0]:g} if that marks what to ignore, or else map it to a class."
    if strays.tolist() == [refusal.count] and values[0] == 1:
        return "The values count from 1, and torch counts from 0. Subtract 1."
    if refusal.operation == "embedding":
        return f"Check that the vocabulary is the model's. To take every value, it needs {values[-1] + 1:,.0f} rows."
    if are_many and strays[0] > 0:
        return f"Map the values to 0, 1, 2 and so on. If they are right, the model needs {values[-1] + 1:,.0f} outputs."
    return "Correct the label at its source; it may be a typing error or a code for a missing value."


def _too_long(evidence: Evidence, refusal: refusals.TooLong) -> Iterator[Cause]:
    length, most = refusal.length, refusal.most
    for field, role in evidence.roles.items():
        forms = evidence.scan.columns[field].forms
        if role.role in (Role.MASK, Role.BOXES) or (length is None and role.role is not Role.TOKENS):
            continue
        for axis in range(min(len(evidence.scan.columns[field].commonest().shape), 2)):
            sizes = np.array([form.shape[axis] if axis < len(form.shape) <= 2 else 0 for form in forms])
            padding = MAX_PADDING if evidence.setup.collate and not (length or 1) % 8 else 1
            fits = length is None or ((sizes > max(length - padding, most)) & (sizes <= length)).any()
            sizes = sizes[evidence.scan.columns[field].ids] * evidence.scan.fine
            if fits and len(rows := np.flatnonzero(sizes > most)):
                message = (
                    f"The model takes sequences of up to {most:,}. At {evidence.index(rows[0])}, "
                    f"{words.named(field)} has length {sizes[rows[0]]:,}."
                )
                remedy = f"Truncate to {most:,} where the samples are made, as with truncation=True in a tokenizer."
                yield Cause(field, rows, f"is longer than {most:,}", message, remedy)


def _wrong_channels(evidence: Evidence, refusal: refusals.WrongChannels) -> Iterator[Cause]:
    wanted, axes, shape = refusal.channels, refusal.spatial_axes, refusal.shape[evidence.setup.batched :]

    def is_wrong(form: Form) -> bool:
        return form.is_array and (len(form.shape) != axes + 1 or form.shape[0] != wanted)

    for field, role in evidence.roles.items():
        forms = evidence.scan.columns[field].forms[1:]
        if role.is_target or not any(form.shape == shape and is_wrong(form) for form in forms):
            continue
        rows, repair = _rows_where(evidence, field, is_wrong), None
        families = {form.family for form in forms} if all(map(is_wrong, forms)) else set()
        if len(shape) == axes + 1 and shape[-1] == wanted:
            predicate, remedy = "has its channels last", "torch wants them first. Use .movedim(-1, 0) on the sample."
            if len(families) == 1:
                repair = actions.CallMethod("permute" if "tensor" in families else "transpose", (axes, *range(axes)))
        elif len(shape) == axes:
            predicate, remedy = "has no channel axis", "Add one with .unsqueeze(0) on the sample."
            repair = actions.CallMethod("unsqueeze", (0,)) if families == {"tensor"} and wanted == 1 else None
        elif len(shape) == axes + 1:
            predicate = f"has {words.count(shape[0], 'channel')}"
            remedy = f"Give the samples {wanted}, as .convert('RGB') gives a photo 3. Or set in_channels={shape[0]}."
        else:
            predicate, remedy = f"has {len(shape)} axes", f"Give each sample {axes + 1} axes, with the channels first."
        message = (
            f"The convolution takes samples of {words.count(wanted, 'channel')} followed by {axes} axes. "
            f"At {evidence.index(rows[0])}, {words.named(field)} is {evidence.form(field, rows[0]).shape}."
        )
        yield Cause(field, rows, predicate, message, remedy, repair)


def _wrong_dtype(evidence: Evidence, refusal: refusals.WrongDtype) -> Iterator[Cause]:
    found, wanted = refusal.found, refusal.wanted
    if not any(part.form.dtype == found for anatomy in evidence.scan.batches.anatomies for part in anatomy):
        return
    for field, role in evidence.roles.items():
        rows = _rows_where(evidence, field, lambda form: form.dtype == found)
        if not len(rows) or role.role is Role.IDENTIFIER or not _can_have_size(evidence, field, refusal.size):
            continue
        note = {"float64": " numpy and Python's own floats are float64."}.get(found, "")
        remedy = f"Cast it with .to(torch.{wanted}) in the dataset."
        keeps_meaning = "float" in found or role.is_target
        if wanted == "int64":
            keeps_meaning = "int" in found or role.role is Role.CLASS
        elif not keeps_meaning:
            remedy += " Scale it too, as with / 255."
        casts = keeps_meaning and not evidence.setup.collate
        repair = actions.Collate.field(field, "Stack", dtype=wanted) if casts else None
        message = f"The operation takes {wanted}, and {words.named(field)} is {found}.{note}"
        yield Cause(field, rows, f"is {found}", message, remedy, repair)


def _bad_boxes(evidence: Evidence, refusal: refusals.BadBoxes) -> Iterator[Cause]:
    for field, role in fields_with(evidence, Role.BOXES):
        if refusal.fault == "shape":
            if len(rows := _rows_where(evidence, field, lambda form: form.shape[1:] != (4,))):
                shape = evidence.form(field, rows[0]).shape
                message = f"The detector takes boxes of shape (N, 4). At {evidence.index(rows[0])}, they are {shape}."
                forms = evidence.scan.columns[field].forms[1:]
                is_flat = all(each.is_array and each.shape[-1:] in ((0,), (4,)) for each in forms)
                repair = actions.CallMethod("reshape", (-1, 4)) if is_flat else None
                yield Cause(field, rows, "has boxes of the wrong shape", message, "Add .reshape(-1, 4).", repair)
            continue
        rows, extents = results_of(evidence.scan, field, BOX_EXTENTS)
        if not len(rows):
            continue
        rows = rows[(extents["thinnest"][:, LAYOUTS.index("xyxy")] <= 0) | (extents["padding"] > 0)]
        message = "The detector takes corners (x1, y1, x2, y2), with x2 above x1 and y2 above y1."
        if len(rows) and role.box_format and (layout := role.box_format.layout) != "xyxy":
            message += f" {role.box_format.stated}"
            remedy = f"Convert them with torchvision.ops.box_convert(boxes, {layout!r}, 'xyxy')."
            yield Cause(field, np.flatnonzero(evidence.scan.fine), "has boxes that are not corners", message, remedy)
        elif len(rows):
            message += f" At {evidence.index(rows[0])}, a box has a width or a height of 0 or less."
            remedy = "Drop such boxes with their labels, after every crop and resize."
            yield Cause(field, rows, "has a box with no area", message, remedy, highlight=MarkBoxes("no_area"))


def _not_finite(evidence: Evidence, refusal: refusals.NotFinite) -> Iterator[Cause]:
    for field, rows, ranges in numeric_fields(evidence.scan):
        rows = rows[~are_finite(ranges)]
        if len(rows) and _can_have_size(evidence, field, refusal.size):
            message = f"At {evidence.index(rows[0])}, {words.named(field)} is not finite, and that reaches the loss."
            yield Cause(field, rows, "holds NaN or infinity", message, nonfinite_values.CAUSES)


def _not_probability(evidence: Evidence, refusal: refusals.NotProbability) -> Iterator[Cause]:
    for field, rows, ranges in numeric_fields(evidence.scan):
        holds_it = np.isclose(ranges["low" if refusal.value < 0 else "high"], refusal.value, rtol=1e-2).any()
        odd = (ranges["low"] < 0) | (ranges["high"] > 1)
        if holds_it and odd.any() and _can_have_size(evidence, field, refusal.size):
            message = (
                f"Binary cross-entropy takes targets from 0 to 1. At {evidence.index(rows[odd][0])}, "
                f"{words.named(field)} holds {words.span(*ranges[odd][0].tolist()[:2])}."
            )
            remedy = "Correct or scale the target. Bicubic resizing overshoots, so clamp a mask after it."
            yield Cause(field, rows[odd], "has a value outside 0 to 1", message, remedy)


def _wrong_target_shape(evidence: Evidence, refusal: refusals.WrongTargetShape) -> Iterator[Cause]:
    target, output, sizes = refusal.target, refusal.output, evidence.plan.sizes
    wanted = output[:1] + output[2:] if refusal.takes_classes else output
    message = f"Beside an output of shape {output}, the loss takes a target of shape {wanted}"
    if target[:1] == (1,) and output[:1] != (1,) and len(output) < len(target) + refusal.takes_classes:
        if len(sizes) and sizes.min() == 1:
            message = f"On a batch of one sample, the output is {output} and the target {target}."
            remedy = "squeeze() also removes a batch axis of one. Name the axis, as in squeeze(1)."
            yield Cause(None, np.zeros(0, np.intp), "a batch has one sample", message, remedy)
        return
    if not (remedy := _reshaping(target, wanted, refusal.takes_classes)):
        return
    for field, role in evidence.roles.items():
        rows = _rows_where(evidence, field, lambda form: bool(form.dtype) and form.shape == target[1:])
        if len(rows) and (role.is_target or role.role is Role.UNKNOWN):
            found = f"{message}, and a batch of {words.named(field)} is {target}."
            yield Cause(field, rows, "has a target of another shape than the loss takes", found, remedy)


def _reshaping(target: tuple[int, ...], wanted: tuple[int, ...], takes_classes: bool) -> str:
    """Empty where the sizes differ, since the model may as well be at fault."""
    for axis in range(1, max(len(target), len(wanted))):
        if wanted == (*target[:axis], 1, *target[axis:]):
            return f"Give the loss target.unsqueeze({axis}), or else output.squeeze({axis})."
        if target == (*wanted[:axis], 1, *wanted[axis:]):
            return f"Give the loss target.squeeze({axis})."
    if takes_classes and wanted == target[:1] + target[2:]:
        return "If the target is one-hot, give the loss target.argmax(1). If it is a colour mask, map it to classes."
    if not takes_classes and target == wanted[:1] + wanted[2:]:
        return "The output has a score for each class. If the target holds class numbers, use CrossEntropyLoss."
    return ""


def _batch_of_one(evidence: Evidence, _: refusals.BatchOfOne) -> Iterator[Cause]:
    sizes, nobody = evidence.plan.sizes, np.zeros(0, np.intp)
    message = "Batch normalisation cannot train on a batch of one sample."
    if len(sizes) and sizes.max() == 1:
        remedy = "Use a larger batch_size, or GroupNorm. For validation, call model.eval() first."
        yield Cause(None, nobody, "every batch has one sample", message, remedy)
    elif len(sizes) and sizes.min() == 1:
        message += f" {words.count(int(sizes.sum()), 'sample')} in batches of {sizes.max()} leave one over."
        remedy = "Set drop_last=True, which leaves out one sample in each epoch."
        repair = actions.SetDropLast(True) if evidence.setup.torch_makes_batches else None
        yield Cause(None, nobody, "the last batch has one sample", message, remedy, repair)


_FINDERS: dict[type, Callable[[Evidence, Any], Iterator[Cause]]] = {
    refusals.OutOfRange: _out_of_range,
    refusals.TooLong: _too_long,
    refusals.WrongChannels: _wrong_channels,
    refusals.WrongDtype: _wrong_dtype,
    refusals.BadBoxes: _bad_boxes,
    refusals.NotFinite: _not_finite,
    refusals.NotProbability: _not_probability,
    refusals.WrongTargetShape: _wrong_target_shape,
    refusals.BatchOfOne: _batch_of_one,
}


def same_fault(own: Finding, later: Finding) -> Finding | None:
    """For `Check.explains`: another check has seen in the data what the model then refused."""
    if later.kind == "last_batch":
        return own if isinstance(own.repair, actions.SetDropLast) else None
    if later.kind not in ("labels", "values", "shape", "dtype", "expectation") or later.severity == "error":
        return None
    covered = own.covers(later) and bool(later.indices) == bool(own.indices)
    if own.field is None and covered and own.indices == later.indices != []:
        cause = {"field": later.field, "highlight": later.highlight, "remedy": later.remedy}
        return replace(own, message=f"{own.message} {later.message}", **cause)  # type: ignore[arg-type]
    return own if covered and own.field == later.field is not None else None
