"""A widget that still works after it has missed the two seconds that anywidget gives it to start."""

import uuid
from importlib.resources import files
from typing import Any

import anywidget
import traitlets

_SHARED = ("recovery.js", "keys.js", "static_copy.js")
SCRIPT = "".join((files(__package__) / name).read_text(encoding="utf-8") for name in _SHARED)
"""Goes before the widget's own script, whose `initialize` must call `recoverFromMissedStart(model)`."""


class RecoveringWidget(anywidget.AnyWidget):
    _own_id = traitlets.Unicode(help="The model's id, which anywidget does not tell the script").tag(sync=True)
    _copy_request = traitlets.Unicode(help="Changes when the notebook is about to be saved").tag(sync=True)
    _copy_answer = traitlets.Dict(help="The static copy, as of the last request").tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        model_id = uuid.uuid4().hex
        super().__init__(model_id=model_id, _own_id=model_id, **traits)

    @property
    def model_id(self) -> str:
        """Lasts past `close()`. Or else a box with this widget in it would keep a reopened tab from restoring any."""
        return self._own_id
