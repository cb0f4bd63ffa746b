"""Copies within one loader, and leaks and drift between two."""

from nbhelpers.checks.splits import copies, form_drift, leaks, one_input, scale_drift, shifted_classes, unseen_classes

CHECKS = (
    copies.CHECK,
    form_drift.CHECK,
    leaks.CHECK,
    one_input.CHECK,
    scale_drift.CHECK,
    shifted_classes.CHECK,
    unseen_classes.CHECK,
)
