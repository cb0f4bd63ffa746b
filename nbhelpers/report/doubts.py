"""Looks up what the vectors of `embed=` say against a sample, for the views that show it beside its neighbours."""

from typing import NamedTuple

from nbhelpers.model import words
from nbhelpers.model.highlights import Doubts
from nbhelpers.model.records import Field
from nbhelpers.report.results import Results

SHOWN = 5


class Doubted(NamedTuple):
    verdict: str
    field: Field
    """Of the label in doubt. None for an outlier."""
    neighbours: list[int]
    """Rows, nearest first."""


def doubt_of(results: Results, row: int) -> Doubted | None:
    index = results.scan.index(row)
    for finding in results.findings:
        for doubt in finding.highlight.samples if isinstance(finding.highlight, Doubts) else ():
            if doubt.index == index:
                labels = f"Labelled {words.key(doubt.label)}, likelier {words.key(doubt.likelier)}"
                verdict = f"{'An outlier' if doubt.label is None else labels} (score {doubt.score:.2f})"
                return Doubted(verdict, finding.field, [*map(results.samples.row_of, doubt.neighbours[:SHOWN])])
    return None
