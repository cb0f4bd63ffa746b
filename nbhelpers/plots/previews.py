"""Decides what a field of a sample is, such as a photo with boxes or a recording, and prepares it for drawing."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nbhelpers.checks.ct.measures import HU
from nbhelpers.ct.planes import LABEL_COLOURS
from nbhelpers.model import words
from nbhelpers.model.records import Fault, Field
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import MAX_BYTES, Leaf, Sample

Kind = Literal["volume", "image", "signal", "text", "problem"]
MOST_PIXELS = 512
MOST_BOXES = 200
MOST_TRACES = 8
MOST_NUMBERS = 48
_BOXES = re.compile(r"box|rois?$", re.IGNORECASE)
_MASK = re.compile(r"mask|seg|label|target|^gt$|^1$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Preview:
    kind: Kind
    field: Field = None
    text: str = ""
    """The text itself, or what is wrong. For a picture, its shape, dtype and range."""
    data: np.ndarray | None = None
    """A volume as it is, an image as (height, width, channels), or signals as (channels, samples)."""
    mask: np.ndarray | None = None
    boxes: np.ndarray | None = None
    """(left, top, right, bottom) in pixels."""
    note: str = ""
    """What is drawn over it, and what was assumed."""


def preview_of(results: Results, sample: Sample | Fault | None, field: Field) -> Preview:
    """A field that makes no picture by itself, such as boxes, gives the sample's largest picture instead."""
    if sample is None:
        return Preview("text", field, "The report was loaded without its dataset, so there is no picture.")
    if isinstance(sample, Fault):
        lead = {"raise": "Reading it raises", "crash": "Reading it crashes:", "hang": "Reading it hangs:"}
        return Preview("problem", field, f"{lead[sample.kind]} {sample}")
    kinds = {name: _kind_of(results, name, leaf) for name, leaf in sample.items()}
    pictures = [name for name, kind in kinds.items() if kind != "text"]
    if field not in pictures and pictures:
        field = max(pictures, key=lambda name: math.prod(sample[name].form.shape))
    if field not in sample and None in sample:
        return Preview("problem", field, f"The whole sample is {text_of(sample[None])}.")
    if field not in sample:
        return Preview("text", field, f"It has no value in {words.named(field)}.")
    return _preview(sample, field, kinds[field])


def _preview(sample: Sample, field: Field, kind: Kind) -> Preview:
    leaf = sample[field]
    data = leaf.data
    if data is None:
        return Preview(
            "problem", field, f"{leaf.form} is over {MAX_BYTES >> 30} GiB, too large to fetch for a preview."
        )
    if isinstance(data, str) or kind == "text":
        return Preview("text", field, text_of(leaf))
    if kind == "volume":
        return Preview(kind, field, str(leaf.form), data, _mask_for(sample, field, data.squeeze().shape))
    if not data.size:
        return Preview("problem", field, f"It is empty: {leaf.form}.")
    if kind == "signal":
        rows = np.atleast_2d(data.squeeze())
        return Preview(kind, field, summary_of(leaf), rows.T if len(rows) > rows.shape[1] else rows)
    image = _channels_last(data, leaf.form.family == "image")
    mask = _mask_for(sample, field, image.shape[:2])
    boxes, note = _boxes_for(sample, *image.shape[:2])
    notes = [note, "mask overlaid" * (mask is not None), "NaN and infinity in magenta" * (not np.isfinite(data).all())]
    return Preview(kind, field, summary_of(leaf), image, mask, boxes, ", ".join(filter(None, notes)))


def _kind_of(results: Results, field: Field, leaf: Leaf) -> Kind:
    data, column = leaf.data, results.scan.columns.get(field)
    if data is None:
        return "problem"
    if isinstance(data, str) or _are_boxes(field, data):
        return "text"
    if leaf.form.family == "image":
        return "image"
    shape = [size for size in data.shape if size != 1]
    hu = column.results(HU) if column else None
    is_ct = hu is not None and hu["code"].any()
    if 2 <= data.ndim <= 5 and (is_ct or sum(size > 4 or not size for size in shape) >= 3):
        return "volume"
    if len(shape) == 3 and min(shape[0], shape[2]) <= 4 and not 0 < data.size <= MOST_NUMBERS:
        return "image"
    if len(shape) > 3 and data.ndim <= 5:
        return "volume"
    if len(shape) == 2 and (min(shape) > MOST_TRACES or (min(shape) > 4 and max(shape) < 64)):
        return "image"
    tokens = data.dtype in (np.int32, np.int64, np.bool_)
    return "signal" if len(shape) in (1, 2) and max(shape) > 24 and not tokens else "text"


def _channels_last(data: np.ndarray, from_pil: bool) -> np.ndarray:
    data = data if from_pil else data.squeeze()
    if data.ndim == 2:
        return data[..., None]
    return np.moveaxis(data, 0, -1) if not from_pil and data.shape[0] <= 4 and data.shape[0] <= data.shape[2] else data


