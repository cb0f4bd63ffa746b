"""A crop cuts the target off, or an erasure blanks the picture under it, in most draws."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import records_by_target
from nbhelpers.checks.pipeline.audit.subject import Target
from nbhelpers.checks.pipeline.audit.targets import TargetLoss, TargetRecord
from nbhelpers.checks.pipeline.shared import example, in_same_field, named, pipeline_check
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_DRAWS, MIN_SAMPLES = 8, 3
LOST = 0.7


def find(evidence: Evidence) -> Iterator[Finding]:
    for target, records in records_by_target(evidence):
        losses = [(row, loss) for row, record in records.items() for loss in record.losses]
        tried = sum(record.loaded for record in records.values())
        if not tried:
            losses, tried = _from_draws(records, evidence.scan.columns[target.field].results(RANGE))
        if tried >= MIN_DRAWS and len(losses) >= LOST * tried and len({row for row, _ in losses}) >= MIN_SAMPLES:
            loss = Counter(loss for _, loss in losses).most_common(1)[0][0]
            row = next(row for row, each in losses if each == loss)
            yield _finding(evidence, target, loss, ShowDraws(row), f"{len(losses)} of {tried} draws")


def _from_draws(
    records: dict[int, TargetRecord], ranges: np.ndarray | None
) -> tuple[list[tuple[int, TargetLoss]], int]:
    """With no steps to see, one draw in which a sample has its target shows that it lost it in the others."""
    losses, tried = [], 0
    for row, record in records.items():
        intact = [framing.share > 0 and not framing.is_erased for framing in record.framings]
        in_sweep = ranges is not None and ranges["low"][row] < ranges["high"][row] and len(intact) > 1
        if in_sweep or any(intact) or any(framing.is_erased for framing in record.framings):
            lost = [framing for framing, is_intact in zip(record.framings, intact, strict=True) if not is_intact]
            losses += [(row, TargetLoss("", framing.is_erased)) for framing in lost]
            tried += len(intact) - (any(intact) and not in_sweep)
    # A picture that is always flat there was drawn like that.
    varies = sum(len({each.is_erased for each in record.framings if each.share}) > 1 for record in records.values())
    return [(row, loss) for row, loss in losses if varies >= 2 or not loss.is_erased], tried


def _finding(evidence: Evidence, target: Target, loss: TargetLoss, shown: ShowDraws, count: str) -> Finding:
    if loss.is_erased:
        cause = f"{loss.step or 'an erasure'} blanks the picture under {named(target)}"
        effect = "The model is asked for what it cannot see"
        remedy = "Erase less: make the holes smaller or fewer, or lower their probability."
    else:
        cause = f"{loss.step or 'a crop'} leaves nothing of {named(target)}"
        effect = "The model mostly learns that nothing is there"
        remedy = (
            "Crop a larger part, or crop around the target: MONAI has RandCropByPosNegLabeld, TorchIO LabelSampler, "
            "Albumentations CropNonEmptyMaskIfExists, and torchvision RandomIoUCrop."
        )
    return Finding(
        "labels",
        "warning",
        f"In {count}, {cause}, as at {evidence.index(shown.row)}. {effect}.",
        remedy,
        field=target.field,
        headline=f"in most draws, {cause}",
        details=(example(evidence, shown),),
        highlight=shown,
    )


CHECK = pipeline_check(
    "lost_targets",
    "a crop or an erasure that mostly removes the target",
    "labels",
    Stage.LABELS,
    find,
    dict.fromkeys(("empty_masks", "empty_box_lists", "flat_boxes"), in_same_field),
)
