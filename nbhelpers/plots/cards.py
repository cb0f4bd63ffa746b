"""A sample beside the one that it is compared with, as HTML: for the explorer, `why` and the page.

The captions are text and not part of the pictures, so they wrap, follow the theme and can be copied.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np

from nbhelpers.checks.subjects import subjects
from nbhelpers.ct.planes import open_stack
from nbhelpers.ct.windows import WindowLike
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterparts
from nbhelpers.model.records import Fault, Field
from nbhelpers.plots.fetching import TextSample, sample_of
from nbhelpers.plots.fields import layout_of, usual_range
from nbhelpers.plots.markup import field_name, image, quiet, shortened
from nbhelpers.plots.previews import Preview, Range, preview_of, windowed_slice
from nbhelpers.plots.rendering import picture_of
from nbhelpers.plots.values import Sample, summary_of, text_of
from nbhelpers.report.html import text
from nbhelpers.report.passages import as_html
from nbhelpers.report.results import Reference, Results

STYLE = files(__package__).joinpath("cards.css").read_text(encoding="utf-8")
SIDE = 512
MOST_FIELDS = 8
MOST_CHARACTERS = 2000
"""Of the words that stand in for a picture."""
SCROLLS_FROM = 300
"""Characters. A longer value gets a box with a scroll bar."""
MOST_BESIDE = 2048
"""Numbers. A larger array is written out only when its field is chosen."""


@dataclass(frozen=True, eq=False)
class Card:
    """One of the two samples on show."""

    results: Results
    row: int | None
    caption: str
    sample: Sample | Fault | str
    preview: Preview
    values: Range | None = None
    """Those that are drawn from black to white, where a window sets them."""

    @classmethod
    def of(cls, reference: Reference, sample: Sample | Fault | str, field: Field) -> "Card":
        results, row, _ = reference
        preview = preview_of(sample, layout_of(results, field))
        if preview.kind == "volume" and not preview.placed and results.source and row is not None:
            assert preview.data is not None
            dataset = torch_loader(results.source.loader).dataset
            found = (each.with_geometry(results.scan, row, preview.data, dataset) for each in subjects())
            preview = replace(preview, placed=next(filter(None, found), None))
        return cls(*reference, sample, preview)

    @property
    def findings(self) -> list[Finding]:
        return [] if self.row is None else self.results.samples.findings_on(self.row)

    @property
    def has_wrong_values(self) -> bool:
        """A window that is fitted to such values would hide them."""
        return any(finding.kind == "values" for finding in self.findings)

    def sliced(self, window: WindowLike | None, plane: str = "axial", number: int | None = None) -> "Card":
        """With one slice in the place of its volume."""
        if self.preview.kind != "volume":
            return self
        preview, values = windowed_slice(self.preview, window, None, plane, number)
        return replace(self, preview=preview, values=values)


def culprit_html(results: Results) -> str:
    """The sample that the loop stops at, or else the first culprit. Empty if that cannot be read."""
    failure, blamed = results.summary.failure, np.flatnonzero(results.samples.blamed)
    row = next(iter(blamed.tolist()), None)
    if failure and failure.index is not None:
        row = results.samples.row_of(failure.index)
    if row is None or results.source is None or not results.scan.fine[row] or not results.fields.names:
        return ""
    try:
        return still_html(comparison_html(results, row))
    finally:
        results.close_readers()


def comparison_html(results: Results, row: int, with_text: bool = True) -> str:
    """Reads a sample and its reference again. Only the field at fault and the labels are written out."""
    field = results.fields.default(row)
    both = results.side_by_side(row, results.batches.of_row(row))
    cards = [Card.of(each, sample_of(each.results, each.row, with_text=with_text), field) for each in both]
    usual, window = cards[-1].preview, None
    if cards[0].has_wrong_values and usual.kind == "volume":
        window = open_stack(usual.volume).scale.own_window()
    layout = layout_of(results, field)
    written = {field, *layout.labels} - {layout.mask, layout.boxes, layout.keypoints} | {layout.field}
    return cards_html([card.sliced(window) for card in cards]) + fields_html(cards, field, written)


def still_html(body: str) -> str:
    """For a place that lacks the explorer's style sheet."""
    return f'<style>{STYLE}</style><div class="nbx-still">{body}</div>' if body else ""


