"""The explorer's widgets and their layout. It knows nothing of reports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ipywidgets as widgets

from nbhelpers.widgets.explorer.panel import Panel, StyledPanel
from nbhelpers.widgets.viewer import VolumeViewer

PLAY_MILLISECONDS = 700
_BUTTONS = {
    "first": ("", "fast-backward", "First batch"),
    "previous": ("", "chevron-left", "Previous batch"),
    "next": ("", "chevron-right", "Next batch"),
    "last": ("", "fast-forward", "Last batch"),
    "previous_failure": ("Previous failure", "", "The nearest earlier batch that fails or holds a culprit"),
    "next_failure": ("Next failure", "", "The nearest later batch that fails or holds a culprit"),
    "stop": ("Stop", "stop", "Stop the scan, and keep what it has found"),
}


class Page:
    def __init__(self, act: Callable[[str, Any], None]) -> None:
        self._act = act
        # Shared, because the browser builds a model for each one before it paints anything.
        self._layout, self._style = widgets.Layout(), widgets.ButtonStyle()
        panel = partial(Panel, on_act=act, layout=self._layout)
        self.verdict = StyledPanel("headline", act, self._layout)
        self.progress, self.error, self.strip = (panel(name) for name in ("progress", "alert", "strip"))
        self.table, self.outcome, self.shapes = (panel(name) for name in ("table", "outcome", "shapes"))
        self.title, self.cards, self.fields = (panel(name) for name in ("title", "pictures", "values"))
        self.steps, self.findings, self.repair = (panel(name) for name in ("steps", "findings", "repair"))
        self.coverage = panel("coverage")
        self.buttons = {name: self._button(name, *appearance) for name, appearance in _BUTTONS.items()}
        self.play = widgets.Play(max=2**30, interval=PLAY_MILLISECONDS, show_repeat=False, tooltip="Play to a failure")
        self.play.observe(lambda _: act("tick", 0), "value")
        self.batch, self.index = self._entry("batch"), self._entry("index")
        self.viewer = VolumeViewer(compact=True)
        self.viewer_box = self._box("volumes", self.viewer, own_layout=True)
        button = self.buttons
        stepper = self._box("stepper", button["first"], button["previous"], self.play, button["next"], button["last"])
        failures = self._box("stepper", button["previous_failure"], button["next_failure"])
        self.sample = self._box("sample", self.title, self.viewer_box, self.cards, self.fields, own_layout=True)
        self.columns = self._box("columns", self._box("side", self.outcome, self.shapes), self.sample)
        self.running = self._box("running", self.progress, button["stop"], own_layout=True)
        self.body = self._box(
            "body",
            self.strip,
            self._box("controls", stepper, failures, self._box("entries", self.batch, self.index)),
            self.error,
            self.table,
            self.columns,
            *(self.steps, self.findings, self.repair, self.coverage),
        )
        self.root = self._box("root", self.verdict, self.running, self.body, own_layout=True)
        for name in ("nbh-explorer", "nbx-waiting", "tex2jax_ignore", "mathjax_ignore"):
            self.root.add_class(name)
        show(self.viewer_box, False)

    def _box(self, name: str, *children: widgets.Widget, own_layout: bool = False) -> widgets.Box:
        return widgets.Box(
            children, _dom_classes=[f"nbx-{name}"], layout=widgets.Layout() if own_layout else self._layout
        )

    def _button(self, name: str, label: str, icon: str, hint: str) -> widgets.Button:
        button = widgets.Button(
            description=label,
            icon=icon,
            tooltip=hint,
            _dom_classes=[f"nbx-{name}"],
            layout=self._layout,
            style=self._style,
        )
        button.on_click(lambda _: self._act(name, 0))
        return button

    def _entry(self, name: str) -> widgets.Text:
        entry = widgets.Text(description=name, continuous_update=False, _dom_classes=[f"nbx-{name}-entry"])

        def entered(change: Any) -> None:
            # `fill` sets the placeholder too, so an equal value was not typed by the user.
            self._act("dismiss" if change.new == entry.placeholder else f"typed_{name}", change.new)

        entry.observe(entered, "value")
        return entry

    def close(self) -> None:
        for widget in list(_within(self.root)):
            parts = [widget.layout, getattr(widget, "style", None)]
            for each in filter(None, [widget, *parts]):
                each.close()


def fill(entry: widgets.Text, value: str) -> None:
    with entry.hold_sync():
        entry.placeholder = value
        entry.value = value


def show(widget: widgets.DOMWidget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"


def _within(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _within(child)
