"""A window or a normalisation that is meant for the picture is applied to its mask too."""

from collections.abc import Iterator

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import RescaledMask, audit_of
from nbhelpers.checks.pipeline.audit.subject import key_of
from nbhelpers.checks.pipeline.shared import example, in_same_field, most, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

NARROW = 0.3
"""Smoothed labels and probabilities range more widely."""


def find(evidence: Evidence) -> Iterator[Finding]:
    subject, records = audit_of(evidence)
    masks = [target.field for target in subject.targets if target.kind == "mask"]
    evidence.require(masks, "No field holds masks.")
    for field in masks:
        found = {
            row: mask
            for row, record in records.items()
            for mask in record.rescaled_masks
            if mask.field == field and _is_windowed(mask)
        }
        if not most(found.values(), len(records), 0.5):
            continue
        row, mask = max(found.items(), key=lambda item: item[1].high - item[1].low)
        step, remedy = mask.step, "Apply windows and normalisation to the picture alone."
        if step and step.library == "monai" and (keys := [key for key in step.keys if key != key_of(field)]):
            remedy = f"Leave the mask out of that step: {step.name}(keys={keys}, ...)."
        elif step and step.library == "torchio":
            remedy = "Load the mask as a tio.LabelMap, and not as a tio.ScalarImage."
        yield Finding(
            "labels",
            "warning",
            f"{step.name if step else 'A window or a normalisation'} has changed the classes in {words.named(field)} "
            f"to fractions: {evidence.index(row)} holds {mask.low:.4g} to {mask.high:.4g}. A cast to integers then "
            "merges the classes.",
            remedy,
            field=field,
            headline=f"the masks in {words.named(field)} are scaled like pictures",
            details=(example(evidence, ShowDraws(row)),),
            highlight=ShowDraws(row),
        )


def _is_windowed(mask: RescaledMask) -> bool:
    is_smoothed = 0 < mask.low < 0.25 and 0.75 < mask.high <= 1
    return (bool(mask.step) and not is_smoothed) or (mask.high - mask.low < NARROW and mask.low != 0)


CHECK = pipeline_check(
    "rescaled_masks",
    "a window or a normalisation on the mask",
    "labels",
    Stage.VALUES,
    find,
    dict.fromkeys(("blurred_masks", "divided_masks", "empty_masks", "blank_inputs", "off_scale"), in_same_field),
)
