"""Rewrites the members of a format 1 file as format 2, in memory, so that there is only one reader."""

from typing import Any

from nbhelpers.checks import CHECKS
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import State
from nbhelpers.report.storage.archive import Archive
from nbhelpers.report.storage.values import load_value

_PLAIN_ACTIONS = {
    "skip": "Skip",
    "copy": "CopySamples",
    "already_collated": "PassBatchThrough",
    "sampler_as_batch_sampler": "UseAsBatchSampler",
}


def upgrade(archive: Archive) -> None:
    report, scan = archive.take_document("report.json"), archive.take_document("scan.json")
    failure = report["first_failure"]
    report["failure"] = failure and failure | {"index": failure["row"]}
    for finding in report["findings"]:
        finding["repair"] = _action(load_value(finding["repair"]))
    found = {finding["check"] for finding in report["findings"]}
    unknown = {"result": "not run", "reason": "The report is in format 1, which does not record this."}
    report["outcomes"] = [
        {"check": name, "looks_for": check.looks_for, **({"result": "found"} if name in found else unknown)}
        for name, check in CHECKS.items()
    ]
    scan["confirmation"] = {"typical": scan["typical"], "steps": scan["traces"]}
    scan["caught"] = []
    for name in ("at", "which"):
        archive.put_array(f"caught/{name}", [], "<i4")
    scan["measures"] = []
    for number, field in enumerate(scan["fields"]):
        if field["numbers"]:
            field["measures"] = [RANGE.name, LEVEL.name]
            _upgrade_numbers(archive, f"fields/{number}")
    archive.put_document("report.json", report)
    archive.put_document("scan.json", scan)


def _action(repair: dict[str, Any]) -> dict[str, Any] | None:
    match repair:
        case {"rules": rules}:
            return {"class": "Collate", "rules": [{"field": at, "name": name, **more} for at, name, more in rules]}
        case {"to_hu": arguments}:
            return {"class": "RestoreHU", **arguments}
        case {"settings": {"num_workers": count}}:
            return {"class": "SetWorkers", "count": count}
        case {"settings": {"drop_last": drop}}:
            return {"class": "SetDropLast", "drop": drop}
    return next(({"class": _PLAIN_ACTIONS[name]} for name in repair), None)


def _upgrade_numbers(archive: Archive, folder: str) -> None:
    low = archive.take_array(f"{folder}/low", "<f8")
    ranges, levels = (measure.blank_result().repeat(len(low)) for measure in (RANGE, LEVEL))
    ranges["low"], ranges["high"] = low, archive.take_array(f"{folder}/high", "<f8", len(low))
    levels["level"] = archive.take_array(f"{folder}/level", "<f4", len(low))
    for number, results in enumerate((ranges, levels)):
        results["state"][~(low > ranges["high"])] = State.FINE
        archive.put_array(f"{folder}/measures/{number}", results)
