"""Find the sample that breaks a PyTorch DataLoader, see it, and repair the loader."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbhelpers import examples, fixes, plots
    from nbhelpers.api.postmortem import why
    from nbhelpers.api.repair import NoFix
    from nbhelpers.api.report import Report, diagnose
    from nbhelpers.api.tuning import tune
    from nbhelpers.api.watching import watch
    from nbhelpers.ct.folder import VolumeFolder
    from nbhelpers.ct.read import read_volume
    from nbhelpers.ct.volume import VolumeError
    from nbhelpers.widgets.explorer import explore
    from nbhelpers.widgets.viewer import view_volume

__version__ = "0.1.0"
__all__ = [
    "NoFix",
    "Report",
    "VolumeError",
    "VolumeFolder",
    "diagnose",
    "examples",
    "explore",
    "fixes",
    "plots",
    "read_volume",
    "tune",
    "view_volume",
    "watch",
    "why",
]

# Imported on first use, so that a script and each of its spawned workers pay only for what they call.
_LAZY = {
    "NoFix": "api.repair",
    "Report": "api.report",
    "VolumeError": "ct.volume",
    "diagnose": "api.report",
    "tune": "api.tuning",
    "watch": "api.watching",
    "why": "api.postmortem",
    "VolumeFolder": "ct.folder",
    "explore": "widgets.explorer",
    "read_volume": "ct.read",
    "view_volume": "widgets.viewer",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
