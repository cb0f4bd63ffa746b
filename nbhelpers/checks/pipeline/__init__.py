"""Faults of the pipeline, which every sample shares: targets that lose their picture, and values that are spoilt."""

from nbhelpers.checks.pipeline import (
    augmented_validation,
    bgr_order,
    clipped_values,
    label_crops,
    lost_targets,
    mirrored_targets,
    parted_targets,
    preprocessing_drift,
    rescaled_masks,
    scrambled_pixels,
    unswapped_sides,
    wrong_scaling,
)

_MODULES = (
    augmented_validation,
    bgr_order,
    clipped_values,
    label_crops,
    lost_targets,
    mirrored_targets,
    parted_targets,
    preprocessing_drift,
    rescaled_masks,
    scrambled_pixels,
    unswapped_sides,
    wrong_scaling,
)
CHECKS = [module.CHECK for module in _MODULES]
