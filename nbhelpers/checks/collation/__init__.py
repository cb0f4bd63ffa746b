"""Checks of whether samples can be put together into batches."""
