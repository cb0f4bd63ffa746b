"""The selected sample beside the one that it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.checks.subjects import subjects
from nbhelpers.ct.planes import open_stack
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.model import words
from nbhelpers.model.records import Fault, Field
from nbhelpers.plots.fields import Layout, usual_range
from nbhelpers.plots.previews import Preview, telling_slice
from nbhelpers.plots.rendering import Range, picture_of
from nbhelpers.plots.texts import TextSample
from nbhelpers.plots.values import Sample, summary_of, text_of
from nbhelpers.report.html import text
from nbhelpers.report.passages import as_html
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.panels.markup import field_name, image, quiet, shortened, slot
from nbhelpers.widgets.viewer import VolumeViewer

SIDE = 512
MOST_FIELDS = 8
SCROLLS_FROM = 300
"""Characters. A longer value gets a box with a scroll bar."""
MOST_BESIDE = 2048
"""Numbers. A larger array is written out only when its field is chosen."""


@dataclass(frozen=True, eq=False)
class ShownSample:
    """One of the two samples on show."""

    results: Results
    row: int | None
    caption: str
    sample: Sample | Fault | str
    preview: Preview


def show_volumes(viewer: VolumeViewer, samples: Sequence[ShownSample]) -> None:
    first, *others = samples
    options: dict[str, Any] = {"caption": _viewer_caption(first)}
    for other in others:
        options |= {"compare": _volume(other), "compare_mask": _mask(other), "compare_caption": _viewer_caption(other)}
    marked = first.preview.marked
    findings = [] if first.row is None else first.results.samples.findings_on(first.row)
    with viewer.hold_sync():
        viewer.show(_volume(first), None, _mask(first), **options)
        # Use the typical volume's window for both, since a window fitted to wrong values would hide them.
        if viewer.compare_window and any(finding.kind == "values" for finding in findings):
            viewer.window, viewer.compare_window = viewer.compare_window, None
        if marked is not None and marked.any() and not (marks := open_stack(_volume(first), marked)).problem:
            viewer.plane = "axial"
            viewer.slice = telling_slice(marks)


def _viewer_caption(shown: ShownSample) -> str:
    marked = shown.preview.marked
    return f"{shown.caption} ({shown.preview.notes[-1]})" if marked is not None and marked.any() else shown.caption


def _mask(shown: ShownSample) -> np.ndarray | None:
    """The viewer draws label 1 in red, so that is given to the voxels at fault, and 2 to the rest of the mask."""
    mask, marked = shown.preview.mask, shown.preview.marked
    return mask if mask is None or marked is None else np.where(marked, np.uint8(1), (mask > 0) * np.uint8(2))


def _volume(shown: ShownSample) -> Any:
    data, scan, source = shown.preview.data, shown.results.scan, shown.results.source
    assert data is not None and shown.row is not None
    if source is None or shown.preview.affine:
        return shown.preview.volume
    found = (each.with_geometry(scan, shown.row, data, torch_loader(source.loader).dataset) for each in subjects())
    return next((volume for volume in found if volume is not None), shown.preview.volume)


def cards_html(samples: Sequence[ShownSample], viewer: str = slot("viewer")) -> str:
    """`viewer` stands for the volumes among them. Samples that are only text are left to `fields_html`."""
    texts = "".join(_text_card(each.caption, each.sample) for each in samples if isinstance(each.sample, TextSample))
    texts = texts and f'<div class="nbx-cards">{texts}</div>'
    if all(shown.preview.kind == "text" and isinstance(shown.sample, dict) for shown in samples):
        return texts
    cards = "".join(_card(shown) for shown in samples if shown.preview.kind != "volume")
    parts = [f'<div class="nbx-cards">{cards}</div>'] if cards else []
    if any(shown.preview.kind == "volume" for shown in samples):
        parts.insert(0 if samples[0].preview.kind == "volume" else 1, viewer)
    return "".join(parts) + texts


def _text_card(caption: str, sample: TextSample) -> str:
    title = f"<figcaption><strong>{shortened(caption, 120)}</strong></figcaption>"
    return f'<figure class="nbx-card">{title}{as_html(sample.passages)}</figure>'


def _card(shown: ShownSample) -> str:
    preview = shown.preview
    about = "" if preview.data is None else preview.text
    caption = f"<strong>{shortened(shown.caption, 120)}</strong> <span>{text(about)}</span>"
    body = picture_html(preview, shown.caption, SIDE, _scale_for(shown))
    return (
        f'<figure class="nbx-card"><figcaption>{caption}</figcaption>{body}{quiet("; ".join(preview.notes))}</figure>'
    )


def _scale_for(shown: ShownSample) -> Range | None:
    """The dataset's, so that the two compare. A sample far off that scale gets its own, or it would show nothing."""
    usual, data = usual_range(shown.results, shown.preview.field), shown.preview.data
    if usual is None or data is None or not (finite := data[np.isfinite(data)]).size:
        return None
    low, high, span = float(finite.min()), float(finite.max()), usual[1] - usual[0]
    return usual if usual[0] - span / 8 <= low and high <= usual[1] + span / 8 and high - low > span / 8 else None


