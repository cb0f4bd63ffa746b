"""One file for each check. This is the one list of them."""

from nbhelpers.checks.base import Check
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
from nbhelpers.checks.ct import scan_geometry, wrong_hu
from nbhelpers.checks.reading import (
    empty_epoch,
    failing_fetch,
    failing_sampler,
    hidden_errors,
    leaked_files,
    missing_indices,
    mutating_read,
    narrow_sampler,
    reused_buffer,
    unreadable_samples,
    wrong_length,
)
from nbhelpers.checks.values import nonfinite_values, off_scale, unmet_expectation
from nbhelpers.checks.workers import (
    attached_gradients,
    cloned_random_state,
    failing_workers,
    repeated_stream,
    shared_file,
)

# Causes come before their effects: a finding absorbs later ones that it explains.
_MODULES = (
    failing_sampler,
    empty_epoch,
    missing_indices,
    leaked_files,
    unreadable_samples,
    failing_fetch,
    hidden_errors,
    deep_nesting,
    failing_collate,
    dropped_samples,
    odd_types,
    odd_keys,
    empty_samples,
    odd_shapes,
    ragged_shapes,
    bad_layout,
    mixed_dtypes,
    attached_gradients,
    shared_file,
    failing_workers,
    reused_buffer,
    mutating_read,
    repeated_stream,
    cloned_random_state,
    narrow_sampler,
    wrong_length,
    nonfinite_values,
    wrong_hu,
    off_scale,
    scan_geometry,
    unmet_expectation,
    transposed_lists,
    single_item_batch,
    last_batch_of_one,
)
CHECKS: dict[str, Check] = {module.CHECK.name: module.CHECK for module in _MODULES}
