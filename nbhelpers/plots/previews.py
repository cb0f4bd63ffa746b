"""Prepares a sample for drawing: its picture, with the mask, the boxes and the fault that go over it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.scenes import Coordinates, readings_of
from nbhelpers.checks.pipeline.audit.subject import Target
from nbhelpers.ct.planes import AffineImage, Stack, cut, open_stack, plane_named
from nbhelpers.ct.volume import Volume
from nbhelpers.ct.windows import Window, WindowLike, preset_name
from nbhelpers.measure.box_extents import LAYOUTS
from nbhelpers.model import words
from nbhelpers.model.highlights import MarkBoxes, MarkFractions, MarkValues
from nbhelpers.model.records import Fault, Field
from nbhelpers.plots.fields import MOST_TRACES, Kind, Layout, kind_of
from nbhelpers.plots.values import MAX_BYTES, Leaf, Sample, summary_of, text_of

MOST_BOXES = 200
IGNORED = -1
"""In a preview's mask, for the pixels that the loss ignores."""
Range = tuple[float, float]


class Boxes(NamedTuple):
    corners: np.ndarray
    """(left, top, right, bottom), as fractions of the image's width and height."""
    labels: np.ndarray | None
    marked: np.ndarray
    """For each box, whether it is at fault."""


@dataclass(frozen=True, eq=False)
class Preview:
    kind: Kind
    field: Field = None
    text: str = ""
    """The text itself, or what is wrong. For a picture, its shape, dtype and range."""
    data: np.ndarray | None = None
    """A volume as it is, an image as (height, width, channels), or signals as (channels, samples)."""
    mask: np.ndarray | None = None
    marked: np.ndarray | None = None
    """The pixels at fault, in the mask's shape. None where no finding asks for any to be marked."""
    boxes: Boxes | None = None
    keypoints: np.ndarray | None = None
    """(x, y), as fractions of the image's width and height."""
    notes: tuple[str, ...] = ()
    """What is drawn over it, and what was assumed."""
    placed: AffineImage | Volume | None = None
    """A volume with its spacing and orientation, where those are known."""
    own_scales: bool = False
    """As in its layout."""
    aspect: float = 1
    """A pixel's height over its width."""

    @property
    def volume(self) -> AffineImage | Volume | np.ndarray | None:
        return self.placed or self.data


def preview_of(sample: Sample | Fault | str, layout: Layout) -> Preview:
    """A text in place of the sample says why there is none."""
    field = layout.field
    if isinstance(sample, str):
        return Preview("text", field, sample)
    if isinstance(sample, Fault):
        lead = {"raise": "Reading it raises", "crash": "Reading it crashes:", "hang": "Reading it hangs:"}
        return Preview("problem", field, f"{lead[sample.kind]} {sample}")
    if field not in sample and None in sample:
        return Preview("problem", field, f"The whole sample is {text_of(sample[None])[:200]}.")
    if field not in sample:
        return Preview("text", field, f"It has no value in {words.named(field)}.")
    leaf, data = sample[field], sample[field].data
    if data is None:
        return Preview("problem", field, f"{leaf.form} is over {MAX_BYTES >> 30} GiB, too large to fetch.")
    if layout.band_axis is not None and isinstance(data, np.ndarray) and data.ndim == 3 and min(data.shape) > 4:
        return _with_mask(_image(leaf, np.moveaxis(data, layout.band_axis, -1), sample, layout), sample, layout)
    kind = layout.kind if isinstance(data, str) or _can_draw(data, layout.kind) else kind_of(leaf.form)
    if isinstance(data, str) or kind == "text":
        return Preview("text", field, text_of(leaf))
    if not data.size and kind != "volume":
        return Preview("problem", field, f"It is empty: {leaf.form}.")
    if kind == "signal":
        rows = np.atleast_2d(data.squeeze())
        rows = rows.T if len(rows) > rows.shape[1] else rows
        notes = [f"the first {MOST_TRACES} of {len(rows):,} series"] * (len(rows) > MOST_TRACES)
        notes += ["each line on its own scale"] * layout.own_scales
        return Preview(kind, field, summary_of(leaf), rows, notes=tuple(notes), own_scales=layout.own_scales)
    if kind == "volume":
        preview = Preview(kind, field, str(leaf.form), data, placed=leaf.affine)
    else:
        preview = _image(leaf, _channels_last(leaf), sample, layout)
    return _with_mask(preview, sample, layout)


def _image(leaf: Leaf, pixels: np.ndarray, sample: Sample, layout: Layout) -> Preview:
    notes = [f"the first 3 of {pixels.shape[2]} bands"] * (pixels.shape[2] > 4)
    notes += ["NaN and infinity in magenta"] * (not np.isfinite(pixels).all())
    preview = Preview("image", layout.field, summary_of(leaf), pixels, notes=tuple(notes))
    return _with_keypoints(_with_boxes(preview, sample, layout), sample, layout)


