"""Reads a loader in supervised processes and keeps measurements of what it read."""
