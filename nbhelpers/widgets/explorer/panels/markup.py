"""The small pieces of HTML that the panels are built from."""

import base64
import io

from PIL import Image

from nbhelpers.model.records import Field
from nbhelpers.report.html import attribute, text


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


def image(picture: Image.Image, alt: str) -> str:
    """JPEG encodes several times faster, but it has no transparency and smears the edges of enlarged pixels."""
    file, encoding = io.BytesIO(), "png" if picture.mode == "RGBA" or picture.getcolors(64) else "jpeg"
    picture.save(file, encoding, quality=88, subsampling=0)
    return (
        f'<img alt="{attribute(alt)}" src="data:image/{encoding};base64,{base64.b64encode(file.getvalue()).decode()}">'
    )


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
    return f'<p class="nbx-quiet">{text(sentence)}</p>' if sentence else ""