def _with_keypoints(preview: Preview, sample: Sample, layout: Layout) -> Preview:
    points = _array(sample, layout.keypoints)
    if points is None or preview.data is None or not points.ndim or not points.size:
        return preview
    width = 2 if points.ndim == 1 and points.size % 2 == 0 else points.shape[-1]
    rows = Coordinates(points.reshape(-1, width)[:MOST_BOXES].astype(float), sample[layout.keypoints].form)
    for reading in readings_of(Target("", "keypoints"), rows, preview.data.shape[:2])[:1]:
        shown = (reading[np.isfinite(reading).all(axis=(1, 2)), 0, ::-1] + 1) / 2
        note = f"{words.count(len(shown), 'keypoint')}, read as (x, y)"
        preview = replace(preview, keypoints=shown, notes=(*preview.notes, note))
    return preview


def _can_draw(data: np.ndarray, kind: Kind) -> bool:
    """A culprit may have another number of axes than its field's role calls for."""
    sizes = [size for size in data.shape if size != 1]
    if kind == "image":
        return len(sizes) == 2 or (len(sizes) == 3 and min(sizes[0], sizes[2]) <= 4)
    return 2 <= data.ndim <= 5 if kind == "volume" else kind == "text" or len(sizes) <= 2


def _channels_last(leaf: Leaf) -> np.ndarray:
    assert isinstance(leaf.data, np.ndarray)
    from_pil = leaf.form.family == "image"
    data = leaf.data if from_pil else leaf.data.squeeze()
    if data.ndim == 2:
        return data[..., None]
    return np.moveaxis(data, 0, -1) if not from_pil and data.shape[0] <= data.shape[2] else data


def _array(sample: Sample, field: Field) -> np.ndarray | None:
    data = sample[field].data if field is not None and field in sample else None
    return data if isinstance(data, np.ndarray) else None


def _with_mask(preview: Preview, sample: Sample, layout: Layout) -> Preview:
    mask = _array(sample, layout.mask)
    if mask is None or preview.data is None or not mask.size or not preview.data.size:
        return preview
    marked = _marked_pixels(mask, layout)
    notes = [f"{words.named(layout.mask)} overlaid"]
    if len(held := [value for value in layout.ignored if (mask == value).any()]):
        mask = np.where(np.isin(mask, held), np.int16(IGNORED), mask)
        notes.append(f"stripes where it is {words.listed(held)}, which is taken to mean 'ignore'")
    if marked is not None and marked.any():
        notes = [f"{words.count(int(marked.sum()), 'pixel')} at fault in red"]
    if preview.kind == "image":  # the viewer lines a volume's mask up by itself
        size = preview.data.shape[:2]
        if (mask := _label_map(mask, size)) is None:
            note = f"the mask is not drawn, since its shape is {sample[layout.mask].form.shape}"
            return replace(preview, notes=(*preview.notes, note))
        if marked is not None and (marked := marked.squeeze()).ndim == 3:
            marked = marked.max(axis=0 if marked.shape[1:] == size else -1)
    return replace(preview, mask=mask, marked=marked, notes=(*preview.notes, *notes))


