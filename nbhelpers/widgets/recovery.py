"""A widget that still works after it has missed the two seconds that anywidget gives it to start."""

import uuid
from importlib.resources import files
from typing import Any

import anywidget
import traitlets

SCRIPT = "".join((files(__package__) / name).read_text(encoding="utf-8") for name in ("recovery.js", "keys.js"))
"""Goes before the widget's own script, whose `initialize` must call `recoverFromMissedStart(model)`."""


class RecoveringWidget(anywidget.AnyWidget):
    _own_id = traitlets.Unicode(help="The model's id, which anywidget does not tell the script").tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        model_id = uuid.uuid4().hex
        super().__init__(model_id=model_id, _own_id=model_id, **traits)
