"""Reads an explorer's panels, and uses its controls, without a browser."""

import base64
import html
import io
import re

import numpy as np
from PIL import Image


def markup(explorer, panel):
    return explorer.widget.html(panel)


def shown(explorer, panel):
    """The text of a panel, with a space between elements."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup(explorer, panel))).split())


def pictures(explorer, panel):
    found = re.findall(r'base64,([^"]*)', markup(explorer, panel))
    return [np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")).astype(int) for data in found]


def act(explorer, name, argument=0):
    explorer._session.act(name, str(argument))


def choose(explorer, panel, name, option):
    act(explorer, name, re.search(rf'<option value="(\d+)"[^>]*>{re.escape(option)}<', markup(explorer, panel))[1])


def click(explorer, panel, hint):
    act(explorer, *re.search(rf'data-act="(\w+)" data-arg="([^"]*)" title="{hint}', markup(explorer, panel)).groups())