def _label_map(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray | None:
    """One label for each pixel, also from one-hot channels, a stack of instances or a colour image."""
    mask = mask.squeeze()
    if mask.ndim == 3:
        layers = (mask if mask.shape[1:] == size else np.moveaxis(mask, -1, 0)) > 0
        has_background = layers.sum(axis=0).min() == 1 == layers.sum(axis=0).max()
        mask = layers.argmax(axis=0) + (0 if has_background else layers.any(axis=0))
    return mask if mask.shape == size else None


def _marked_pixels(mask: np.ndarray, layout: Layout) -> np.ndarray | None:
    marks = [not_finite] if mask.dtype.kind == "f" and (not_finite := ~np.isfinite(mask)).any() else []
    for field, highlight in layout.highlights:
        match field == layout.mask and highlight:
            case MarkValues(values):
                marks.append(np.isin(mask, values))
            case MarkFractions():
                marks.append(mask % 1 != 0)
    return np.any(marks, axis=0) if marks else None


def _with_boxes(preview: Preview, sample: Sample, layout: Layout) -> Preview:
    boxes, labels = _array(sample, layout.boxes), _array(sample, layout.box_labels)
    format = layout.box_format
    if boxes is None or preview.data is None or (boxes.size and boxes.shape[-1:] != (format.width,)):
        return preview
    if (declared := sample[layout.boxes].form.box_format) in LAYOUTS:
        format = replace(format, layout=declared)
    height, width, _ = preview.data.shape
    boxes = boxes.reshape(-1, format.width)
    labels = labels if format.class_column is None else boxes[:, format.class_column]
    corners = format.corners(boxes, height, width) / (width, height, width, height)
    marked = np.zeros(len(corners), bool)
    for field, highlight in layout.highlights:
        match field == layout.boxes and highlight:
            case MarkBoxes("no_area"):
                marked |= (corners[:, 2:] <= corners[:, :2]).any(axis=1)
            case MarkBoxes("outside"):  # a pixel's leeway, for rounding
                marked |= (np.abs(corners - 0.5) > 0.5 + 1 / min(height, width)).any(axis=1)
    shown = np.argsort(~marked, kind="stable")[:MOST_BOXES]
    shown = shown[np.isfinite(corners[shown]).all(axis=1)]
    labels = labels.ravel()[shown] if labels is not None and labels.size == len(corners) else None
    notes = [f"{words.count(len(corners), 'box')}, read as {format}" if len(corners) else "no boxes"]
    notes += [f"{marked.sum():,} at fault in red"] * bool(marked.any())
    return replace(preview, boxes=Boxes(corners[shown], labels, marked[shown]), notes=(*preview.notes, *notes))


def fullest_slice(stack: Stack) -> int:
    """The axial slice with the most of the mask, or else the middle one."""
    if stack.labels is not None:
        foreground = stack.labels[1:] if len(stack.labels) > 1 else stack.labels
        if (areas := np.count_nonzero(foreground > 0, axis=(0, 2, 3))).any():
            return int(areas.argmax())
    return len(stack.voxels) // 2


def slice_of(preview: Preview, plane: str = "axial", number: int | None = None) -> Preview:
    """A volume's slice as an image. By default that with the most of the fault or the mask, or else the middle one."""
    stack = open_stack(preview.volume, preview.mask)
    if stack.problem:
        return Preview("problem", preview.field, stack.problem)
    marks = None if preview.marked is None else open_stack(preview.volume, preview.marked)
    if number is None:
        number = fullest_slice(marks if marks and np.any(marks.labels) else stack)
    marked = marks.cut_labels(plane, number) if marks else None
    return replace(
        preview,
        kind="image",
        placed=None,
        aspect=stack.aspect(plane),
        data=cut(stack.voxels, plane, number)[..., None],
        mask=stack.cut_labels(plane, number),
        marked=None if marked is None else marked > 0,
        notes=(f"{plane} slice {number} of {stack.voxels.shape[plane_named(plane).through]}", *preview.notes),
    )


def windowed_slice(
    preview: Preview, window: WindowLike | None, values: Range | None, plane: str = "axial", number: int | None = None
) -> tuple[Preview, Range | None]:
    """`values` is the range to keep for data that is not in HU, unless a window is given."""
    stack, sliced = open_stack(preview.volume), slice_of(preview, plane, number)
    if stack.problem or (values and window is None and not stack.scale.hu):
        return sliced, values
    width, level = shown = stack.scale.window_for(window)
    return replace(sliced, notes=(*sliced.notes, window_text(stack, shown))), (level - width / 2, level + width / 2)


def window_text(stack: Stack, window: Window) -> str:
    if not stack.scale.hu:
        return f"values {window.level - window.width / 2:.4g} to {window.level + window.width / 2:.4g}"
    return f"{preset_name(window) or ''} window {window} HU".strip()


def reduced(preview: Preview, side: int) -> Preview:
    """A copy with at most `side` pixels each way, which no longer holds the sample's memory."""
    preview = slice_of(preview) if preview.kind == "volume" else preview
    if preview.data is None:
        return replace(preview, text=preview.text[:600])
    if preview.kind == "signal":
        return replace(preview, data=np.array([envelope_of(each, side)[1] for each in preview.data[:MOST_TRACES]]))
    step = math.ceil(max(preview.data.shape[:2]) / side)
    data, marked = preview.data[::step, ::step].copy(), None
    if preview.marked is not None:  # skipping pixels could lose the only one at fault
        marked = np.zeros(data.shape[:2], bool)
        marked[tuple(places // step for places in preview.marked.nonzero())] = True
    mask = None if preview.mask is None else preview.mask[::step, ::step].copy()
    return replace(preview, data=data, mask=mask, marked=marked)


def envelope_of(signal: np.ndarray, points: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """Downsample a long signal to the minimum and maximum of each stretch, so that no peak is lost."""
    if len(signal) <= 2 * points:
        return np.arange(len(signal)), signal.astype(float)
    starts = np.linspace(0, len(signal), points, endpoint=False).astype(int)
    ends = [extreme.reduceat(signal, starts) for extreme in (np.minimum, np.maximum)]
    return starts.repeat(2), np.stack(ends, axis=1).ravel().astype(float)
