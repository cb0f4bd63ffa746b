"""Checks of the columns of a table, and of windows in time."""

from nbhelpers.checks.tables import column_drift, idle_columns, missing_codes, overlapping_windows, target_column

CHECKS = (column_drift.CHECK, idle_columns.CHECK, missing_codes.CHECK, overlapping_windows.CHECK, target_column.CHECK)
