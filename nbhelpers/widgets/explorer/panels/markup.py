"""The controls and headings that the panels are built from."""

from nbhelpers.plots.markup import tooltip
from nbhelpers.report.html import attribute


def button(content: str, act: str, arg: object = 0, classes: str = "", hint: str = "", **aria: str | bool) -> str:
    """A click sends `act` and `arg` to the kernel. `content` is markup; `hint` and the ARIA attributes are text."""
    states = "".join(
        f' aria-{name}="{str(value).lower() if isinstance(value, bool) else attribute(value)}"'
        for name, value in aria.items()
    )
    return f'<button class="{classes}" data-act="{act}" data-arg="{arg}"{tooltip(hint)}{states}>{content}</button>'


def menu(label: str, act: str, options: dict[int, str], chosen: int) -> str:
    """Choosing an option sends `act` and the option's number."""
    items = "".join(
        f'<option value="{number}"{" selected" * (number == chosen)}>{attribute(name[:60])}</option>'
        for number, name in options.items()
    )
    return f'<label>{label} <select data-act="{act}">{items}</select></label>'


def slot(name: str) -> str:
    """The place of another panel inside this one."""
    return f'<div data-slot="{name}"></div>'


def heading(title: str, aside: str = "") -> str:
    """Both are markup."""
    return f'<div class="nbx-heading"><strong>{title}</strong><span>{aside}</span></div>'
