"""Results from which a page can be drawn for sharing. What they do not hold, no table or figure can show."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nbhelpers.model.records import Origin
from nbhelpers.report.redaction import HIDDEN, Redactor, identifies
from nbhelpers.report.results import Reference, Results
from nbhelpers.report.samples import Samples

_NOWHERE = Origin(())


@dataclass(frozen=True, eq=False, repr=False)
class _AnonymousSamples(Samples):
    redact: Callable[[str], str]

    def origin(self, row: int) -> Origin:
        return _NOWHERE

    def name(self, row: int) -> str:
        return self.redact(super().name(row))


@dataclass(frozen=True, eq=False, repr=False)
class AnonymousResults(Results):
    """Without origins, and without the fields that hold text or an ID, also in the samples that are read again."""

    redact: Callable[[str], str] = field(kw_only=True)

    @staticmethod
    def made_from(results: Results) -> "AnonymousResults":
        redactor, scan, leaves = Redactor(results), copy.copy(results.scan), results.scan.leaves()
        shown = redactor.fields - {name for name in leaves if identifies(scan, name)}
        scan.columns = {name: column for name, column in scan.columns.items() if name in shown}
        summary = redactor.summary()
        return AnonymousResults(scan, lambda _row: _NOWHERE, summary, results.versions, results.source, redact=redactor)

    @cached_property
    def samples(self) -> Samples:
        return _AnonymousSamples(self.scan, self.findings, self.evidence, self.redact)

    def reference_for(self, row: int, batch: int | None) -> Reference | None:
        reference = super().reference_for(row, batch)
        if reference is None or (reference.results is self and reference.row is not None):
            return reference
        # Its caption holds a key or the origin of the other split's sample.
        other = self if reference.results is self else AnonymousResults.made_from(reference.results)
        caption = "Its match in the other split" + (
            "" if reference.row is None else f": {other.samples.name(reference.row)}"
        )
        return Reference(other, reference.row, caption)

    def fetch(self, rows: Sequence[int], convert: Callable[[Any], Any], *more: Any, **options: Any) -> dict[int, Any]:
        """For `convert=leaves_of`. Anything but a sample is an error or a reason, which may quote a path."""
        return {row: self._cleaned(each) for row, each in super().fetch(rows, convert, *more, **options).items()}

    def _cleaned(self, sample: Any) -> Any:
        if not isinstance(sample, dict):
            return self.redact(str(sample))
        shown = {name: leaf for name, leaf in sample.items() if name in self.scan.columns}
        return {
            name: leaf._replace(data=HIDDEN) if isinstance(leaf.data, str) else leaf for name, leaf in shown.items()
        }
