"""Checks of the sampler, and of reading samples."""

from nbhelpers.checks.reading import (
    empty_epoch,
    failing_fetch,
    failing_sampler,
    hidden_errors,
    leaked_files,
    mismatched_files,
    missing_indices,
    mutating_read,
    narrow_sampler,
    reused_buffer,
    unreadable_samples,
    wrong_length,
)

CHECKS = (
    empty_epoch.CHECK,
    failing_fetch.CHECK,
    failing_sampler.CHECK,
    hidden_errors.CHECK,
    leaked_files.CHECK,
    mismatched_files.CHECK,
    missing_indices.CHECK,
    mutating_read.CHECK,
    narrow_sampler.CHECK,
    reused_buffer.CHECK,
    unreadable_samples.CHECK,
    wrong_length.CHECK,
)
