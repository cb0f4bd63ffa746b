"""Faults that show when the model or the loss gets a batch."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
