"""The public functions, and `Report`."""
