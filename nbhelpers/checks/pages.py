"""Each check's page: its section in the README.md of its package."""

import re
from pathlib import Path

from nbhelpers.checks import CHECKS
from nbhelpers.checks.selection import nearest
from nbhelpers.model import words


def page_of(name: str) -> str:
    """For a kind, the names of its checks."""
    if name in CHECKS:
        text = "".join(page.read_text("utf-8") for page in Path(__file__).parent.glob("*/README.md"))
        return next(each for each in re.split(r"(?m)^(?=##? [`A-Z])", text) if each.startswith(f"## `{name}`")).strip()
    if of_kind := sorted(each.name for each in CHECKS.values() if name in each.kinds):
        return f"{name} is a kind of finding. Its checks are {words.listed(of_kind, len(of_kind))}."
    raise ValueError(f"There is no check {name!r}. Did you mean {nearest(name, CHECKS)!r}?")
