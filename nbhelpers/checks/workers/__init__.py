"""Checks of faults that come with worker processes."""

from nbhelpers.checks.workers import (
    attached_gradients,
    cloned_random_state,
    failing_workers,
    machine_limits,
    repeated_stream,
    shared_file,
)

CHECKS = (
    attached_gradients.CHECK,
    cloned_random_state.CHECK,
    failing_workers.CHECK,
    machine_limits.CHECK,
    repeated_stream.CHECK,
    shared_file.CHECK,
)
