"""Checks of classes, masks, boxes and tokens. Each looks only at the fields that have its role."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)
