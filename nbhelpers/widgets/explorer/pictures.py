"""The selected sample beside a typical one."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from nbhelpers.checks.ct.measures import VOLUMES
from nbhelpers.ct.volume import Volume
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.model import words
from nbhelpers.model.records import Fault, Field
from nbhelpers.plots.previews import MOST_TRACES, Preview, envelope_of, pixels_of, preview_of, text_of
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Sample
from nbhelpers.widgets.explorer.panel import field_name, quiet, shortened
from nbhelpers.widgets.viewer import VolumeViewer

MOST_FIELDS = 8
SHARP_BELOW = 200
"""Images with fewer pixels than this on each side are enlarged without smoothing."""


@dataclass(frozen=True, eq=False)
class ShownSample:
    """One of the two samples on show."""

    row: int
    caption: str
    sample: Sample | Fault | None
    preview: Preview

    @classmethod
    def of(cls, results: Results, row: int, sample: Sample | Fault | None, field: Field, label: str) -> "ShownSample":
        findings, caption = results.findings_on(row), results.name(row)
        if findings:
            caption = f"{MARKS[findings[0].severity]} {caption} {findings[0].predicate}"
        return cls(row, f"{label}: {caption}" if label else caption, sample, preview_of(results, sample, field))


def show_volumes(viewer: VolumeViewer, results: Results, samples: list[ShownSample]) -> None:
    first, *others = samples
    options: dict[str, Any] = {"caption": first.caption}
    for other in others:
        options |= {
            "compare": _volume(results, other),
            "compare_mask": other.preview.mask,
            "compare_caption": other.caption,
        }
    with viewer.hold_sync():
        viewer.show(_volume(results, first), None, first.preview.mask, **options)
        # Use the typical volume's window for both, since a window fitted to wrong values would hide them.
        if viewer.compare_window and any(finding.kind == "values" for finding in results.findings_on(first.row)):
            viewer.window, viewer.compare_window = viewer.compare_window, None


def _volume(results: Results, shown: ShownSample) -> Any:
    """Adds the file's spacing if the shape is unchanged, and its orientation if no transform can have flipped it."""
    data, source = shown.preview.data, results.source
    assert data is not None
    files = results.scan.observations(VOLUMES).get(shown.row, ())
    read = next((facts for facts in files if facts.shape == data.shape), None)
    if read is None or source is None:
        return data
    in_folder = results.scan.setup.dataset == "VolumeFolder"  # importing the class would load every CT reader
    untouched = in_folder and getattr(torch_loader(source.loader).dataset, "transform", 1) is None
    return Volume(data, read.spacing, oriented=untouched and read.stored_orientation is not None)


def cards_html(samples: list[ShownSample]) -> str:
    """The cards for images, signals and faults. Text goes to `fields_html`, and volumes to the viewer."""
    if not samples or all(shown.preview.kind == "text" for shown in samples):
        return ""
    return f'<div class="nbx-cards">{"".join(map(_card, samples))}</div>'


def _card(shown: ShownSample) -> str:
    preview = shown.preview
    if preview.kind in ("image", "signal"):
        body, about = (_image if preview.kind == "image" else _signal)(preview), preview.text
    else:
        tone = "nbx-fault nbx-error" if preview.kind == "problem" else ""
        body, about = f'<pre class="nbx-words {tone}">{shortened(preview.text, 600)}</pre>', ""
    caption = f"<strong>{shortened(shown.caption, 90)}</strong><span>{text(about)}</span>"
    return f'<figure class="nbx-card"><figcaption>{caption}</figcaption>{body}{quiet(preview.note)}</figure>'


def _image(preview: Preview) -> str:
    assert preview.data is not None
    height, width, _ = preview.data.shape
    file = io.BytesIO()
    sharp = max(width, height) < SHARP_BELOW
    encoding = "png" if sharp else "jpeg"  # JPEG encodes several times faster
    Image.fromarray(pixels_of(preview)).save(file, encoding, quality=88)
    boxes = "".join(
        f'<rect x="{left:g}" y="{top:g}" width="{right - left:g}" height="{bottom - top:g}"/>'
        for left, top, right, bottom in ([] if preview.boxes is None else preview.boxes)
    )
    picture = (
        f'<image width="{width}" height="{height}" preserveAspectRatio="none" '
        f'href="data:image/{encoding};base64,{base64.b64encode(file.getvalue()).decode()}"/>'
    )
    picture += f'{boxes}<g class="nbx-boxes">{boxes}</g>'  # a dark line under a bright one shows on any image
    fit = "xMidYMid" if 1 / 6 < width / height < 6 else "none"
    classes = "nbx-image nbx-sharp" if sharp else "nbx-image"
    return f'<svg class="{classes}" viewBox="0 0 {width} {height}" preserveAspectRatio="{fit}">{picture}</svg>'


def _signal(preview: Preview) -> str:
    """Draw the channels one below another, on one scale. Stretches that are not finite are shaded."""
    assert preview.data is not None
    envelopes = [envelope_of(channel) for channel in preview.data[:MOST_TRACES]]
    finite = np.concatenate([values[np.isfinite(values)] for _, values in envelopes])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    tracks, length = [], max(preview.data.shape[1] - 1, 1)
    for track, (places, values) in enumerate(envelopes):
        known, across = np.isfinite(values), 1000 * places / length
        down = 100 * track + 92 - 84 * ((values - low) / (high - low) if high > low else np.full(len(values), 0.5))
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across[known], down[known], strict=True))
        gaps = "".join(f"M{x:.0f},{100 * track}v100" for x in np.unique(across[~known].round()))
        tracks.append(f'<polyline points="{points}"/><path d="{gaps}"/>')
    view = f'viewBox="0 0 1000 {100 * len(envelopes)}" preserveAspectRatio="none"'
    return f'<svg class="nbx-signal" {view}>{"".join(tracks)}</svg>'


def fields_html(samples: list[ShownSample], chosen: Field) -> str:
    """The chosen field written out, unless it is pictured. Where there is no picture, the other fields too."""
    values = [shown.sample if isinstance(shown.sample, dict) else None for shown in samples]
    names = dict.fromkeys(name for sample in values for name in sample or ())
    if any(shown.preview.kind != "text" for shown in samples):
        if chosen not in names or any(shown.preview.field == chosen for shown in samples):
            return ""
        cards = "".join(
            f'<figure class="nbx-card nbx-written"><figcaption>{field_name(chosen)}</figcaption>'
            f"<pre>{_written(sample, chosen, True)}</pre></figure>"
            for sample in values
        )
        return f'<div class="nbx-cards">{cards}</div>'
    left = sorted(names, key=lambda name: name != chosen)
    lines = [f"<tr><th></th>{''.join(f'<th>{shortened(shown.caption, 60)}</th>' for shown in samples)}</tr>"]
    for name in left[:MOST_FIELDS]:
        cells = "".join(f"<td>{_written(sample, name, name == chosen)}</td>" for sample in values)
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
