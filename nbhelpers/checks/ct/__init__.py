"""Checks of CT scans."""
