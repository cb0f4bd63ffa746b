"""A sample that is drawn as its decoded text."""

from typing import Any

from nbhelpers.model.passages import Passage
from nbhelpers.plots.values import Sample
from nbhelpers.report.passages import passages_of
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Cancelled


class TextSample(Sample):
    """The fields of a sample, and the text that they stand for."""

    passages: tuple[Passage, ...]


def decoded(sample: Any, results: Results, row: int, cancelled: Cancelled) -> Any:
    """Any other sample, and a fault, is given back as it is."""
    if isinstance(sample, dict) and (passages := passages_of(results, row, cancelled)):
        sample = TextSample(sample)
        sample.passages = passages
    return sample
