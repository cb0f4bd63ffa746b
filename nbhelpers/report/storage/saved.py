"""Saves and loads the parts of a report. Its conclusions are stored as they were reached, and never judged again."""

import platform
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import Origin
from nbhelpers.model.summary import Summary
from nbhelpers.report.storage import schema
from nbhelpers.report.storage.archive import Reader, Writer, reading, require
from nbhelpers.report.storage.atomic import PathLike, destination
from nbhelpers.report.storage.measurements import dump_scan, load_scan
from nbhelpers.report.storage.origins import OriginTable
from nbhelpers.report.storage.schema import FLAG, INTEGER, TEXT, many, optional
from nbhelpers.report.storage.tabulate import tabulate
from nbhelpers.scan.table import Scan


class Saved(NamedTuple):
    scan: Scan
    origin: Callable[[int], Origin]
    summary: Summary
    versions: dict[str, str]
    """Of the software that made the scan."""


def current_versions() -> dict[str, str]:
    packages = {name: str(sys.modules[name].__version__) for name in ("nbhelpers", "torch", "numpy")}
    return packages | {"Python": platform.python_version(), platform.system(): platform.machine()}


def save(path: PathLike, saved: Saved) -> None:
    destination(path)  # refuse before the work
    writer = Writer(saved.versions)
    _dump_summary(writer, saved.scan, saved.summary)
    dump_scan(writer, saved.scan)
    tabulate(saved.scan, saved.origin).dump(writer)
    writer.write(path)


def load(path: PathLike) -> Saved:
    with reading(path) as reader:
        scan = load_scan(reader)
        summary = _load_summary(reader, scan)
        scan.finished = not summary.partial
        versions = {name: TEXT.load(version) for name, version in dict(reader.manifest["versions"]).items()}
        return Saved(scan, OriginTable.load(reader, scan), summary, versions)


def _dump_summary(writer: Writer, scan: Scan, summary: Summary) -> None:
    keys, failure = scan.plan.keys, summary.failure
    for number, finding in enumerate(summary.findings):
        writer.array(f"findings/{number}", keys.rows(finding.indices), "<i4")
    row = None if failure is None or failure.index is None else keys.row(failure.index)
    content = {
        "verdict": summary.verdict,
        "partial": summary.partial,
        "first_failure": failure and schema.FAILURE.dump(failure) | {"row": row},
        "findings": many(schema.FINDING).dump(summary.findings),
        "anatomy": schema.ANATOMY.dump(summary.anatomy),
        "loop": summary.loop,
        "coverage": list(summary.coverage),
    }
    writer.document("report.json", content)


def _load_summary(reader: Reader, scan: Scan) -> Summary:
    content = reader.document("report.json")
    return Summary(
        verdict=TEXT.load(content["verdict"]),
        failure=None if content["first_failure"] is None else _load_failure(content["first_failure"], scan),
        findings=[_load_finding(reader, scan, *item) for item in enumerate(content["findings"])],
        anatomy=schema.ANATOMY.load(content["anatomy"]),
        loop=TEXT.load(content["loop"]),
        coverage=many(TEXT).load(content["coverage"]),
        partial=FLAG.load(content["partial"]),
    )


def _load_failure(data: Any, scan: Scan) -> Failure:
    failure, row = schema.FAILURE.load(data), optional(INTEGER).load(data["row"])
    require(min(failure.batch, failure.position or 0, row or 0) >= 0, "the first failure is out of range")
    return failure if row is None else replace(failure, index=scan.index(row))


def _load_finding(reader: Reader, scan: Scan, number: int, data: Any) -> Finding:
    rows = reader.array(f"findings/{number}.npy", "<i4", below=len(scan.state))
    return replace(schema.FINDING.load(data), indices=scan.plan.keys.indices[rows].tolist())
