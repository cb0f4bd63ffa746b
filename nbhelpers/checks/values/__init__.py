"""Checks of the numbers in samples and batches."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
