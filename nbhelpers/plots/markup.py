"""Small pieces of HTML for pictures and their captions."""

import io

from PIL import Image

from nbhelpers.model.records import Field
from nbhelpers.report.html import attribute, data_url, text


def image(picture: Image.Image, alt: str) -> str:
    """JPEG encodes several times faster, but it has no transparency and smears the edges of enlarged pixels."""
    file, encoding = io.BytesIO(), "png" if picture.mode == "RGBA" or picture.getcolors(64) else "jpeg"
    picture.save(file, encoding, quality=88, subsampling=0)
    return f'<img alt="{attribute(alt)}" src="{data_url(file.getvalue(), encoding)}">'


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


def quiet(sentence: str) -> str:
    return f'<p class="nbx-quiet">{text(sentence)}</p>' if sentence else ""
