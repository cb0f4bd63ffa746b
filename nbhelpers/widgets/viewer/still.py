"""A still picture of what the viewer shows, for notebooks that are read without a kernel."""

import base64
import io
from html import escape
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from nbhelpers.ct.planes import PLANES, Stack
from nbhelpers.ct.windows import Window
from nbhelpers.widgets.viewer.controls import Controls
from nbhelpers.widgets.viewer.scene import MOST_BYTES_CUT_EAGERLY, Scene, summary

SIDE = 320  # pixels of the large plane; the small planes have half as many
SHARP_FROM = 8  # pixels to a voxel, from which voxels are drawn as squares, as in pane.js


class _View(NamedTuple):
    stack: Stack
    voxel: tuple[int, ...]
    window: Window
    planes: list[str]  # the large one first

    def slice_name(self, plane: str) -> str:
        through = PLANES[plane].through
        return f"{plane} slice {self.voxel[through]} of {self.stack.voxels.shape[through]}"


def still_bundle(scene: Scene, controls: Controls) -> dict[str, str]:
    """The picture and its captions, as a MIME bundle."""
    views, captions, alts = [], [], []
    for slot, (source, stack) in enumerate(zip(scene.sources, scene.stacks, strict=True)):
        about = summary(stack)
        if not stack.problem:
            window = (controls.compare_window if slot else None) or controls.window
            view = _View(stack, controls.voxel_in(slot), window, _planes(stack, controls))
            shown = f"{view.slice_name(view.planes[0])}, window {window}"
            about += f"; {shown}"
            views.append(view)
            alts.append(f"{source.caption or 'Volume'}: {shown}")
        lines = [f"{source.caption}: {about}" if source.caption else about, stack.problem, *stack.notes]
        captions += [f"<div>{escape(line)}</div>" for line in lines if line]
    if not views:
        return {"text/html": "".join(captions)}
    png = base64.b64encode(_sheet(views, controls)).decode()
    image = f'<img alt="{escape(". ".join(alts))}" style="max-width: 100%" src="data:image/png;base64,{png}">'
    return {"text/html": image + "".join(captions), "image/png": png}  # the PNG is for exports that take no HTML


def _planes(stack: Stack, controls: Controls) -> list[str]:
    voxels = stack.voxels
    if len(voxels) == 1:
        return ["axial"]
    if controls.compact or (isinstance(voxels, np.memmap) and voxels.nbytes > MOST_BYTES_CUT_EAGERLY):
        return [controls.plane]
    return sorted(PLANES, key=lambda plane: plane != controls.plane)


def _sheet(views: list[_View], controls: Controls) -> bytes:
    tiles, left = [], 0
    for view in views:
        large, *small = view.planes
        tiles.append((_tile(view, large, SIDE, controls), (left, 0)))
        for row, plane in enumerate(small):
            tiles.append((_tile(view, plane, SIDE // 2, controls), (left + SIDE, row * SIDE // 2)))
        left += SIDE + SIDE // 2 * bool(small)
    sheet = Image.new("RGB", (left, SIDE))
    for tile, corner in tiles:
        sheet.paste(tile, corner)
    file = io.BytesIO()
    is_grey = not np.ptp(np.asarray(sheet), axis=2).any()
    (sheet.convert("L") if is_grey else sheet).save(file, "PNG")  # a palette would tint greys with the mask's colours
    return file.getvalue()


def _tile(view: _View, plane: str, side: int, controls: Controls) -> Image.Image:
    """One plane, fitted, zoomed and panned as `place` in pane.js does it."""
    through, down, across, sides = PLANES[plane]
    picture = Image.fromarray(view.stack.picture(plane, view.voxel[through], view.window, controls.mask_opacity))
    extent = np.array([picture.width, picture.height * view.stack.aspect(plane)])
    size = extent * controls.zoom * side / extent.max()
    centre = 0.5 + np.array([controls.pan[across], controls.pan[down] * (-1 if down == 0 else 1)])
    corner = side / 2 - centre * size
    start, stop = corner.clip(0, side).round(), (corner + size).clip(0, side).round()
    part = (np.array([start, stop]) - corner) / size
    visible = picture.resize(
        tuple(np.maximum(stop - start, 1).astype(int).tolist()),
        Image.Resampling.NEAREST if size[0] / picture.width >= SHARP_FROM else Image.Resampling.BILINEAR,
        box=tuple((part.clip(0, 1) * picture.size).ravel().tolist()),
    )
    tile = Image.new("RGB", (side, side))
    tile.paste(visible, tuple(start.astype(int).tolist()))
    if view.stack.oriented:
        near, middle, far = 3, side // 2 - 4, side - 13
        for letter, place in zip(sides, [(near, middle), (far, middle), (middle, near), (middle, far)], strict=True):
            ImageDraw.Draw(tile).text(place, letter, "white", stroke_width=1, stroke_fill="black")
    return tile
