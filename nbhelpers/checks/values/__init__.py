"""Checks of the numbers in samples and batches."""

from nbhelpers.checks.values import blank_inputs, nonfinite_values, off_scale, unexpected_values, unmet_expectation

CHECKS = (blank_inputs.CHECK, nonfinite_values.CHECK, off_scale.CHECK, unexpected_values.CHECK, unmet_expectation.CHECK)
