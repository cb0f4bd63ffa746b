"""The `nbhelpers` command."""

from nbhelpers.cli.command import main

__all__ = ["main"]
