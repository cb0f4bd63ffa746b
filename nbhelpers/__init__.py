"""Find the sample that breaks a PyTorch DataLoader, see it, and repair the loader."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Imported on first use, so that headless use loads no widget library.
    if name == "view_volume":
        from nbhelpers.widgets.viewer import view_volume

        return view_volume
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
