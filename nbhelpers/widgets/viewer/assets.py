"""The viewer's JavaScript and CSS as single strings, which is how anywidget takes them."""

import re
from importlib.resources import files

from nbhelpers.widgets import recovery

# Each module comes after those it imports. They end up in one scope, so top-level names must be unique.
MODULES = ("dom", "state", "frames", "paint", "gestures", "pane", "histogram", "toolbar", "column", "main")


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def script() -> str:
    joined = "\n".join(_read(f"{module}.js") for module in MODULES)
    return recovery.SCRIPT + re.sub(r"^import .*\n|^export (?!default)", "", joined, flags=re.MULTILINE)


def stylesheet() -> str:
    return _read("viewer.css")
