"""Measures a few samples in several draws and after each step. The checks beside this package judge the records."""
