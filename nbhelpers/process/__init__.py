"""Runs jobs in supervised processes. It knows nothing of samples."""
