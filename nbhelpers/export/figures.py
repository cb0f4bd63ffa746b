"""Chooses a page's figures, and embeds them as PNG."""

import base64
import io
import itertools
import warnings

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from nbhelpers import plots
from nbhelpers.checks.splits.fields import fields_by_name
from nbhelpers.export.anonymous import AnonymousResults
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.highlights import ShowDraws
from nbhelpers.model.roles import Role
from nbhelpers.plots.drawing import figure_of_draws
from nbhelpers.report.html import attribute, text
from nbhelpers.report.results import Results

MOST_FIELDS = 6
MOST_PICTURES = 6
DPI = 144
SHOWN_DPI = 96
"""Lower than `DPI`, so that figures stay sharp on high-resolution screens."""


@style.context("default")  # the page's colours assume a white figure, whatever the user's style
def epoch_figure(results: Results) -> str:
    return _embedded(plots.epoch(results), "The state of each batch", "nbh-chart") if results.batches.count else ""


@style.context("default")
def shape_figures(results: Results) -> str:
    if not results.scan.fine.any() or not results.fields.names:
        return ""
    at_fault = [finding.field for finding in results.findings if finding.field in results.fields.names]
    measured = [field for field in results.fields.names if results.scan.columns[field].results(RANGE) is not None]
    fields = list(dict.fromkeys([*at_fault, results.fields.largest, *measured]))
    figures = [
        _embedded(plots.shapes(results, field), f"Histograms of {words.named(field)}", "nbh-chart")
        for field in fields[:MOST_FIELDS]
    ]
    return _gallery(figures, len(fields), "field")


@style.context("default")
def profile_figure(results: Results) -> str:
    """Grouped by the first field that names a few groups, as a site does."""
    if not results.scan.fine.any() or not results.fields.names:
        return ""
    groups = [
        name
        for name, field in fields_by_name(results.evidence).items()
        if results.roles[field].role is Role.CLASS and not results.roles[field].is_target
    ]
    texts = [
        name
        for name in groups
        if name in results.fields.usual_forms and results.fields.usual_forms[name].family == "text"
    ]
    figure = plots.profile(results, next(iter(texts + groups), None))
    return _embedded(figure, "Sizes, values and classes of the samples", "nbh-chart") if figure.get_suptitle() else ""


@style.context("default")
def picture_figures(results: Results) -> str:
    """Samples that do not load have no picture. Every finding gets one picture before any gets a second."""
    shown = results.samples.blamed & results.scan.fine & bool(results.fields.names)
    blamed = [results.plan.keys.rows(finding.indices) for finding in results.findings]
    turns = itertools.zip_longest(*(rows[shown[rows]][:MOST_PICTURES].tolist() for rows in blamed))
    rows = list(dict.fromkeys(row for turn in turns for row in turn if row is not None))[:MOST_PICTURES]
    figures = []
    try:
        for row in rows:
            caption = ": ".join(filter(None, [results.samples.name(row), str(results.samples.origin(row))]))
            figure = plots.sample(results, results.scan.index(row))
            figures.append(
                _embedded(figure, f"{results.samples.name(row)} beside a typical sample", "nbh-picture", caption)
            )
    finally:
        if results.source:
            results.source.fetcher.close()
    return _gallery(figures, int(np.count_nonzero(shown)), "sample")


@style.context("default")
def draw_figures(results: Results) -> str:
    """For the findings that blame the pipeline."""
    shown = {each.highlight: each.field for each in results.findings if isinstance(each.highlight, ShowDraws)}
    if results.source is None or not shown:
        return ""
    redact = results.redact if isinstance(results, AnonymousResults) else str
    try:
        figures = [
            _embedded(
                figure_of_draws(results, example.row, field, example.draw, redact=redact),
                f"Draws of {results.samples.name(example.row)}",
                "nbh-chart",
            )
            for example, field in list(shown.items())[:MOST_PICTURES]
        ]
    finally:
        results.source.fetcher.close()
    return _gallery(figures, len(shown), "sample")


def _gallery(figures: list[str], total: int, noun: str) -> str:
    more = f"<p>Not drawn: {words.count(total - len(figures), f'more {noun}')}.</p>" if total > len(figures) else ""
    return f'<div class="nbh-figures">{"".join(figures)}</div>{more}' if figures else ""


def _embedded(figure: Figure, description: str, kind: str, caption: str = "") -> str:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has those characters
        figure.savefig(file, format="png", dpi=DPI)
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    width = round(figure.get_figwidth() * SHOWN_DPI)
    below = f"<figcaption>{text(caption)}</figcaption>" if caption else ""
    image = f'<img src="{source}" width="{width}" alt="{attribute(description)}">'
    return f'<figure class="{kind}">{image}{below}</figure>'
