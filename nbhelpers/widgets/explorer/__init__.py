"""The explorer: step through a loader's batches and see the sample that breaks it."""

from nbhelpers.widgets.explorer.explorer import Explorer, explore

__all__ = ["Explorer", "explore"]
