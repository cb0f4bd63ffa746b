"""Checks of CT scans."""

from nbhelpers.checks.ct import (
    loaded_masks,
    lost_spacing,
    mask_affines,
    misplaced_masks,
    negative_images,
    rescaled_slices,
    scan_geometry,
    slice_order,
    wrong_hu,
)

CHECKS = (
    loaded_masks.CHECK,
    lost_spacing.CHECK,
    mask_affines.CHECK,
    misplaced_masks.CHECK,
    negative_images.CHECK,
    rescaled_slices.CHECK,
    scan_geometry.CHECK,
    slice_order.CHECK,
    wrong_hu.CHECK,
)
