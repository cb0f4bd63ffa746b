"""Where the next plain epoch stops, and on which sample."""

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.meanings import meaning_of
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import BatchFault, Fault
from nbhelpers.scan.table import Scan


def first_stop(evidence: Evidence) -> tuple[int, BatchFault] | None:
    """None also where a StopIteration ends the epoch first, since that raises nothing."""
    scan, plan = evidence.scan, evidence.plan
    if scan.failed_batch in scan.batches.faults:
        return scan.failed_batch, scan.batches.faults[scan.failed_batch]
    stops = list(scan.epoch_faults().items())[:1]
    if plan.fault:  # workers ask the sampler for batches ahead of the loop
        stops.append((max(plan.epoch_batches - evidence.setup.prefetched, 0), BatchFault("start", plan.fault)))
    if scan.trial and scan.trial.fault:
        stops.insert(
            0, (scan.trial.batch, BatchFault("send", scan.trial.fault, field=next(iter(scan.trial.unsendable), None)))
        )
    stop = min(stops, key=lambda stop: stop[0], default=None)
    return None if stop is None or stop[1].fault.ends_epoch_quietly else stop


def batch_in_loop(scan: Scan, batch: int) -> int:
    """The batch that the loop asks for when this one fails. A wrapper that reads ahead makes it an earlier one."""
    failed, number = scan.batches.faults.get(batch), scan.rank_of(batch)[1]
    return number if failed and failed.stage == "step" else max(number - scan.setup.reads_ahead, 0)


def unexplained_failure(evidence: Evidence) -> list[Finding]:
    """A loader that fails is never reported as fine, even if no check knows why."""
    if (stop := first_stop(evidence)) is None:
        return [_incomplete(evidence.scan.sweep.breakdown)] if evidence.scan.sweep.breakdown else []
    batch, failed = stop
    return [
        Finding(
            "structure" if failed.stage == "collate" else "load",
            "error",
            words.sentence(f"{evidence.scan.batch_name(batch)} cannot be made: {failed.fault}"),
            "Compare the samples of that batch in the explorer.",
            field=failed.field,
            headline=f"{evidence.scan.batch_name(batch)} cannot be made",
            check="unexplained_failure",
        )
    ]


def _incomplete(fault: Fault) -> Finding:
    return Finding(
        "internal",
        "warning",
        words.sentence(f"A reading process failed between samples, so some batches were never checked: {fault}"),
        "Try again with workers=0. If that fails too, it is a bug in nbhelpers; please report it.",
        headline="the scan broke off",
        check="unexplained_failure",
    )


class Locator:
    """Names the sample and the finding behind a batch that fails."""

    def __init__(self, evidence: Evidence, findings: list[Finding]) -> None:
        self.evidence = evidence
        self.errors = [finding for finding in findings if finding.severity != "note"]
        self._rows = [set(evidence.plan.keys.rows(finding.indices).tolist()) for finding in self.errors]

    def locate(self, batch: int, failed: BatchFault) -> Failure:
        evidence = self.evidence
        rows = evidence.plan.rows_of(batch) if failed.stage in ("read", "collate", "step") else np.zeros(0, np.intp)
        position, finding = self._culprit(rows.tolist(), failed)
        row = None if position is None else int(rows[position])
        if finding is not None:
            cause = f"{evidence.index(row)} {finding.predicate}"
        else:
            finding = self._general(failed)
            cause = finding.headline if finding else ""
        return Failure(
            batch,
            position,
            None if row is None else evidence.scan.index(row),
            finding.field
            if finding and (finding.indices or failed.field is None or failed.stage == "fetch")
            else failed.field,
            str(failed.fault),
            meaning_of(failed.fault, failed.stage in ("collate", "send")),
            "" if row is None else str(evidence.culprit_origin(row, finding.field if finding else failed.field)),
            cause,
        )

    def _culprit(self, rows: list[int], failed: BatchFault) -> tuple[int | None, Finding | None]:
        """torch fails at the first sample that differs from position 0, but position 0 may be the odd one."""
        places = [failed.position] if failed.stage == "read" and failed.position is not None else range(len(rows))
        found = [
            (finding.field != failed.field and failed.stage != "read", place != failed.position, place, rank)
            for rank, (finding, blamed) in enumerate(zip(self.errors, self._rows, strict=True))
            for place in places
            if finding.severity == "error" and rows[place] in blamed
        ]
        general = self._general(failed)
        if not found or (
            min(found)[0] and general and not general.indices and general.field == failed.field is not None
        ):
            return failed.position, None
        _, _, place, rank = min(found)
        return place, self.errors[rank]

    def _general(self, failed: BatchFault) -> Finding | None:
        kinds = {"read": ("load", "crash", "hang", "length"), "send": ("worker",), "step": ("step",)}.get(failed.stage)
        fitting = [finding for finding in self.errors if not kinds or finding.kind in kinds] or self.errors
        return min(fitting, key=lambda finding: (finding.field != failed.field, bool(finding.indices)), default=None)
