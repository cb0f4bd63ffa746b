"""Faults of the pipeline, which every sample shares: targets that lose their picture, and values that are spoilt."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
