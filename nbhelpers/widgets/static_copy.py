"""A widget's static copy: what a notebook shows in the widget's place when it is opened without its kernel."""

import threading
import uuid
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

from nbhelpers.widgets.recovery import RecoveringWidget

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

# Exactly one of the two outputs shows. Without its kernel, the widget's output would read "model not found".
# The style is part of the copy, because a widget's own stylesheet is not saved in the notebook.
_STYLE = (
    "<style>"
    ".jp-OutputArea-child:has(.nbh-live) + .jp-OutputArea-child:has(.nbh-saved),"
    ".jp-OutputArea-child:not(:has(.nbh-live)):has(+ .jp-OutputArea-child .nbh-saved)"
    "{display: none}"
    "</style>"
)


class StaticCopy:
    """Displays a widget, then a second output that is saved with the notebook and kept up to date.

    `render` returns the copy as a MIME bundle with "text/html" and "text/plain". The widget must draw an element
    with the CSS class `nbh-live`: the copy shows until that element exists. static_copy.js is the browser's half.
    """

    def __init__(self, render: Callable[[], dict[str, str]]) -> None:
        self._render = render
        self._display_id = uuid.uuid4().hex
        self._shown: dict[str, str] | None = None
        self._scheduled = False
        self._lock = threading.Lock()

    def serve(self, widget: RecoveringWidget) -> None:
        """Answer the browser when it asks for the copy. A widget that may be put in a box must call this itself."""
        widget.observe(self._answer, "_copy_request")  # observing twice has no further effect

    def _answer(self, change: Any) -> None:
        bare = self._render()
        self._update(_styled(bare))
        answer = {"request": change.new, "bundle": _styled(bare), "html": bare["text/html"]}
        change.owner.set_trait("_copy_answer", answer)

    def display(self, widget: RecoveringWidget) -> None:
        """Call this from `_ipython_display_`. A closed widget shows only its copy."""
        # The text is empty, or it would be a stray line above the copy in an export or an untrusted notebook.
        live: dict[str, object] = {"text/plain": ""}
        if widget.comm is not None:
            live[WIDGET_VIEW] = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
            self.serve(widget)
        display(live, raw=True)
        self._shown = _styled(self._render())
        display(self._shown, raw=True, display_id=self._display_id)

    def refresh(self) -> None:
        """Update the copy now, if it is on display and has changed."""
        if self._shown is not None:
            self._update(_styled(self._render()))

    def _update(self, latest: dict[str, str]) -> None:
        if self._shown not in (None, latest):
            self._shown = latest
            update_display(latest, raw=True, display_id=self._display_id)

    def refresh_soon(self) -> None:
        """Update the copy when the running cell or widget callback ends, so that many changes cost one update."""
        shell = get_ipython()
        with self._lock:
            if shell is not None and self._shown is not None and not self._scheduled:
                self._scheduled = True
                shell.events.register("post_execute", self.flush)

    def flush(self) -> None:
        """Make the update that `refresh_soon` asked for, if there is one."""
        with self._lock:
            if not self._scheduled or (shell := get_ipython()) is None:
                return
            self._scheduled = False
            shell.events.unregister("post_execute", self.flush)
        self.refresh()


def _styled(bundle: dict[str, str]) -> dict[str, str]:
    return bundle | {"text/html": f'<div class="nbh-saved">{_STYLE}{bundle["text/html"]}</div>'}
