"""The histograms of the chosen field."""

import math

from nbhelpers.model import words
from nbhelpers.plots.histograms import Histogram, subject_of
from nbhelpers.plots.markup import field_name, quiet, shortened
from nbhelpers.report.html import MARKS, text
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.panels.markup import button, heading

TALLEST, SHORTEST = 54, 6  # pixels


def shapes_html(cursor: Cursor, histograms: list[Histogram]) -> str:
    if not histograms:
        return ""
    peak = max(max(histogram.counts, default=1) for histogram in histograms)
    drawn = [_histogram(cursor, each, number, peak) for number, each in enumerate(histograms)]
    name = "the samples" if cursor.field is None else field_name(cursor.field)
    title = heading(f"{subject_of(histograms)} of {name}", "samples, on a log scale")
    return f'{title}<div class="nbx-histograms">{"".join(drawn)}</div>{quiet("Click a bar to see its samples.")}'


def _histogram(cursor: Cursor, histogram: Histogram, number: int, peak: int) -> str:
    own = -1 if cursor.row is None else histogram.bars[cursor.row]
    bars = []
    for place, (label, count) in enumerate(zip(histogram.labels, histogram.counts, strict=True)):
        height = SHORTEST + (TALLEST - SHORTEST) * math.log(count) / math.log(max(peak, 2)) if count else 0
        mark = MARKS["error"] if histogram.marked[place] else ""
        above, below = (mark, "") if histogram.ends else (f"{mark} {count:,}", shortened(label, 16))
        classes = ["nbx-bar", "nbx-odd" * bool(mark), "nbx-own" * int(place == own)]
        markup = f'<small>{above}</small><i style="height:{height:.0f}px"></i><span>{below}</span>'
        hint = f"{histogram.title}: {label}, in {words.count(count, 'sample')}"
        bars.append(
            button(markup, "shape_bar", f"{number} {place}", " ".join(classes), hint, label=hint)
            if count
            else "<b></b>"
        )
    low, high = histogram.ends or ("", "")
    ends = f'<div class="nbx-ends"><span>{text(low)}</span><span>{text(high)}</span></div>' if histogram.ends else ""
    return (
        f'<figure class="{"nbx-binned" if ends else ""}"><div class="nbx-bars">{"".join(bars)}</div>{ends}'
        f"<figcaption>{text(histogram.title)}</figcaption></figure>"
    )
