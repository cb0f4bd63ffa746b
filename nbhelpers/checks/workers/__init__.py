"""Checks of faults that come with worker processes."""
