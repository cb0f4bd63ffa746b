"""Checks of the sampler, and of reading samples."""
