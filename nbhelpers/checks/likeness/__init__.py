"""Near copies, within one loader and between two."""

from nbhelpers.checks.likeness import near_copies, near_leaks

CHECKS = (near_copies.CHECK, near_leaks.CHECK)