def _are_boxes(field: Field, data: np.ndarray) -> bool:
    if _BOXES.search(field or ""):
        return data.ndim in (1, 2) and (not data.size or data.shape[-1] == 4)
    return data.ndim == 2 and data.shape[1] == 4 and field is not None and field.isdigit() and field != "0"


def _boxes_for(sample: Sample, height: int, width: int) -> tuple[np.ndarray | None, str]:
    arrays = ((name, leaf.data) for name, leaf in sample.items() if isinstance(leaf.data, np.ndarray))
    found = [data.reshape(-1, 4) for name, data in arrays if _are_boxes(name, data)]
    if not found:
        return None, ""
    boxes = np.concatenate(found).astype(float)
    count = len(boxes)
    boxes = boxes[np.isfinite(boxes).all(axis=1)][:MOST_BOXES]
    if not len(boxes):
        return boxes, "no boxes"
    normalised, layout = bool(np.abs(boxes).max() <= 1), "x1, y1, x2, y2"
    if (boxes[:, 2:] < boxes[:, :2]).any():  # so these cannot be corners
        layout = "cx, cy, w, h" if normalised else "x, y, w, h"
        boxes[:, :2] -= boxes[:, 2:] / 2 if normalised else 0
        boxes[:, 2:] += boxes[:, :2]
    note = f"{count:,} {'box' if count == 1 else 'boxes'}, read as ({layout})"
    return boxes * (width, height, width, height) if normalised else boxes, note


def _mask_for(sample: Sample, field: Field, shape: tuple[int, ...]) -> np.ndarray | None:
    for name, (_, data) in sample.items():
        if name == field or not isinstance(data, np.ndarray) or not data.size or data.squeeze().shape != shape:
            continue
        if _MASK.search(name or "") and data.min() >= 0 and (data.dtype.kind != "f" or (data == data.round()).all()):
            return data.squeeze() if len(shape) == 2 else data.reshape(sample[field].form.shape)
    return None


def summary_of(leaf: Leaf) -> str:
    data = leaf.data
    form = f"{leaf.form} {leaf.form.dtype}" if leaf.form.family == "image" else str(leaf.form)
    if not isinstance(data, np.ndarray) or not data.size:
        return form
    return f"{form}, {words.span(float(data.min()), float(data.max()))}"


def text_of(leaf: Leaf) -> str:
    """A value written out, or its start."""
    data = leaf.data
    if isinstance(data, str):
        return repr(data) if leaf.form.type == "str" else data
    if data is None or not data.size or (data.ndim > 1 and data.size > MOST_NUMBERS):
        return summary_of(leaf)
    cell = words.number if data.dtype.kind == "f" else str
    if data.ndim > 1:
        rows = data.reshape(-1, data.shape[-1]).tolist()
        return "\n".join(f"[{', '.join(map(cell, row))}]" for row in rows)
    shown = ", ".join(map(cell, data.ravel()[:MOST_NUMBERS].tolist()))
    return f"[{shown}{', ...' if data.size > MOST_NUMBERS else ''}]" if data.ndim else shown


def pixels_of(preview: Preview) -> np.ndarray:
    """An image as RGB bytes, downsampled if it is large, under its mask, with NaN in magenta."""
    assert preview.data is not None
    step = math.ceil(max(preview.data.shape[:2]) / MOST_PIXELS)
    image = preview.data[::step, ::step, : 3 if preview.data.shape[2] >= 3 else 1].astype(float)
    known = np.isfinite(image)
    finite = image if known.all() else image[known]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif preview.data.dtype == np.uint8 and high > 32:  # lower values are class numbers, which would all look black
        low, high = 0, 255
    rgb = np.empty((*image.shape[:2], 3), np.uint8)
    with np.errstate(all="ignore"):  # in place for speed, since each step in the explorer waits for this
        image -= low
        image /= high - low or 1
        image *= 255
        rgb[:] = image.round(out=image)
    if not known.all():
        rgb[~known.all(axis=2)] = (255, 0, 255)
    if preview.mask is not None:
        labels = preview.mask[::step, ::step].astype(np.int64)
        colours = np.array(LABEL_COLOURS)[(labels[labels > 0] - 1) % len(LABEL_COLOURS)]
        rgb[labels > 0] = (0.6 * rgb[labels > 0] + 0.4 * colours).round()
    return rgb


def envelope_of(signal: np.ndarray, points: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """Downsample a long signal to the minimum and maximum of each stretch, so that no peak is lost."""
    if len(signal) <= 2 * points:
        return np.arange(len(signal)), signal.astype(float)
    starts = np.linspace(0, len(signal), points, endpoint=False).astype(int)
    ends = [extreme.reduceat(signal, starts) for extreme in (np.minimum, np.maximum)]
    return starts.repeat(2), np.stack(ends, axis=1).ravel().astype(float)
