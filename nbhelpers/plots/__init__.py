"""Matplotlib figures. They leave pyplot's state alone, and show in a notebook as a cell's last line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbhelpers.plots.drawing import draws
    from nbhelpers.plots.overview import epoch, shapes
    from nbhelpers.plots.padding import padding_waste
    from nbhelpers.plots.profiles import profile
    from nbhelpers.plots.samples import batch, neighbours, sample
    from nbhelpers.plots.volumes import hu_histogram, montage, volume_slice

__all__ = [
    "batch",
    "draws",
    "epoch",
    "hu_histogram",
    "montage",
    "neighbours",
    "padding_waste",
    "profile",
    "sample",
    "shapes",
    "volume_slice",
]

# Imported on first use: the explorer shares this package's data modules, and should not wait for matplotlib.
_MODULES = {
    "batch": "samples",
    "draws": "drawing",
    "epoch": "overview",
    "hu_histogram": "volumes",
    "montage": "volumes",
    "neighbours": "samples",
    "padding_waste": "padding",
    "profile": "profiles",
    "sample": "samples",
    "shapes": "overview",
    "volume_slice": "volumes",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
