"""Checks of faults that come with worker processes."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