def cards_html(cards: Sequence[Card], viewer: str = "") -> str:
    """`viewer` stands for the volumes among them. Samples that are only text are left to `fields_html`."""
    texts = "".join(_text_card(each.caption, each.sample) for each in cards if isinstance(each.sample, TextSample))
    texts = texts and f'<div class="nbx-cards">{texts}</div>'
    if all(card.preview.kind == "text" and isinstance(card.sample, dict) for card in cards):
        return texts
    pictures = "".join(_card(card) for card in cards if card.preview.kind != "volume")
    parts = [f'<div class="nbx-cards">{pictures}</div>'] if pictures else []
    if any(card.preview.kind == "volume" for card in cards):
        parts.insert(0 if cards[0].preview.kind == "volume" else 1, viewer)
    return "".join(parts) + texts


def _text_card(caption: str, sample: TextSample) -> str:
    title = f"<figcaption><strong>{shortened(caption, 240)}</strong></figcaption>"
    return f'<figure class="nbx-card">{title}{as_html(sample.passages)}</figure>'


def _card(card: Card) -> str:
    preview = card.preview
    about = "" if preview.data is None else preview.text
    caption = f"<strong>{shortened(card.caption, 240)}</strong> <span>{text(about)}</span>"
    body = picture_html(preview, card.caption, SIDE, card.values or _scale_for(card))
    return (
        f'<figure class="nbx-card"><figcaption>{caption}</figcaption>{body}{quiet("; ".join(preview.notes))}</figure>'
    )


def _scale_for(card: Card) -> Range | None:
    """The dataset's, so that the two compare. A sample far off that scale gets its own, or it would show nothing."""
    usual, data = usual_range(card.results, card.preview.field), card.preview.data
    if usual is None or data is None or not (finite := data[np.isfinite(data)]).size:
        return None
    low, high, span = float(finite.min()), float(finite.max()), usual[1] - usual[0]
    return usual if usual[0] - span / 8 <= low and high <= usual[1] + span / 8 and high - low > span / 8 else None


def picture_html(preview: Preview, name: str, side: int, values: Range | None = None) -> str:
    """An image or a signal with its alt text, or else the words that stand in for it."""
    if preview.data is None:
        tone = " nbx-error" * (preview.kind == "problem")
        return f'<div class="nbx-words{tone}">{text(preview.text[:MOST_CHARACTERS])}</div>'
    return image(picture_of(preview, side, values), "; ".join([f"{name}: {preview.text}", *preview.notes]))


def fields_html(cards: Sequence[Card], chosen: Field, among: Collection[Field] | None = None) -> str:
    """The fields that have no picture, written out. A series of a few values is both drawn and written."""
    values = [card.sample if isinstance(card.sample, dict) else None for card in cards]
    layout = layout_of(cards[0].results, chosen)
    drawn = {
        card.preview.field
        for card in cards
        if card.preview.data is not None and card.preview.data.size > MOST_BESIDE * (layout.kind == "signal")
    }
    names = [name for name in dict.fromkeys(name for sample in values for name in sample or ()) if name not in drawn]
    names = [name for name in names if among is None or name in among]
    if not names:
        return ""
    names.sort(key=lambda name: name != chosen)
    heads = "".join(f"<th>{shortened(card.caption, 240)}</th>" for card in cards)
    lines = [f"<tr><td></td>{heads}</tr>"] * (layout.kind == "text")
    at_fault = {
        cards[0].results.fields.at_fault(finding, cards[0].row)
        for finding in cards[0].findings
        if not isinstance(finding.highlight, Counterparts)
    }
    for name in names[:MOST_FIELDS]:
        first, *others = (_written(sample, name, name == chosen and name != layout.mask) for sample in values)
        cells = "".join(f"<td>{cell}</td>" for cell in others)
        marked = ' class="nbx-at-fault"' * (name in at_fault)
        lines.append(f"<tr><th>{field_name(name, 20)}</th><td{marked}>{first}</td>{cells}</tr>")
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
