"""Checks of whether samples can be put together into batches."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
