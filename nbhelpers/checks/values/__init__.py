"""Checks of the numbers in samples and batches."""
