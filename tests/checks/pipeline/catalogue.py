"""For each check of the pipeline: what `tests/checks/catalogue.py` holds for the others."""

from tests.checks.pipeline import cases
from tests.checks.pipeline.data import chw, flip, normalise, photo, piped, to_unit

BY_HAND = {"repairs": False}
VALUES, DRIFT = BY_HAND | {"kind": "values"}, BY_HAND | {"kind": "drift"}


def of(fault, field, unusual, healthy):
    return cases.FAULTY[fault][2], [], field, unusual, cases.HEALTHY[healthy]


def validation(*steps, load=photo):
    return lambda: piped(load, *steps, length=8, first=100, shuffle=False)


def against(*steps, load=photo):
    return DRIFT | {"options": {"against": piped(load, *steps, length=8)}}


def flipped(pixels):
    return flip(pixels)[0]


def other_statistics(pixels):
    return (pixels - 0.45) / 0.26


SAME = validation(to_unit, normalise, chw)
TRAINING = against(flipped, to_unit, normalise, chw)
# check: (a faulty loader, its culprits, the field, what else differs from the usual, a healthy loader)
CASES = {
    "parted_targets": of("mask is not flipped", "mask", BY_HAND, "CutMix"),
    "mirrored_targets": of("masks are transposed", "mask", BY_HAND, "a step that lines the mask up"),
    "unswapped_sides": of("organs are not swapped", "mask", {"severity": "note"}, "eyes that are swapped"),
    "lost_targets": of("small crops", "mask", BY_HAND, "small holes"),
    "wrong_scaling": of("normalised twice", None, VALUES, "standardised twice"),
    "clipped_values": of("clipped", None, VALUES, "noise that is clipped"),
    "rescaled_masks": of("window on the mask", "label", BY_HAND, "smoothed labels"),
    "scrambled_pixels": of("reshaped", None, BY_HAND | {"kind": "layout"}, "stripes"),
    "bgr_order": of("BGR", None, {"kind": "values", "severity": "note"}, "RGB"),
    "augmented_validation": (validation(flipped, to_unit, normalise, chw), [], None, TRAINING, SAME),
    "preprocessing_drift": (validation(to_unit, other_statistics, chw), [], None, TRAINING, SAME),
    "label_crops": (
        validation(cases.zoom_on_mask, cases.served, load=cases.as_dict),
        [],
        "mask",
        against(cases.served, load=cases.as_dict),
        validation(cases.served, load=cases.as_dict),
    ),
}
