"""Sees each sample as loaded: what a reader returns, and what goes into a pipeline of transforms."""
