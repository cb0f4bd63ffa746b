"""Still pictures of a volume: one slice, a montage, and a histogram of its values."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from nbhelpers.ct.planes import Stack, check_index, open_stack, plane_named
from nbhelpers.ct.windows import TISSUES, WindowLike
from nbhelpers.plots.canvas import canvas, explain
from nbhelpers.plots.previews import window_text

MOST_TILES = 256
TILE_PIXELS = 512  # larger slices are downsampled in a montage
TISSUE_COLOURS = {"air": "#90a4ae", "lung": "#4db6ac", "fat": "#fbc02d", "soft": "#e57373", "bone": "#a1887f"}


def volume_slice(
    scan: Any,
    window: WindowLike | None = None,
    mask: Any = None,
    *,
    index: int | None = None,
    plane: str = "axial",
    ax: Axes | None = None,
    **reading: Any,
) -> Figure:
    """Draw one slice, by default the middle one. `reading` takes `view_volume`'s options, such as `axes`."""
    stack, (through, _, _, sides) = open_stack(scan, mask, **reading), plane_named(plane)
    figure, ax = canvas(ax, (4.5, 4.7))
    if stack.problem:
        return explain(figure, ax, stack.problem)
    count = stack.voxels.shape[through]
    index = count // 2 if index is None else check_index(index, count, f"{plane} slice")
    shown = stack.scale.window_for(window)
    ax.imshow(stack.picture(plane, index, shown), aspect=stack.aspect(plane))
    ax.set_axis_off()
    ax.set_title(f"{plane} slice {index} of {count}, {window_text(stack, shown)}", fontsize=10)
    if stack.oriented:
        for side, place in zip(sides, [(0.03, 0.5), (0.97, 0.5), (0.5, 0.96), (0.5, 0.04)], strict=True):
            _stamp(ax, side, place, xycoords="axes fraction", ha="center", va="center")
    _footnote(ax, stack)
    return figure


def montage(
    scan: Any,
    window: WindowLike | None = None,
    mask: Any = None,
    *,
    count: int = 12,
    columns: int | None = None,
    plane: str = "axial",
    ax: Axes | None = None,
    **reading: Any,
) -> Figure:
    """Draw `count` evenly spaced slices in a grid, each with its number. `reading` is as in `volume_slice`."""
    if not 1 <= count <= MOST_TILES or (columns is not None and columns < 1):
        raise ValueError(f"A montage has 1 to {MOST_TILES} slices in 1 or more columns, not {count=} and {columns=}.")
    stack, (through, _, _, sides) = open_stack(scan, mask, **reading), plane_named(plane)
    if stack.problem:
        return explain(*canvas(ax, (4.5, 2)), stack.problem)
    total, shown = stack.voxels.shape[through], stack.scale.window_for(window)
    count = min(count, total)
    columns = min(columns or math.ceil(math.sqrt(count)), count)
    indices = [(2 * tile + 1) * total // (2 * count) for tile in range(count)]
    sheet, corners = _tile([_downsampled(stack.picture(plane, index, shown)) for index in indices], columns)

    width = min(8, 3 * columns)
    height = width * stack.aspect(plane) * sheet.shape[0] / sheet.shape[1]
    figure, ax = canvas(ax, (width, min(max(height, 1), 10) + 0.4))
    ax.imshow(sheet, aspect=stack.aspect(plane))
    ax.set_axis_off()
    for index, corner in zip(indices, corners, strict=True):
        _stamp(ax, str(index), corner, xytext=(3, -3), textcoords="offset points", va="top")
    left = {"R": ", patient's right on the left", "A": ", front on the left"}[sides[0]] if stack.oriented else ""
    ax.set_title(f"{count} of {total} {plane} slices, {window_text(stack, shown)}{left}", fontsize=10, wrap=True)
    _footnote(ax, stack)
    return figure


def hu_histogram(scan: Any, window: WindowLike | None = None, *, ax: Axes | None = None, **reading: Any) -> Figure:
    """Draw a sample of the values on a log scale, with `window` and, if they are HU, the tissue ranges marked."""
    stack = open_stack(scan, **reading)
    figure, ax = canvas(ax, (7, 2.8))
    if stack.problem or not stack.scale.values.size:
        return explain(figure, ax, stack.problem or "No finite value was found: the voxels are NaN or infinite.")
    counts, edges = stack.scale.histogram()
    ax.stairs(100 * counts / counts.sum(), edges, fill=True, color="0.45", zorder=2)
    ax.set(xlim=(edges[0], edges[-1]), yscale="log", ylabel="% of voxels")
    ax.set_xlabel("HU" if stack.scale.hu else "value")
    ax.spines[["top", "right"]].set_visible(False)
    if stack.scale.hu:
        _mark_tissues(ax, edges[-1])
    if window is not None:
        width, level = shown = stack.scale.window_for(window)
        style: dict[str, Any] = {"facecolor": ("#1976d2", 0.25), "edgecolor": "#1976d2", "zorder": 3}
        band = ax.axvspan(level - width / 2, level + width / 2, label=window_text(stack, shown), **style)
        ax.legend(handles=[band], loc="upper right", frameon=False, fontsize=9)
    _footnote(ax, stack, below=38)
    return figure


def _footnote(ax: Axes, stack: Stack, below: int = 4) -> None:
    if stack.notes:
        text = "\n".join(textwrap.fill(note, 70) for note in stack.notes)
        place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, -below), "textcoords": "offset points"}
        ax.annotate(text, (0, 0), va="top", fontsize=8, color="#b45309", parse_math=False, **place)


def _stamp(ax: Axes, text: str, place: tuple[float, float], **options: Any) -> None:
    ax.annotate(
        text, place, color="white", fontsize=9, path_effects=[withStroke(linewidth=2, foreground="k")], **options
    )


def _mark_tissues(ax: Axes, end: float) -> None:
    for name, (low, high) in TISSUES.items():
        ax.axvspan(low, min(high, end), color=TISSUE_COLOURS[name], alpha=0.18, linewidth=0)
        ax.text((low + min(high, end)) / 2, 1.02, name, ha="center", fontsize=8, transform=ax.get_xaxis_transform())


def _downsampled(picture: np.ndarray) -> np.ndarray:
    step = math.ceil(max(picture.shape) / TILE_PIXELS)
    return picture[::step, ::step].copy()


def _tile(pictures: list[np.ndarray], columns: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Lay pictures out in rows; return the sheet and each one's top left corner as (x, y)."""
    height, width, _ = pictures[0].shape
    sheet = np.zeros((math.ceil(len(pictures) / columns) * height, columns * width, 3), np.uint8)
    corners = [(tile % columns * width, tile // columns * height) for tile in range(len(pictures))]
    for picture, (x, y) in zip(pictures, corners, strict=True):
        sheet[y : y + height, x : x + width] = picture
    return sheet, corners
