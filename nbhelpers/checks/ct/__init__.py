"""The subject of CT scans."""

from nbhelpers.checks.ct import (
    answers,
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
from nbhelpers.checks.ct.measures import HU
from nbhelpers.checks.subjects import Subject

_CHECKS = (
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
SUBJECT = Subject(
    _CHECKS,
    dataset_at=answers.folder_of_scans,
    background=answers.air_if_in_hu,
    scans=answers.scans,
    sources=answers.series,
    measurements=answers.spacings,
    coded_measures=[HU.name],
    needs_viewer=answers.is_ct,
    with_geometry=answers.with_spacing,
)
