"""Faults that show when the model or the loss gets a batch."""

from nbhelpers.checks.model import failing_step, refused_batch

CHECKS = (failing_step.CHECK, refused_batch.CHECK)
