"""A small still picture of the viewer, for notebooks that are read without a kernel."""

import io

from PIL import Image

from nbhelpers.ct.planes import Stack
from nbhelpers.ct.windows import Window

SIDE = 256


def still(views: list[tuple[Stack, int, Window]], plane: str, opacity: float) -> bytes:
    """A PNG with one tile for each (volume, slice, window)."""
    sheet = Image.new("RGB", (SIDE * len(views), SIDE))
    for column, (stack, index, window) in enumerate(views):
        tile = Image.fromarray(stack.picture(plane, index, window, opacity))
        extent = (tile.width, tile.height * stack.aspect(plane))
        width, height = (max(1, round(length * SIDE / max(extent))) for length in extent)
        corner = (column * SIDE + (SIDE - width) // 2, (SIDE - height) // 2)
        sheet.paste(tile.resize((width, height), Image.Resampling.BILINEAR), corner)
    file = io.BytesIO()
    sheet.convert("P", palette=Image.Palette.ADAPTIVE).save(file, "PNG")
    return file.getvalue()
