"""The picture is flipped, cropped, turned or resized, and its target is not, or is moved by another random draw."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import audit_of, records_by_target
from nbhelpers.checks.pipeline.audit.subject import Target, key_of
from nbhelpers.checks.pipeline.audit.targets import Parting, StepSeen, TargetRecord
from nbhelpers.checks.pipeline.shared import NOUNS, example, in_same_field, named, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_SAMPLES = 2
DRAWN_ON_IT = 6.0
"""The z-score from which on a mask is known to be of this picture."""
_WRAPPED = {
    "mask": "tv_tensors.Mask(mask)",
    "boxes": 'tv_tensors.BoundingBoxes(boxes, format="{layout}", canvas_size=(height, width))',
    "keypoints": "tv_tensors.KeyPoints(keypoints, canvas_size=(height, width))",
}
_BY_LIBRARY = {
    "albumentations": "Pass {noun} and image in one call, as in out = transform(image=image, {argument}={argument}), "
    "and return both from out. Boxes need bbox_params, keypoints need keypoint_params, and a further mask needs "
    "additional_targets.",
    "kornia": (
        "Put the steps in K.AugmentationSequential(..., data_keys=['input', '{kornia}']), and call it once on both."
    ),
    "monai": "Use the dictionary form of the step, which ends in d, with both keys, and call it once on the sample.",
    "torchio": "Put both in one tio.Subject, the mask as a tio.LabelMap, and call the transform once on it.",
}


def find(evidence: Evidence) -> Iterator[Finding]:
    for target, records in records_by_target(evidence):
        partings = [(row, each) for row, record in records.items() for each in record.partings]
        proven = [(row, each) for row, each in partings if each.is_proof]
        rows, own = {row for row, _ in proven}, [*records.values()]
        is_repeated = len(rows) >= max(min(MIN_SAMPLES, len(records)), 1)
        if is_repeated and _is_of_its_picture(target, own) and not _is_misread([each for _, each in proven], own):
            yield from _finding(
                evidence, target, partings, rows, sum(len(each.framings) >= len(own[0].framings) for each in own)
            )


def _is_misread(partings: list[Parting], records: list[TargetRecord]) -> bool:
    """Whether the coordinates are right in another order, or move in a frame of their own, as a heatmap's do."""
    changes = any(each.changes for each in records)
    readings = Counter(reading for each in partings for reading in each.comparison.sound_readings)
    if changes and max(readings.values(), default=0) >= 0.6 * len(partings):
        return True
    is_understood = any(each.step or each.comparison.outcome == "strays" for each in partings)
    return changes and not is_understood and not any(each.follows for each in records)


def _is_of_its_picture(target: Target, records: list[TargetRecord]) -> bool:
    """A mask of hidden patches, or a fixed region, need not follow anything."""
    if target.kind == "mask" and sum(each.best_fit >= DRAWN_ON_IT for each in records) >= MIN_SAMPLES:
        return True
    if len({each.framings[0][:2] for each in records}) == 1:
        return False
    is_generic = np.mean([each.is_generic for each in records if each.fits] or [False]) > 0.35
    return not (is_generic or any(each.has_own_size for each in records))


def _finding(
    evidence: Evidence, target: Target, partings: list[tuple[int, Parting]], rows: set[int], tried: int
) -> Iterator[Finding]:
    subject, _ = audit_of(evidence)
    stays = not any(each.comparison.outcome == "strays" for _, each in partings if each.is_proof)
    partings = [(row, each) for row, each in partings if row in rows]
    steps = list(dict.fromkeys(each.step for _, each in partings if each.step))
    row, first = next((pair for pair in partings if pair[1].step), partings[0])
    at_step = {each.comparison.outcome for _, each in partings if each.step == first.step}
    if first.step and first.step.target_type:
        stays = "strays" not in at_step
    motion, picture = first.comparison.motion, f"the picture in {words.named(subject.picture)}"
    is_alone = first.comparison.outcome == "strays" and not motion
    if first.step and is_alone:
        cause = f"{first.step.name} moves {named(target)}, and leaves {picture} as it is."
    elif stays:
        when = (
            f"{first.step.name} has {motion} {picture}"
            if first.step
            else f"From one draw to the next, {picture} is {motion}"
        )
        cause = f"{when}, but {named(target)} stay as they were."
    elif first.step and first.step.target_type:
        cause = f"{first.step.name} moves {picture} in one way, and {named(target)} in another."
    else:
        at = f", first at {first.step.name}" if first.step else ""
        cause = (
            f"From one draw to the next, {picture} and {named(target)} move in different ways{at}, as when "
            "each gets random numbers of its own, or a step moves only one of them."
        )
    if others := list(dict.fromkeys(step.name for step in steps if first.step and step.name != first.step.name)):
        cause += f" They also part at {words.listed(others)}."
    shown = ShowDraws(row, first.draw)
    yield Finding(
        "labels",
        "warning",
        f"{cause} That showed in {len(rows)} of {words.count(tried, 'sample')} that were drawn again, such as "
        f"{evidence.index(row)}. The model learns from {NOUNS[target.kind]} that are in the wrong place.",
        _remedy(target, key_of(subject.picture), first.step, stays),
        field=target.field,
        headline=f"{named(target)} do not follow their picture",
        details=(example(evidence, shown),),
        highlight=shown,
    )


def _remedy(target: Target, picture_key: str, step: StepSeen | None, stays: bool) -> str:
    key, noun = key_of(target.field), target.kind
    layout = target.box_format.layout.upper() if target.box_format else "XYXY"
    wrapped = _WRAPPED[noun].format(layout=layout)
    if step and step.library == "v2" and step.target_type in ("Tensor", "ndarray", "list"):
        return (
            f"torchvision's v2 passes a plain {step.target_type} through untouched. Wrap it before the "
            f"transforms: {noun} = {wrapped}."
        )
    if step and step.keys and step.target_type and not {key, picture_key} <= set(step.keys) and key and picture_key:
        keys = list(dict.fromkeys([*step.keys, picture_key, key]))
        argument = "keys" if step.library == "monai" else "include"
        modes = ' If it interpolates, give the mask the mode "nearest".' * (step.library == "monai" and noun == "mask")
        return f"Name both in that step: {step.name}({argument}={keys}, ...).{modes}"
    if step and step.library in _BY_LIBRARY:
        argument = {"boxes": "bboxes"}.get(noun, noun)
        return _BY_LIBRARY[step.library].format(
            noun=noun, argument=argument, kornia={"boxes": "bbox_xyxy"}.get(noun, noun)
        )
    together = f"With torchvision's v2, that is: image, {noun} = transform(image, {wrapped})."
    if stays:
        return f"Apply every flip, crop, turn and resize to the {noun} too, with the same random numbers. {together}"
    return (
        "Draw the random numbers once, and use them for both in every step: each call of a random transform draws "
        f"anew. {together}"
    )


_LOOKS_FOR = "masks, boxes or keypoints that do not follow their picture"
_EXPLAINS = dict.fromkeys(("mirrored_targets", "boxes_outside", "lost_targets", "misplaced_masks"), in_same_field)
CHECK = replace(
    pipeline_check("parted_targets", _LOOKS_FOR, "labels", Stage.VALUES, find, _EXPLAINS), only_for="indexed datasets"
)
