"""Copies within one loader, and leaks and drift between two."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
