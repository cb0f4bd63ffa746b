"""Checks of classes, masks, boxes and tokens. Each looks only at the fields that have its role."""

from nbhelpers.checks.labels import (
    blurred_masks,
    box_label_counts,
    boxes_outside,
    divided_masks,
    empty_box_lists,
    empty_masks,
    flat_boxes,
    ignored_labels,
    mask_sizes,
    masks_of_255,
    ordered_classes,
    single_class,
    stray_classes,
    stray_mask_values,
)

CHECKS = (
    blurred_masks.CHECK,
    box_label_counts.CHECK,
    boxes_outside.CHECK,
    divided_masks.CHECK,
    empty_box_lists.CHECK,
    empty_masks.CHECK,
    flat_boxes.CHECK,
    ignored_labels.CHECK,
    mask_sizes.CHECK,
    masks_of_255.CHECK,
    ordered_classes.CHECK,
    single_class.CHECK,
    stray_classes.CHECK,
    stray_mask_values.CHECK,
)
