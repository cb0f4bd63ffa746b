"""Only one split is cropped or zoomed on its label, so the target is larger there and always in the middle."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.subject import Target
from nbhelpers.checks.pipeline.shared import named, pipeline_check
from nbhelpers.checks.pipeline.splits import AuditedSplit, both_splits
from nbhelpers.checks.roles import usual_form
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

MIN_SAMPLES = 3
CENTRED, LARGER = 0.16, 1.7


class _Framed(NamedTuple):
    split: AuditedSplit
    share: float
    centred: float
    """The share of the draws in which the target is in the middle."""
    is_steady: bool
    """Whether the draws of one sample show about as much of the target. Random patches do not."""


def find(evidence: Evidence) -> Iterator[Finding]:
    splits = both_splits(evidence)
    targets = [[each for each in split.subject.targets if each.kind != "keypoints"] for split in splits]
    evidence.require(all(targets), "The splits do not both have masks or boxes.")
    framed = [_framed(split, own[0]) for split, own in zip(splits, targets, strict=True)]
    if framed[0] is None or framed[1] is None or targets[0][0].kind != targets[1][0].kind:
        return
    wide, tight = sorted([framed[0], framed[1]], key=lambda each: each.share)
    columns = [each.split.evidence.scan.columns[each.split.subject.picture] for each in (tight, wide)]
    # Training on patches, which have one size, and validating on whole scans with a sliding window is sound.
    is_random = any(record.varies for record in tight.split.records.values())
    are_patches = is_random and len({form.shape for form in columns[0].forms[1:]}) == 1
    are_patches &= usual_form(columns[0]).shape != usual_form(columns[1]).shape
    is_cropped = tight.centred >= 0.75 and tight.is_steady and tight.share >= LARGER * wide.share
    if is_cropped and wide.centred <= 0.5 and not are_patches:
        target = targets[0][0]
        yield Finding(
            "drift",
            "warning",
            f"In {tight.split.name}, {named(target)} are nearly always in the middle, and cover {tight.share:.0%} of "
            f"the picture. In {wide.split.name} they lie anywhere, and cover {wide.share:.1%}. So {tight.split.name} "
            "seems to be cropped or zoomed on its labels, which new data will not have.",
            "Crop both splits in one way that needs no label, such as CropForegroundd(source_key='image'). To train "
            "near the label, take random patches and validate with a sliding window.",
            field=target.field,
            headline=f"only {tight.split.name} is cropped on {words.named(target.field)}",
        )


def _framed(split: AuditedSplit, target: Target) -> _Framed | None:
    records = [own for record in split.records.values() for own in record.targets if own.field == target.field]
    filled = [record.framings for record in records if any(framing.share for framing in record.framings)]
    if len(filled) < MIN_SAMPLES:
        return None
    framings = [framing for own in filled for framing in own]
    shares = [[framing.share for framing in own] for own in filled]
    return _Framed(
        split,
        float(np.median([framing.share for framing in framings])),
        float(np.mean([bool(each.centre) and max(map(abs, each.centre)) < CENTRED for each in framings])),
        bool(np.median([np.std(own) / np.mean(own) for own in shares]) < 0.2),
    )


CHECK = pipeline_check("label_crops", "one split alone that is cropped on its labels", "drift", Stage.DRIFT, find)
