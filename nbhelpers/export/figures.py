"""Chooses a page's figures, and embeds them as PNG."""

import io
import itertools
import warnings
from collections.abc import Iterable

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
from nbhelpers.plots.cards import comparison_html, still_html
from nbhelpers.plots.drawing import figure_of_draws
from nbhelpers.plots.fields import varies
from nbhelpers.plots.histograms import histograms_of, varying
from nbhelpers.plots.markup import quiet
from nbhelpers.report.html import attribute, data_url
from nbhelpers.report.results import Results

MOST_FIELDS = 6
MOST_PICTURES = 6
DPI = 144
SHOWN_DPI = 96
"""Lower than `DPI`, so that figures stay sharp on high-resolution screens."""


@style.context("default")  # the page's colours assume a white figure, whatever the user's style
def epoch_figure(results: Results) -> str:
    return _embedded(plots.epoch(results), "The state of each batch") if results.batches.count else ""


@style.context("default")
def shape_figures(results: Results) -> str:
    if not results.scan.fine.any() or not results.fields.names:
        return ""
    at_fault = [field for field in map(results.fields.at_fault, results.findings) if field in results.fields.names]
    measured = [field for field in results.fields.names if results.scan.columns[field].results(RANGE) is not None]
    ranked = dict.fromkeys([*at_fault, results.fields.largest, *measured])
    fields = [field for field in ranked if varying(histograms_of(results, field))]
    figures = [
        _embedded(plots.shapes(results, field), f"Histograms of {words.named(field)}") for field in fields[:MOST_FIELDS]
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
        if results.roles[field].role is Role.CLASS and not results.roles[field].is_target and varies(results, field)
    ]
    forms = results.fields.usual_forms
    texts = [name for name in groups if name in forms and forms[name].family == "text"]
    figure = plots.profile(results, next(iter(texts + groups), None))
    return _embedded(figure, "Sizes, values and classes of the samples") if figure.get_suptitle() else ""


def picture_figures(results: Results) -> str:
    """Samples that do not load have no picture. Every finding gets one picture before any gets a second."""
    shown = results.samples.blamed & results.scan.fine & bool(results.fields.names)
    blamed = [results.plan.keys.rows(finding.indices) for finding in results.findings]
    rows = interleaved(rows[shown[rows]][:MOST_PICTURES].tolist() for rows in blamed)[:MOST_PICTURES]
    figures = []
    for row in rows:
        origin = quiet(str(results.samples.origin(row)))
        figures.append(f'<div class="nbh-picture">{comparison_html(results, row, with_text=False)}{origin}</div>')
    return still_html(_gallery(figures, int(np.count_nonzero(shown)), "sample"))


@style.context("default")
def draw_figures(results: Results) -> str:
    """For the findings that blame the pipeline."""
    shown = {each.highlight: each.field for each in results.findings if isinstance(each.highlight, ShowDraws)}
    if results.source is None or not shown:
        return ""
    redact = results.redact if isinstance(results, AnonymousResults) else str
    figures = [
        _embedded(
            figure_of_draws(results, example.row, field, example.draw, redact=redact),
            f"Draws of {results.samples.name(example.row)}",
        )
        for example, field in list(shown.items())[:MOST_PICTURES]
    ]
    return _gallery(figures, len(shown), "sample")


def interleaved(rows_by_finding: Iterable[list[int]]) -> list[int]:
    """The first row of each finding, then the second of each, and so on, without repeats."""
    turns = itertools.zip_longest(*rows_by_finding)
    return [*dict.fromkeys(row for turn in turns for row in turn if row is not None)]


def _gallery(figures: list[str], total: int, noun: str) -> str:
    more = f"<p>Not drawn: {words.count(total - len(figures), f'more {noun}')}.</p>" if total > len(figures) else ""
    return f'<div class="nbh-figures">{"".join(figures)}</div>{more}' if figures else ""


def _embedded(figure: Figure, description: str) -> str:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has those characters
        figure.savefig(file, format="png", dpi=DPI)
    source = data_url(file.getvalue())
    width = round(figure.get_figwidth() * SHOWN_DPI)
    image = f'<img src="{source}" width="{width}" alt="{attribute(description)}">'
    return f'<figure class="nbh-chart">{image}</figure>'
