"""Checks of the columns of a table, and of windows in time."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
