"""Rewrites the members of a format 1 file as format 2, in memory, so that there is only one reader."""

from typing import Any

from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import State
from nbhelpers.report.storage.archive import Reader
from nbhelpers.report.storage.values import load_value

_PLAIN_ACTIONS = {
    "skip": "Skip",
    "copy": "CopySamples",
    "already_collated": "PassBatchThrough",
    "sampler_as_batch_sampler": "UseAsBatchSampler",
}


def upgrade(reader: Reader) -> None:
    report, scan = reader.document("report.json"), reader.document("scan.json")
    failure = report["first_failure"]
    report["failure"] = failure and failure | {"index": failure["row"]}
    for finding in report["findings"]:
        finding["repair"] = _action(load_value(finding["repair"]))
    scan["confirmation"] = {"typical": scan["typical"], "steps": scan["traces"]}
    scan["caught"] = []
    for name in ("at", "which"):
        reader.upgraded.array(f"caught/{name}", [], "<i4")
    scan["measures"] = []
    for number, field in enumerate(scan["fields"]):
        if field["numbers"]:
            field["measures"] = [RANGE.name, LEVEL.name]
            _upgrade_numbers(reader, f"fields/{number}")
    reader.upgraded.document("report.json", report)
    reader.upgraded.document("scan.json", scan)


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


def _upgrade_numbers(reader: Reader, folder: str) -> None:
    low = reader.array(f"{folder}/low.npy", "<f8")
    ranges, levels = (measure.blank_result().repeat(len(low)) for measure in (RANGE, LEVEL))
    ranges["low"], ranges["high"] = low, reader.array(f"{folder}/high.npy", "<f8", len(low))
    levels["level"] = reader.array(f"{folder}/level.npy", "<f4", len(low))
    for number, results in enumerate((ranges, levels)):
        results["state"][~(low > ranges["high"])] = State.FINE
        reader.upgraded.array(f"{folder}/measures/{number}", results, results.dtype)
