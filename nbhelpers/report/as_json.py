"""A report as strict JSON, for scripts. docs/ci.md describes it; a change that could break one raises `VERSION`."""

import json
import numbers
from dataclasses import asdict
from typing import Any

from nbhelpers.model.findings import Finding
from nbhelpers.report.results import Results

VERSION = 1


def report_json(results: Results) -> str:
    summary, failure = results.summary, results.first_failure
    content = {
        "version": VERSION,
        "ok": summary.ok,
        "partial": summary.partial,
        "verdict": summary.verdict,
        "coverage": summary.coverage,
        "first_failure": failure and vars(failure) | {"index": _index(failure.index)},
        "findings": [*map(_finding, summary.findings)],
        "culprits": [_culprit(results, row) for row in results.samples.blamed.nonzero()[0].tolist()],
        "checks": [*map(asdict, summary.outcomes)],
        "software": results.versions,
    }
    return json.dumps(content, indent=1, allow_nan=False, default=int) + "\n"


def _finding(finding: Finding) -> dict[str, Any]:
    names = ("check", "kind", "severity", "known", "field", "headline", "message", "remedy", "details")
    return {name: getattr(finding, name) for name in names} | {
        "indices": [*map(_index, finding.indices)],
        "code": finding.code if finding.has_own_code else None,
    }


def _culprit(results: Results, row: int) -> dict[str, Any]:
    origin = results.samples.origin(row)
    return {
        "index": _index(results.scan.index(row)),
        "checks": [finding.check for finding in results.samples.findings_on(row)],
        "origin": str(origin),
        "path": origin.path or None,
        "files": origin.files,
        "names": {field: text.strip("'\"") for field, text in origin.names},
    }


def _index(index: Any) -> Any:
    """A sampler may give any object."""
    if isinstance(index, tuple | list):
        return [*map(_index, index)]
    return index if isinstance(index, str | numbers.Integral | None) else repr(index)
