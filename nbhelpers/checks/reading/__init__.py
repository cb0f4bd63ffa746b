"""Checks of the sampler, and of reading samples."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
