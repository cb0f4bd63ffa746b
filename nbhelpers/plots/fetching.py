"""Reads samples again to draw them. Small pictures are made in the child, which then need not send whole volumes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.model.highlights import ShowDraws
from nbhelpers.model.passages import Passage
from nbhelpers.model.records import Fault, Field, Step
from nbhelpers.plots.fields import CORNERS, Layout, kind_of
from nbhelpers.plots.previews import Preview, preview_of, reduced
from nbhelpers.plots.values import Sample, leaves_of
from nbhelpers.report.passages import as_text, passages_of
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Cancelled, never
from nbhelpers.scan.reader import Key, Reader, attempt
from nbhelpers.scan.steps import traced

OTHER_SPLIT = "Its picture needs the other split's loader. Pass that loader as against=."
EXCERPT_CHARACTERS, EXCERPT_SPANS = 40, 10


class TextSample(Sample):
    """The fields of a sample of tokens, and the text that they stand for."""

    passages: tuple[Passage, ...]


class StepPreview(NamedTuple):
    name: str
    preview: Preview


def sample_of(
    results: Results, row: int | None, cancelled: Cancelled = never, with_text: bool = True
) -> Sample | Fault | str:
    if row is None:
        return OTHER_SPLIT
    sample = results.fetch([row], leaves_of, 0, cancelled)[row]
    if with_text and isinstance(sample, dict) and (passages := passages_of(results, row, cancelled)):
        sample = TextSample(sample)
        sample.passages = passages
    return sample


def thumbnails_of(
    results: Results, rows: Sequence[int], layout: Layout, side: int, draw: int = 0, cancelled: Cancelled = never
) -> dict[int, Preview]:
    fetched = results.fetch(rows, partial(_thumbnail, layout, side), draw, cancelled)
    return {row: each if isinstance(each, Preview) else preview_of(each, layout) for row, each in fetched.items()}


def excerpts_of(results: Results, rows: Sequence[int], cancelled: Cancelled = never) -> dict[int, Preview]:
    """What stands for a thumbnail where the samples are tokens."""
    texts = {}
    for row in rows:
        passages = passages_of(results, row, cancelled)
        text = as_text(passages, EXCERPT_CHARACTERS, EXCERPT_SPANS)
        texts[row] = text.removeprefix(f"{passages[0].title}: ") if len(passages) == 1 else text
    return {row: Preview("text", text=text or "It could not be decoded.") for row, text in texts.items()}


def _thumbnail(layout: Layout, side: int, sample: Any) -> Preview:
    return reduced(preview_of(leaves_of(sample), layout), side)


def example_of(results: Results, row: int | None) -> ShowDraws | None:
    """Where a finding on the pipeline has chosen this sample as its example."""
    shown = (finding.highlight for finding in results.findings)
    return next((each for each in shown if isinstance(each, ShowDraws) and each.row == row), None)


def steps_of(
    results: Results, row: int, layout: Layout, side: int, draw: int = 0, cancelled: Cancelled = never
) -> list[StepPreview]:
    """The sample as loaded and after each transform, in one draw. `sample_of` gives draw 0."""
    assert results.source
    found = results.source.fetcher.apply(results.scan, [row], partial(_traced, layout, side, draw), cancelled)[row]
    if not isinstance(found, list):
        return [StepPreview("as loaded", Preview("problem", text=str(found)))]
    return [
        StepPreview(step.name, Preview("problem", text=str(step.fault))) if isinstance(step, Step) else step
        for step in found
    ]


def _traced(layout: Layout, side: int, draw: int, reader: Reader, key: Key) -> list[Any]:
    reader.seed_draw(key, draw)
    return traced(reader, key, partial(_step, layout, side), lone_too=True)


def _step(layout: Layout, side: int, name: str, result: Any) -> StepPreview:
    preview, fault = attempt(_step_preview, layout, side, result)
    return StepPreview(name, Preview("text", text=f"nbhelpers could not show it ({fault}).") if fault else preview)


def _step_preview(layout: Layout, side: int, result: Any) -> Preview:
    """A transform may see the whole sample, a part of it or a list of crops, so its fields have other names."""
    sample = leaves_of(result)

    def find(field: Field) -> Field:
        key = field and field.rpartition("/")[2]
        alike = (name for name in sample if name and name.rpartition("/")[2] == key and not name.isdigit())
        return field if field in sample else next(alike, None)

    field = find(layout.field)
    if field not in sample:
        field = max(sample, key=lambda name: np.prod(sample[name].form.shape), default=None)
    kind = kind_of(sample[field].form) if field in sample else "text"
    if layout.kind == "signal" and field in sample and sum(size > 1 for size in sample[field].form.shape) == 1:
        kind = "signal"
    # Boxes in another format than plain corners were most likely converted by one of these steps.
    boxes = layout.boxes if layout.box_format == CORNERS or layout.box_format.declared else None
    overlays: dict[str, Any] = {name: find(getattr(layout, name)) for name in ("mask", "box_labels", "keypoints")}
    layout = replace(layout, field=field, kind=kind, boxes=find(boxes), **overlays)
    return reduced(preview_of(sample, layout), side)
