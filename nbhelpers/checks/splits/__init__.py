"""Copies within one loader, and leaks and drift between two."""

from nbhelpers.checks.splits import copies, form_drift, leaks, scale_drift, unseen_classes

CHECKS = (copies.CHECK, form_drift.CHECK, leaks.CHECK, scale_drift.CHECK, unseen_classes.CHECK)
