"""Runs the loader's real workers, for their faults and their speed."""
