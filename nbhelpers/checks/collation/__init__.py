"""Checks of whether samples can be put together into batches."""

from nbhelpers.checks.collation import (
    bad_layout,
    deep_nesting,
    dropped_samples,
    empty_samples,
    failing_collate,
    last_batch_of_one,
    mixed_dtypes,
    odd_keys,
    odd_shapes,
    odd_types,
    ragged_shapes,
    single_item_batch,
    transposed_lists,
)

CHECKS = (
    bad_layout.CHECK,
    deep_nesting.CHECK,
    dropped_samples.CHECK,
    empty_samples.CHECK,
    failing_collate.CHECK,
    last_batch_of_one.CHECK,
    mixed_dtypes.CHECK,
    odd_keys.CHECK,
    odd_shapes.CHECK,
    odd_types.CHECK,
    ragged_shapes.CHECK,
    single_item_batch.CHECK,
    transposed_lists.CHECK,
)