def picture_html(preview: Preview, name: str, side: int, values: Range | None = None) -> str:
    """An image or a signal with its alt text, or else the words that stand in for it."""
    if preview.data is None:
        tone = " nbx-fault nbx-error" * (preview.kind == "problem")
        return f'<pre class="nbx-words{tone}">{shortened(preview.text, side)}</pre>'
    return image(picture_of(preview, side, values), "; ".join([f"{name}: {preview.text}", *preview.notes]))


def fields_html(samples: Sequence[ShownSample], chosen: Field, layout: Layout) -> str:
    """The fields that have no picture, written out. A series of a few values is both drawn and written."""
    values = [shown.sample if isinstance(shown.sample, dict) else None for shown in samples]
    drawn = {
        shown.preview.field
        for shown in samples
        if shown.preview.data is not None and shown.preview.data.size > MOST_BESIDE * (layout.kind == "signal")
    }
    names = [name for name in dict.fromkeys(name for sample in values for name in sample or ()) if name not in drawn]
    if not names:
        return ""
    names.sort(key=lambda name: name != chosen)
    heads = [shortened(shown.caption, 60) for shown in samples]
    lines = [f"<tr><td></td>{''.join(f'<th>{head}</th>' for head in heads)}</tr>"] * (layout.kind == "text")
    for name in names[:MOST_FIELDS]:
        cells = "".join(
            f"<td>{_written(sample, name, name == chosen and name != layout.mask)}</td>" for sample in values
        )
        lines.append(f"<tr><th>{field_name(name, 20)}</th>{cells}</tr>")
    more = len(names) - MOST_FIELDS
    rest = quiet(f"Choose a field above to see the other {words.count(more, 'field')}.") if more > 0 else ""
    return f'<table class="nbx-fields">{"".join(lines)}</table>{rest}'


def _written(sample: Sample | None, field: Field, in_full: bool) -> str:
    if sample is None or field not in sample:
        return f'<span class="nbx-quiet">{"not read" if sample is None else "missing"}</span>'
    leaf = sample[field]
    is_large = isinstance(leaf.data, np.ndarray) and leaf.data.size > (MOST_BESIDE if leaf.data.ndim == 1 else 200)
    written = summary_of(leaf) if is_large and not in_full else text_of(leaf)
    if len(written) < SCROLLS_FROM and written.count("\n") < 6:
        return text(written)
    classes = "nbx-scrolls" + " nbx-rows" * (len(leaf.form.shape) > 1)
    return f'<div class="{classes}" tabindex="0">{text(written)}</div>{quiet(str(leaf.form) * bool(leaf.form.shape))}'
