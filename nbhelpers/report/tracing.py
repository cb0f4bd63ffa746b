"""Follows one sample through the dataset's transforms, for `Report.trace` and the explorer."""

from typing import Any

from nbhelpers.checks.steps import Trace, trace_of
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.report.results import Results
from nbhelpers.scan.fetch import Cancelled, never
from nbhelpers.scan.reader import Key, Reader
from nbhelpers.scan.steps import traced


def trace_row(results: Results, row: int, field: Field = None, cancelled: Cancelled = never) -> Trace:
    """Read a sample and a typical one again, and compare them after each transform."""
    typical, index = results.evidence.typical, results.scan.index(row)
    if results.scan.setup.stream or typical is None:
        raise ValueError("Tracing needs a dataset that can be indexed, with at least one sample that loads.")
    if results.source is None:
        raise ValueError("This report was loaded without its dataset. Run nbh.diagnose(loader) to trace a sample.")
    steps: dict[int, Any] = results.source.fetcher.apply(results.scan, [typical, row], _first_trace, cancelled)
    if failed := [each for each in steps.values() if not isinstance(each, list)]:
        raise ValueError(f"Index {words.key(index)} cannot be traced: {failed[0]}.")
    if not steps[typical]:
        raise ValueError("The dataset has no composed pipeline, such as torchvision's, MONAI's or TorchIO's Compose.")
    blaming = next((finding for finding in results.findings if index in finding.indices), None)
    field = blaming.field if field is None and blaming else field
    return trace_of(steps[row], steps[typical], field, blaming.kind if blaming else "")


def _first_trace(reader: Reader, key: Key) -> list[Any]:
    reader.seed_draw(key, 0)
    return traced(reader, key)
