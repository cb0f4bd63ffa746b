"""Copies within one loader, and leaks and drift between two."""
