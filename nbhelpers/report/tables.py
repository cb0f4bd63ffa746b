"""A scan's samples and batches as pandas tables. They are built when asked for, and not kept."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.findings import Failure, Finding, Outcome
from nbhelpers.model.records import BatchFault, State
from nbhelpers.report.columns import ColumnProfile
from nbhelpers.scan.table import Scan

if TYPE_CHECKING:
    import pandas as pd

_STATUS = ["unread", "ok", "fails"]


def _filled(size: int, known: dict[int, Any]) -> np.ndarray:
    column = np.full(size, None, object)
    for place, value in known.items():
        column[place] = value
    return column


def samples_table(scan: Scan, findings: list[Finding]) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and a headless diagnosis may never need it

    plan, size = scan.plan, len(scan.state)
    place = np.full(size, -1)
    place[plan.epoch_draws[::-1]] = np.arange(len(plan.epoch_draws))[::-1]
    batch = np.searchsorted(plan.starts, place, side="right") - 1
    kinds: dict[int, str] = {}
    for finding in (finding for finding in findings if finding.fails):
        for row in plan.keys.rows(finding.indices).tolist():
            kinds[row] = f"{kinds[row]}, {finding.kind}" if row in kinds else finding.kind
    table: dict[str, Any] = {
        "index": plan.keys.indices,
        "batch": pd.arrays.IntegerArray(batch, place < 0),
        "position": pd.arrays.IntegerArray(place - plan.starts[batch], place < 0),
        "culprit": np.isin(np.arange(size), list(kinds)),
        "kind": _filled(size, kinds),
        "error": _filled(size, {row: str(fault) for row, fault in scan.faults.items()}),
        "seconds": scan.seconds,
    }
    for field in scan.leaves():
        column, name = scan.columns[field], "sample" if field is None else field
        forms = column.forms[1:]
        if any(form.shape for form in forms):
            table[f"{name}.shape"] = np.fromiter([None, *(form.shape for form in forms)], object)[column.ids]
        table[f"{name}.dtype"] = np.array([None, *(form.dtype or form.type for form in forms)], object)[column.ids]
        if (ranges := column.results(RANGE)) is not None:
            low, high = ranges["low"], ranges["high"]
            table[f"{name}.min"], table[f"{name}.max"] = (np.where(low > high, np.nan, end) for end in (low, high))
        if column.texts is not None:
            table[f"{name}.text"] = [column.text_at(row) for row in range(size)]
    return pd.DataFrame(table)[scan.state != State.UNREAD].reset_index(drop=True)


def batches_table(scan: Scan, locate: Callable[[int, BatchFault], Failure]) -> "pd.DataFrame":
    import pandas as pd

    plan, size = scan.plan, scan.plan.epoch_batches
    failures = {batch: locate(batch, failed) for batch, failed in scan.epoch_faults().items()}
    indices, starts = plan.keys.indices[plan.epoch_draws].tolist(), plan.starts.tolist()
    table = {
        "batch": np.arange(size),
        "size": plan.sizes,
        "status": np.array(_STATUS, object)[scan.batches.state[:size]],
        "indices": _filled(size, {batch: indices[starts[batch] : starts[batch + 1]] for batch in range(size)}),
    }
    for name in ("position", "index", "field", "error"):
        table[name] = _filled(size, {batch: getattr(failure, name) for batch, failure in failures.items()})
    return pd.DataFrame(table)


def columns_table(profiles: Iterable[ColumnProfile]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(profiles), columns=list(ColumnProfile._fields)).set_index(["field", "column"])


def checks_table(outcomes: Sequence[Outcome]) -> "pd.DataFrame":
    import pandas as pd

    names = [column.name for column in dataclasses.fields(Outcome)]
    return pd.DataFrame([*map(dataclasses.astuple, outcomes)], columns=names).set_index("check")
