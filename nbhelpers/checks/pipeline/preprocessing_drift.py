"""The splits differ in normalisation, window or channel order. The steps show that, however alike the values look."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.values import Values
from nbhelpers.checks.pipeline.bgr_order import channel_order
from nbhelpers.checks.pipeline.shared import is_fixed, normalises, pipeline_check, runs_by_step, usual_recipe
from nbhelpers.checks.pipeline.splits import AuditedSplit, both_splits
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

OTHER_GAIN, OTHER_OFFSET = 1.1, 0.2
"""A factor, and a share of the served values' deviation."""


class _Scaling(NamedTuple):
    """What the fixed steps do together: a served value is `gain * loaded + offset`."""

    gain: np.ndarray
    offset: np.ndarray
    steps: tuple[str, ...] = ()
    reversals: int = 0
    is_per_picture: bool = False

    def __str__(self) -> str:
        by = f" by {words.listed(self.steps)}" * bool(self.steps)
        if self.is_per_picture:
            return f"each picture is normalised with its own mean and deviation{by}"
        mean, std = (
            ", ".join(dict.fromkeys(words.number(round(value, 5) + 0) for value in each))
            for each in (-self.offset / self.gain, 1 / self.gain)
        )
        mean, std = (f"({each})" if "," in each or each[0] == "-" else each for each in (mean, std))
        return (
            f"a value x becomes (x - {mean}) / {std}{by}" if self.steps or std != "1" else "the values are not scaled"
        )


def find(evidence: Evidence) -> Iterator[Finding]:
    splits = both_splits(evidence)
    field, orders = splits[0].subject.picture, [channel_order(split.records) for split in splits]
    ours, theirs = map(_from_steps, splits)
    are_alike = ours and theirs and _were_loaded_alike(*splits)
    if not are_alike:
        ours, theirs = map(_from_recipe, splits)
    if all(orders) and orders[0] != orders[1]:
        cause = f"The pictures are {orders[0]} in this split, and {orders[1]} in the other."
    elif ours and theirs and not all(orders) and (ours.reversals + theirs.reversals) % 2:
        cause = f"A step reverses the channels in {splits[not ours.reversals % 2].name} alone."
    else:
        cause = ""
    if cause:
        remedy = "OpenCV reads BGR, and PIL reads RGB. Read and convert both splits in one way."
        headline = "the splits differ in the order of their channels"
        yield Finding("drift", "warning", cause, remedy, field=field, headline=headline)
    elif ours and theirs and _differ(ours, theirs, splits[1]):
        yield Finding(
            "drift",
            "warning",
            f"In this split, {ours}. In the other, {theirs}. The same picture thus reaches the model "
            "with other values.",
            "Give both splits the same scaling, window and normalisation, with the numbers of the training split.",
            field=field,
            headline="the splits are normalised or windowed differently",
        )
    else:
        evidence.require(ours and theirs, "The scaling of one split could not be told from its steps or its values.")


def _from_steps(split: AuditedSplit) -> _Scaling | None:
    """None unless every step that changes the scale is understood."""
    reads = [read for record in split.records.values() for read in record.reads]
    if not all(read.effects and np.isclose(read.effects[-1].after.span, read.served.span, rtol=0.05) for read in reads):
        return None
    scaling = _Scaling(np.ones(1), np.zeros(1))
    for runs in runs_by_step(split.records):
        effect = next((run.effect for run in runs if run.effect.gain), runs[0].effect)
        if len(runs) >= 0.9 * len(reads) and all(run.effect.changes for run in runs) and is_fixed(runs):
            if len(scaling.gain) not in (1, len(effect.gain)):
                return None
            gain, offset = scaling.gain * effect.gain, scaling.offset * effect.gain + effect.offset
            scales = not np.allclose(effect.gain, 1, atol=1e-3) or not np.allclose(effect.offset, 0, atol=1e-3)
            steps, reversals = scaling.steps + (effect.name,) * scales, scaling.reversals + effect.reverses_channels
            scaling = scaling._replace(gain=gain, offset=offset, steps=steps, reversals=reversals)
        elif normalises(runs):
            scaling = scaling._replace(steps=(effect.name,), is_per_picture=True)
        elif not _keeps_scale([(run.effect.before, run.effect.after) for run in runs]):
            return None
    return scaling


def _keeps_scale(pairs: list[tuple[Values, Values]]) -> bool:
    """As a crop or a colour jitter does, on the whole."""
    (low, high), (new_low, new_high) = (
        (np.median([each.low for each in side]), np.median([each.high for each in side]))
        for side in zip(*pairs, strict=True)
    )
    return bool(max(abs(new_low - low), abs(new_high - high)) < 0.45 * (high - low))


def _were_loaded_alike(*splits: AuditedSplit) -> bool:
    """If not, other steps may be just what makes them alike."""
    loaded = [[record.reads[0].effects[0].before for record in split.records.values()] for split in splits]
    return _keeps_scale(list(zip(*loaded, strict=False))) and _keeps_scale(list(zip(*loaded[::-1], strict=False)))


def _from_recipe(split: AuditedSplit) -> _Scaling | None:
    recipe = usual_recipe(split.records)
    return _Scaling(np.array(recipe.gain), np.array(recipe.offset)) if recipe else None


def _differ(ours: _Scaling, theirs: _Scaling, other: AuditedSplit) -> bool:
    if ours.is_per_picture or theirs.is_per_picture:
        return ours.is_per_picture != theirs.is_per_picture
    if 1 not in (len(ours.gain), len(theirs.gain)) and len(ours.gain) != len(theirs.gain):
        return False
    served = [record.reads[0].served for record in other.records.values()]
    mean, std = np.mean([each.mean for each in served]), np.mean([each.std for each in served])
    # Where a typical value of the other split would end up in this one.
    shift = (mean - theirs.offset) / theirs.gain * ours.gain + ours.offset - mean
    is_rescaled = np.abs(np.log(ours.gain / theirs.gain)).max() > np.log(OTHER_GAIN)
    return bool(is_rescaled or np.abs(shift).max() > OTHER_OFFSET * std)


def _with_cause(own: Finding, drift: Finding) -> Finding | None:
    """That check has seen the difference in all the samples, and this one knows where it comes from."""
    is_same = own.field == drift.field and not drift.indices
    return replace(drift, message=f"{drift.message} {own.message}") if is_same else None


CHECK = pipeline_check(
    "preprocessing_drift",
    "another normalisation, window or channel order than in the other split",
    "drift",
    Stage.DRIFT,
    find,
    {"scale_drift": _with_cause},
)
