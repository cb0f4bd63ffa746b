"""The explorer's widget: named panels of HTML, kept the same in the browser. It knows nothing of reports."""

import itertools
import threading
from importlib.resources import files
from typing import Any, Protocol

import traitlets

from nbhelpers.plots import cards
from nbhelpers.widgets import recovery
from nbhelpers.widgets.explorer.panels.markup import slot
from nbhelpers.widgets.viewer import VolumeViewer

_STATIC = files(__package__) / "static"


def _slots(names: str) -> str:
    return "".join(map(slot, names.split()))


def root_html(draws_first: bool = False) -> str:
    """The order of the panels: the verdict and the next step, then the views. An empty panel takes no room."""
    draws = _slots("steps draws")
    return (
        _slots("progress headline findings repair")
        + draws * draws_first
        + _slots("tabs strip controls profile listing alert table gallery")
        + f'<div class="nbx-columns"><div class="nbx-sample">{_slots("title pictures neighbours values")}</div>'
        + f'<div class="nbx-side">{_slots("outcome shapes")}</div></div>'
        + draws * (not draws_first)
        + _slots("coverage")
    )


class Listener(Protocol):
    def act(self, name: str, argument: str) -> None:
        """The user has used a control."""

    def is_busy(self) -> bool:
        """Whether panels may yet change by themselves."""

    def on_pause(self) -> None:
        """Nothing has been sent or clicked for a moment."""


class Page(recovery.RecoveringWidget):
    """Changes are sent at once. Some front ends drop what a background thread sends, so the browser asks as well.

    Each panel has a serial number. The browser asks with those that it has, and is sent the panels that are newer.
    """

    _esm = recovery.SCRIPT + (_STATIC / "page.js").read_text(encoding="utf-8")
    _css = cards.STYLE + (_STATIC / "explorer.css").read_text(encoding="utf-8")
    _viewer_id = traitlets.Unicode().tag(sync=True)

    has_asked = False

    def __init__(self, listener: Listener) -> None:
        self.viewer = VolumeViewer(compact=True)
        super().__init__(_viewer_id=self.viewer.model_id)
        self._listener, self._lock, self._serials = listener, threading.Lock(), itertools.count(1)
        self._panels = {"root": (next(self._serials), root_html())}
        self.on_msg(self._receive)

    def html(self, name: str) -> str:
        return self._panels.get(name, (0, ""))[1]

    def show(self, **panels: str) -> None:
        with self._lock:
            changed = {name: (next(self._serials), html) for name, html in panels.items() if html != self.html(name)}
            self._panels |= changed
            if changed:
                self.send({"panels": changed})

    def send_all(self) -> None:
        """So that the first paint needs no answer from a kernel that may be busy."""
        with self._lock:
            self.send({"panels": self._panels})

    def prompt(self) -> None:
        """Have the browser ask at its next pause."""
        self.send({"panels": {}})

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        if "act" in message:
            self._listener.act(message["act"], message["arg"])
            return
        self.has_asked = True
        busy = self._listener.is_busy()  # first, so that the panels are no older than this
        with self._lock:
            missed = {name: panel for name, panel in self._panels.items() if panel[0] > message["has"].get(name, 0)}
            self.send({"panels": missed, "busy": busy})
        self.viewer.resend_background_updates()
        self._listener.on_pause()

    def close(self) -> None:
        if self.comm is not None:
            super().close()
            self.layout.close()
            self.viewer.close()

    def __repr__(self) -> str:
        return "Explorer.widget"
