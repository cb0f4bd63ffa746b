"""Saves and loads the parts of a report. Its conclusions are stored as they were reached, and never judged again."""

import platform
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nbhelpers.checks import CHECKS
from nbhelpers.checks.running import measures_of
from nbhelpers.model.records import Origin
from nbhelpers.model.summary import Summary
from nbhelpers.report.storage import format1
from nbhelpers.report.storage.archive import FORMAT, MANIFEST, VERSION, Archive, reading, require
from nbhelpers.report.storage.atomic import PathLike, destination
from nbhelpers.report.storage.measurements import dump_scan, load_scan
from nbhelpers.report.storage.origins import OriginTable
from nbhelpers.report.storage.records import dump_record, load_record
from nbhelpers.scan.files.fingerprints import hash_files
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
    hash_files(saved.scan.files)  # they may be gone when this report is compared with another
    archive = Archive({})
    archive.put_document(MANIFEST, {"format": FORMAT, "version": VERSION, "versions": saved.versions})
    _dump_summary(archive, saved.scan, saved.summary)
    dump_scan(archive, saved.scan, measures_of(CHECKS))
    OriginTable.of(saved.scan, saved.origin).dump(archive)
    archive.write(path)


def load(path: PathLike) -> Saved:
    with reading(path) as archive:
        manifest = archive.take_document(MANIFEST)
        if manifest["version"] == 1:
            format1.upgrade(archive)
        scan = load_scan(archive, measures_of(CHECKS))
        summary = _load_summary(archive, scan)
        scan.finished = not summary.partial
        versions = {name: load_record(version, str) for name, version in dict(manifest["versions"]).items()}
        return Saved(scan, OriginTable.load(archive, scan), summary, versions)


def _dump_summary(archive: Archive, scan: Scan, summary: Summary) -> None:
    """Indices are saved as rows, since an index can be any object."""
    keys, failure = scan.plan.keys, summary.failure
    for number, finding in enumerate(summary.findings):
        archive.put_array(f"findings/{number}", keys.rows(finding.indices), "<i4")
    if failure and failure.index is not None:
        failure = replace(failure, index=keys.row(failure.index))
    findings = [replace(finding, indices=[]) for finding in summary.findings]
    archive.put_document("report.json", dump_record(replace(summary, failure=failure, findings=findings)))


def _load_summary(archive: Archive, scan: Scan) -> Summary:
    summary: Summary = load_record(archive.take_document("report.json"), Summary)
    if failure := summary.failure:
        row = load_record(failure.index, int | None)
        require(min(failure.batch, failure.position or 0, row or 0) >= 0, "the first failure is out of range")
        failure = replace(failure, index=None if row is None else scan.index(row))
    findings = []
    for number, finding in enumerate(summary.findings):
        rows = archive.take_array(f"findings/{number}", "<i4", below=len(scan.state))
        findings.append(replace(finding, indices=scan.plan.keys.indices[rows].tolist()))
    return replace(summary, failure=failure, findings=findings)
