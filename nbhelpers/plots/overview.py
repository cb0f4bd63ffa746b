"""Figures of a whole scan: the epoch as a strip, and the shapes of a field."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.plots.canvas import InlineFigure, canvas, explain, wrapped
from nbhelpers.plots.histograms import Histogram, histograms_of, subject_of, varying
from nbhelpers.plots.strip import STATUS_WORDS, cells_of
from nbhelpers.report.batches import BatchStatus
from nbhelpers.report.results import ReportLike, Results

RED, BLUE = "#d93a30", "#6b93c4"
COLOURS = {
    BatchStatus.FINE: "#8fc7a0",
    BatchStatus.UNREAD: "#d5d9dc",
    BatchStatus.SUSPECT: "#e39b1b",
    BatchStatus.FAILS: RED,
}
HEIGHTS = {BatchStatus.FINE: 0.5, BatchStatus.UNREAD: 0.25, BatchStatus.SUSPECT: 0.75, BatchStatus.FAILS: 1.0}


def epoch(report: ReportLike, *, ax: Axes | None = None) -> Figure:
    """Draw the next epoch with a cell for each batch. A cell that stands for several shows the worst."""
    results = Results.of(report)
    figure, ax = canvas(ax, (8, 1.8))
    ax.set_title(wrapped(results.summary.verdict, 100), loc="left", fontsize=10, parse_math=False, pad=22)
    if not (cells := cells_of(results)):
        return explain(figure, ax, "The epoch has no batches.")
    ax.bar(
        [(cell.start + cell.end - 1) / 2 for cell in cells],
        [HEIGHTS[cell.status] for cell in cells],
        [0.8 * (cell.end - cell.start) for cell in cells],
        color=[COLOURS[cell.status] for cell in cells],
    )
    ax.set(xlim=(-0.5, results.batches.count - 0.5), ylim=(0, 1.05), yticks=[], xlabel="batch")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.spines[["top", "right", "left"]].set_visible(False)
    counts = {status: int((results.batches.status == status).sum()) for status in BatchStatus}
    keys = [Patch(color=COLOURS[each], label=f"{STATUS_WORDS[each]}: {n:,}") for each, n in counts.items() if n]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, frameon=False, fontsize=8)
    return figure


def shapes(report: ReportLike, field: Field = None) -> Figure:
    """Draw a histogram of sizes for each axis of a field, by default the one at fault or else the largest."""
    results = Results.of(report)
    field = results.fields.chosen(field)
    if not (histograms := histograms_of(results, field)):
        return explain(*canvas(None, (6, 1.2)), "No sample could be read, so there are no shapes.")
    if any(histogram.subject == "values" for histogram in histograms):  # sizes that all agree would only distract
        histograms = varying(histograms) or histograms
    columns = min(len(histograms), 4)
    rows = math.ceil(len(histograms) / columns)
    figure = InlineFigure(figsize=(min(8, 1.5 + 3 * columns), 0.4 + 2.1 * rows), layout="constrained")
    figure.suptitle(wrapped(f"{subject_of(histograms)} of {words.named(field)}", 50), fontsize=11, parse_math=False)
    tallest = max(max(histogram.counts, default=1) for histogram in histograms)
    for place, histogram in enumerate(histograms):
        ax = figure.add_subplot(rows, columns, place + 1)
        _draw_histogram(ax, histogram, tallest)
        ax.set_ylabel("" if place % columns else "samples (log scale)", fontsize=9)
    return figure


def _draw_histogram(ax: Axes, histogram: Histogram, tallest: int) -> None:
    places = range(len(histogram.counts))
    bars = ax.bar(places, histogram.counts, color=[RED if marked else BLUE for marked in histogram.marked])
    ax.set(
        yscale="log",
        ylim=(0.4, 4 * tallest),
        xlim=(min(-0.6, len(places) / 2 - 2), max(len(places) - 0.4, len(places) / 2 + 1)),
    )
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set_xlabel(histogram.title, fontsize=9)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    if histogram.ends:
        ax.set_xticks([places[0], places[-1]], histogram.ends)
    else:
        slant = 30 if sum(map(len, histogram.labels)) > 24 else 0
        ax.set_xticks(places, histogram.labels, parse_math=False, rotation=slant)
    notes = [
        f"✖ {count:,}" if marked else "" if histogram.ends else f"{count:,}"
        for count, marked in zip(histogram.counts, histogram.marked, strict=True)
    ]
    ax.bar_label(bars, notes, fontsize=8, padding=1)
