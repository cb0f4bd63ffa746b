"""The selected sample beside a typical one."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from nbhelpers.ct.volume import Volume
from nbhelpers.model import words
from nbhelpers.model.records import Fault, Field
from nbhelpers.plots.looks import MOST_TRACES, Look, look_at, outline_of, pixels_of, text_of
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Sample
from nbhelpers.widgets.explorer.panel import field_name, quiet, shortened
from nbhelpers.widgets.viewer import VolumeViewer

MOST_FIELDS = 8
SHARP_BELOW = 200  # pixels


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two samples on show."""

    row: int
    caption: str
    sample: Sample | Fault | None
    look: Look

    @classmethod
    def of(cls, results: Results, row: int, sample: Sample | Fault | None, field: Field, role: str) -> "Side":
        findings, caption = results.findings_on(row), results.name(row)
        if findings:
            caption = f"{MARKS[findings[0].severity]} {caption} {findings[0].predicate}"
        return cls(row, f"{role}: {caption}" if role else caption, sample, look_at(results, sample, field))


def show_volumes(viewer: VolumeViewer, results: Results, sides: list[Side]) -> None:
    first, *others = sides
    options: dict[str, Any] = {"caption": first.caption}
    for other in others:
        options |= {
            "compare": _volume(results, other),
            "compare_mask": other.look.mask,
            "compare_caption": other.caption,
        }
    with viewer.hold_sync():
        viewer.show(_volume(results, first), None, first.look.mask, **options)
        # A window of its own would make a volume with wrong values look like the typical one.
        if viewer.compare_window and any(finding.kind == "values" for finding in results.findings_on(first.row)):
            viewer.window, viewer.compare_window = viewer.compare_window, None


def _volume(results: Results, side: Side) -> Any:
    """With the file's spacing if its shape has been kept, and its orientation only if nothing can have flipped it."""
    data, source = side.look.data, results.source
    assert data is not None
    read = next((facts for facts in results.scan.volumes.get(side.row, ()) if facts.shape == data.shape), None)
    if read is None or source is None:
        return data
    untouched = results.scan.setup.dataset == "VolumeFolder" and getattr(source.loader.dataset, "transform", 1) is None
    return Volume(data, read.spacing, oriented=untouched and read.stored_orientation is not None)


def cards_html(sides: list[Side]) -> str:
    """A text is written out in the table of fields, and volumes go to the viewer."""
    if not sides or all(side.look.kind == "text" for side in sides):
        return ""
    return f'<div class="nbx-cards">{"".join(map(_card, sides))}</div>'


def _card(side: Side) -> str:
    look = side.look
    if look.kind in ("image", "signal"):
        body, about = (_image if look.kind == "image" else _signal)(look), look.text
    else:
        tone = "nbx-fault nbx-error" if look.kind == "problem" else ""
        body, about = f'<pre class="nbx-words {tone}">{shortened(look.text, 600)}</pre>', ""
    caption = f"<strong>{shortened(side.caption, 90)}</strong><span>{text(about)}</span>"
    return f'<figure class="nbx-card"><figcaption>{caption}</figcaption>{body}{quiet(look.note)}</figure>'


def _image(look: Look) -> str:
    assert look.data is not None
    height, width, _ = look.data.shape
    file = io.BytesIO()
    sharp = max(width, height) < SHARP_BELOW
    encoding = "png" if sharp else "jpeg"  # several times quicker, where single pixels cannot be told apart
    Image.fromarray(pixels_of(look)).save(file, encoding, quality=88)
    boxes = "".join(
        f'<rect x="{left:g}" y="{top:g}" width="{right - left:g}" height="{bottom - top:g}"/>'
        for left, top, right, bottom in ([] if look.boxes is None else look.boxes)
    )
    picture = (
        f'<image width="{width}" height="{height}" preserveAspectRatio="none" '
        f'href="data:image/{encoding};base64,{base64.b64encode(file.getvalue()).decode()}"/>'
    )
    picture += f'{boxes}<g class="nbx-boxes">{boxes}</g>'  # a dark line under a bright one shows on any image
    fit = "xMidYMid" if 1 / 6 < width / height < 6 else "none"
    classes = "nbx-image nbx-sharp" if sharp else "nbx-image"
    return f'<svg class="{classes}" viewBox="0 0 {width} {height}" preserveAspectRatio="{fit}">{picture}</svg>'


def _signal(look: Look) -> str:
    """Each channel has a shard of its own, all on one scale. A value that is not finite, is shaded."""
    assert look.data is not None
    outlines = [outline_of(channel) for channel in look.data[:MOST_TRACES]]
    finite = np.concatenate([values[np.isfinite(values)] for _, values in outlines])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    shards, length = [], max(look.data.shape[1] - 1, 1)
    for shard, (places, values) in enumerate(outlines):
        known, across = np.isfinite(values), 1000 * places / length
        down = 100 * shard + 92 - 84 * ((values - low) / (high - low) if high > low else np.full(len(values), 0.5))
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across[known], down[known], strict=True))
        gaps = "".join(f"M{x:.0f},{100 * shard}v100" for x in np.unique(across[~known].round()))
        shards.append(f'<polyline points="{points}"/><path d="{gaps}"/>')
    view = f'viewBox="0 0 1000 {100 * len(outlines)}" preserveAspectRatio="none"'
    return f'<svg class="nbx-signal" {view}>{"".join(shards)}</svg>'


def fields_html(sides: list[Side], chosen: Field) -> str:
    """The chosen field written out, unless it is pictured. Where there is no picture, the other fields too."""
    samples = [side.sample if isinstance(side.sample, dict) else None for side in sides]
    names = dict.fromkeys(name for sample in samples for name in sample or ())
    if any(side.look.kind != "text" for side in sides):
        if chosen not in names or any(side.look.field == chosen for side in sides):
            return ""
        cards = "".join(
            f'<figure class="nbx-card nbx-written"><figcaption>{field_name(chosen)}</figcaption>'
            f"<pre>{_written(sample, chosen, True)}</pre></figure>"
            for sample in samples
        )
        return f'<div class="nbx-cards">{cards}</div>'
    left = sorted(names, key=lambda name: name != chosen)
    lines = [f"<tr><th></th>{''.join(f'<th>{shortened(side.caption, 60)}</th>' for side in sides)}</tr>"]
    for name in left[:MOST_FIELDS]:
        cells = "".join(f"<td>{_written(sample, name, name == chosen)}</td>" for sample in samples)
        lines.append(f"<tr><th>{field_name(name, 20)}</th>{cells}</tr>")
    more = len(left) - MOST_FIELDS
    rest = quiet(f"Choose a field above to see the other {words.count(more, 'field')}.") if more > 0 else ""
    return f'<table class="nbx-fields">{"".join(lines)}</table>{rest}'


def _written(sample: Sample | None, field: Field, in_full: bool) -> str:
    if sample is None or field not in sample:
        return f'<span class="nbx-quiet">{"not read" if sample is None else "missing"}</span>'
    lines = text_of(sample[field]).splitlines()
    shown = [*lines[:3], f"and {len(lines) - 3} more"] if len(lines) > 4 else lines
    return shortened("\n".join(shown), 400 if in_full else 100)
