"""The histograms of a field, and the samples in the bar that was clicked."""

import math

from nbhelpers.model import words
from nbhelpers.plots.histograms import Histogram
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.panel import button, field_name, heading, quiet, shortened

BAR_STRIDE = 100
"""A click names a bar by one number: its histogram's number times this, plus the bar's place in it."""
LISTED = 24
TALLEST, SHORTEST = 54, 6  # pixels


def shapes_html(cursor: Cursor, histograms: list[Histogram], opened: int | None, first: int) -> str:
    if not histograms:
        return ""
    peak = max(max(histogram.counts, default=1) for histogram in histograms)
    drawn = [_histogram(cursor, each, BAR_STRIDE * number, peak, opened) for number, each in enumerate(histograms)]
    name = "the samples" if cursor.field is None else field_name(cursor.field)
    sized = any(histogram.of_sizes for histogram in histograms)
    listing = quiet("Click a bar to list its samples.")
    if opened is not None:
        listing = _listing(cursor.results, histograms[opened // BAR_STRIDE], opened % BAR_STRIDE, first)
    title = heading(f"{'Shapes' if sized else 'Values'} of {name}", "samples, on a log scale")
    return f'{title}<div class="nbx-histograms">{"".join(drawn)}</div>{listing}'


def _histogram(cursor: Cursor, histogram: Histogram, base: int, peak: int, opened: int | None) -> str:
    own = -1 if cursor.row is None else histogram.bars[cursor.row]
    bars = []
    for place, (label, count) in enumerate(zip(histogram.labels, histogram.counts, strict=True)):
        height = SHORTEST + (TALLEST - SHORTEST) * math.log(count) / math.log(max(peak, 2)) if count else 0
        mark = MARKS["error"] if histogram.marked[place] else ""
        above, below = (mark, "") if histogram.ends else (f"{mark} {count:,}", shortened(label, 16))
        classes = [
            "nbx-bar",
            "nbx-odd" * bool(mark),
            "nbx-own" * int(place == own),
            "nbx-open" * (base + place == opened),
        ]
        markup = f'<small>{above}</small><i style="height:{height:.0f}px"></i><span>{below}</span>'
        hint = f"{histogram.title}: {label}, in {words.count(count, 'sample')}"
        bars.append(button(markup, "bar", base + place, " ".join(classes), hint) if count else "<b></b>")
    low, high = histogram.ends or ("", "")
    ends = f'<div class="nbx-ends"><span>{text(low)}</span><span>{text(high)}</span></div>' if histogram.ends else ""
    return (
        f'<figure class="{"nbx-binned" if ends else ""}"><div class="nbx-bars">{"".join(bars)}</div>{ends}'
        f"<figcaption>{text(histogram.title)}</figcaption></figure>"
    )


def _listing(results: Results, histogram: Histogram, bar: int, first: int) -> str:
    rows = histogram.rows(bar)
    chips = [index_chip(results, row) for row in rows[first : first + LISTED].tolist()]
    if first:
        chips.insert(0, button("earlier", "list", max(first - LISTED, 0), "nbx-chip"))
    if (rest := len(rows) - first - LISTED) > 0:
        chips.append(button(f"{rest:,} more", "list", first + LISTED, "nbx-chip"))
    lead = f"{words.count(len(rows), 'sample')} where {histogram.title} is {histogram.labels[bar]}:"
    return f'<div class="nbx-chips nbx-listing"><span>{text(lead)}</span>{"".join(chips)}</div>'


def index_chip(results: Results, row: int) -> str:
    classes = "nbx-chip nbx-error" if results.blamed[row] else "nbx-chip"
    return button(shortened(words.key(results.scan.index(row)), 24), "row", row, classes, f"Go to {results.name(row)}")
