"""A piece of HTML that reports its clicks, and the small parts that such HTML is built from."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from ipywidgets import Layout

from nbhelpers.model.records import Field
from nbhelpers.report.html import STYLE, attribute, text

_STATIC = files(__package__) / "static"


class Panel(anywidget.AnyWidget):
    """A click on an element with `data-act` calls `on_act` with that name and the number in `data-arg`."""

    _esm = (_STATIC / "panel.js").read_text(encoding="utf-8")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, name: str, on_act: Callable[[str, int], None], layout: Layout) -> None:
        super().__init__(_dom_classes=["nbx-panel", f"nbx-{name}"], layout=layout)

        def receive(_: Any, message: dict[str, Any], buffers: Any) -> None:
            on_act(message["act"], message["arg"])

        self.on_msg(receive)


class StyledPanel(Panel):
    """Brings the stylesheet for the whole explorer."""

    _css = STYLE + (_STATIC / "explorer.css").read_text(encoding="utf-8")


def button(label: str, act: str, arg: int = 0, classes: str = "", hint: str = "") -> str:
    """`label` is markup; `hint` is text."""
    return f'<button class="{classes}" data-act="{act}" data-arg="{arg}"{tooltip(hint)}>{label}</button>'


def tooltip(hint: str) -> str:
    return f' title="{attribute(hint)}"' if hint else ""


def shortened(value: object, most: int) -> str:
    """Escaped, and with its middle left out if it is long. Pointing at it shows more."""
    whole = str(value)
    if len(whole) <= most:
        return text(whole)
    return f"<span{tooltip(whole[:2000])}>{text(whole[: most // 2])}…{text(whole[-(most // 2) :])}</span>"


def field_name(field: Field, most: int = 24) -> str:
    return "sample" if field is None else "field " * field.isdigit() + shortened(field, most)


def heading(title: str, aside: str = "") -> str:
    """Both are markup."""
    return f'<div class="nbx-heading"><strong>{title}</strong><span>{aside}</span></div>'


def quiet(sentence: str) -> str:
    return f'<p class="nbx-quiet">{text(sentence)}</p>'
