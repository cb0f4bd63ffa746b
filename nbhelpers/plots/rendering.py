"""Draws a preview with Pillow, which is quick enough for a gallery and needs no matplotlib."""

import numpy as np
from PIL import Image, ImageDraw

from nbhelpers.ct.planes import LABEL_COLOURS
from nbhelpers.plots.previews import IGNORED, Boxes, Preview, Range, reduced

FAULT, NOT_FINITE, BOX, TRACE, MARGIN = (255, 40, 40), (255, 0, 255), (255, 215, 64), (66, 142, 220), (128, 128, 128)
PALETTE = np.array([colour for colour in LABEL_COLOURS if colour[1] > 100])
"""For boxes: without the reds, which would be taken for a fault."""
STRIPE = (200, 200, 200)
SHARP_FROM = 3
"""An image that is enlarged this many times is not smoothed."""
MOST_ASPECT = 6
MOST_MARGIN = 0.25
"""How far beyond the image its boxes are followed, as a share of its size."""


def picture_of(preview: Preview, side: int, values: Range | None = None) -> Image.Image:
    """An image or a signal, `side` pixels on its longer side. `values` are drawn from black to white."""
    if preview.kind == "signal":
        return _signal(reduced(preview, side), side, values)
    preview = reduced(preview, 2 * side)
    picture = Image.fromarray(pixels_of(preview, values))
    extent = picture.width, picture.height * preview.aspect
    zoom = side / max(extent)
    width, height = (max(round(zoom * length), side // MOST_ASPECT) for length in extent)
    picture = picture.resize(
        (width, height), Image.Resampling.NEAREST if zoom >= SHARP_FROM else Image.Resampling.BILINEAR
    )
    line = max(round(side / 128), 3)
    if preview.marked is not None and preview.marked.any():
        places = np.argwhere(preview.marked)[:, ::-1]
        scale = np.array(picture.size) / preview.marked.shape[::-1]
        _circle_if_small(ImageDraw.Draw(picture), places.min(axis=0) * scale, (places.max(axis=0) + 1) * scale, line)
    for number, point in enumerate([] if preview.keypoints is None else preview.keypoints * picture.size):
        colour = tuple(PALETTE[number % len(PALETTE)].tolist())
        ImageDraw.Draw(picture).ellipse([*(point - 2 * line), *(point + 2 * line)], colour, "black", line // 2)
    return picture if preview.boxes is None else _with_boxes(picture, preview.boxes, line)


def pixels_of(preview: Preview, values: Range | None = None) -> np.ndarray:
    """An image as RGB bytes under its mask, with NaN in magenta. `values` is by default the image's own range."""
    assert preview.data is not None
    image = preview.data[..., : 3 if preview.data.shape[2] >= 3 else 1].astype(float)
    known = np.isfinite(image)
    low, high = values or _range_of(image if known.all() else image[known])
    if values is None and low >= 0 and high <= 1:
        low, high = 0, 1
    elif values is None and preview.data.dtype == np.uint8 and high > 32:  # class numbers would all look black
        low, high = 0, 255
    rgb = np.empty((*image.shape[:2], 3), np.uint8)
    with np.errstate(all="ignore"):  # in place for speed, since each step in the explorer waits for this
        image -= low
        image *= 255 / (high - low or 1)
        rgb[:] = image.clip(0, 255, out=image).round(out=image)
    if not known.all():
        rgb[~known.all(axis=2)] = NOT_FINITE
    if preview.mask is not None:
        labels = np.where(np.isfinite(preview.mask), np.ceil(preview.mask.astype(float)), 0).clip(0, 2**31).astype(int)
        inside = labels > 0
        # The colours are the viewer's. Where red marks a fault, the whole mask is blue.
        colours = np.array(LABEL_COLOURS if preview.marked is None else PALETTE[:1])
        around = np.pad(labels, 1, "edge")
        beside = [around[1:-1, :-2], around[1:-1, 2:], around[:-2, 1:-1], around[2:, 1:-1]]
        on_outline = np.any(labels != beside, axis=0)[inside, None]
        opacity = np.where(on_outline, 0.9, 0.35)  # an outline shows on any image
        rgb[inside] = ((1 - opacity) * rgb[inside] + opacity * colours[(labels[inside] - 1) % len(colours)]).round()
        stripes = np.indices(labels.shape).sum(axis=0) // max(max(labels.shape) // 64, 1) % 3 == 0
        ignored = preview.mask == IGNORED
        rgb[ignored] = np.where(stripes[ignored, None], STRIPE, rgb[ignored] // 2)  # shows on any grey
    if preview.marked is not None:
        rgb[preview.marked] = FAULT
    return rgb


def _range_of(finite: np.ndarray) -> Range:
    return (finite.min(), finite.max()) if finite.size else (0, 1)


def _with_boxes(image: Image.Image, boxes: Boxes, line: int) -> Image.Image:
    """Boxes that leave the image widen the picture with a grey margin."""
    size = np.array(image.size)
    points = boxes.corners.reshape(-1, 2, 2).clip(-MOST_MARGIN, 1 + MOST_MARGIN) * size
    start, end = points.min(axis=(0, 1), initial=0), np.maximum(points.max(axis=(0, 1), initial=0), size)
    picture = Image.new("RGB", tuple(np.ceil(end - start).astype(int).tolist()), MARGIN)
    picture.paste(image, tuple((-start).round().astype(int).tolist()))
    draw = ImageDraw.Draw(picture)
    for number in np.argsort(boxes.marked, kind="stable"):
        first, last = np.sort(points[number] - start, axis=0)
        label = None if boxes.labels is None else boxes.labels[number]
        colour = BOX if label is None else tuple(PALETTE[(hash(label) - 1) % len(PALETTE)].tolist())
        colour = FAULT if boxes.marked[number] else colour
        draw.rectangle([*(first - 1), *(last + 1)], outline="black", width=line + 2)  # so that it shows on any image
        draw.rectangle([*first, *last], outline=colour, width=line)
        if boxes.marked[number]:
            _circle_if_small(draw, first, last, line)
        if label is not None and max(size) >= 300:
            place, size_of_font = tuple(first + line), 6 * line
            tag = draw.textbbox(place, f"{label:g}", font_size=size_of_font)
            draw.rectangle([*first, tag[2] + line, tag[3] + line], colour)
            draw.text(place, f"{label:g}", "black", font_size=size_of_font)
    return picture


def _circle_if_small(draw: ImageDraw.ImageDraw, first: np.ndarray, last: np.ndarray, line: int) -> None:
    """A few pixels, or a box with no area, are easy to miss."""
    if (last - first).min() < 8 * line:
        draw.rounded_rectangle([*(first - 5 * line), *(last + 5 * line)], 5 * line, outline=FAULT, width=line)


def _signal(preview: Preview, width: int, values: Range | None) -> Image.Image:
    """The channels one below another, on a clear background. What is not finite is shaded."""
    assert preview.data is not None
    channels, height = preview.data, round(0.6 * width)
    shared = values or _range_of(channels[np.isfinite(channels)])
    picture = Image.new("RGBA", (width, height), (*TRACE, 0))
    draw, track = ImageDraw.Draw(picture), height / len(channels)
    line = 2 if channels.shape[1] > width / 2 else 4
    across = np.linspace(0, width - 1, channels.shape[1])
    for number, channel in enumerate(channels):
        known = np.isfinite(channel)
        low, high = _range_of(channel[known]) if preview.own_scales else shared
        share = ((channel[known] - low) / (high - low)).clip(0, 1) if high > low else np.full(known.sum(), 0.5)
        for place in np.unique(across[~known].round()):
            draw.line([place, number * track, place, (number + 1) * track], NOT_FINITE, 2)
        draw.line(
            np.column_stack([across[known], track * (number + 0.92 - 0.84 * share)]).ravel().tolist(), TRACE, line
        )
    return picture
