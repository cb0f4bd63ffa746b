"""Checks of what the ranks of a distributed run get together."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
