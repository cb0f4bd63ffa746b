"""scan.json and its arrays: what the tables, the plots and the explorer show."""

from dataclasses import dataclass, field
from types import GenericAlias
from typing import Any

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.measure.base import DrawMeasure, Measure, Measures, Recording
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import (
    Anatomy,
    BatchFault,
    Caught,
    Fault,
    Field,
    Form,
    Randomness,
    RankShare,
    ReadCost,
    Setup,
    SideEffects,
    State,
)
from nbhelpers.model.tables import NO_ROW, TOTALS, Table
from nbhelpers.report.storage.archive import Archive, require
from nbhelpers.report.storage.files import dump_files, load_files
from nbhelpers.report.storage.records import dump_record, load_record
from nbhelpers.report.storage.values import dump_keys, load_keys
from nbhelpers.scan.batch_table import BatchTable
from nbhelpers.scan.columns import ABSENT, Column
from nbhelpers.scan.outcomes import Confirmation
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.table import Scan

_RECORDS = {
    "setup": Setup,
    "confirmation": Confirmation,
    "measures": tuple[str, ...],
    "ranks": tuple[RankShare, ...],
}
"""Attributes of a `Scan` that are saved as they are."""
_PILOT = {"cost": ReadCost, "randomness": Randomness, "side_effects": SideEffects}
"""Those whose members are saved together, as `probe`."""
_BY_ROW = {"faults": Fault, "rejected": BatchFault, "caught": Caught}
"""Those that map a row to a record."""


@dataclass
class _Field:
    name: Field
    parent: Field
    forms: list[Form]
    text: bool
    measures: list[str] = field(default_factory=list)
    faults: dict[str, Fault] = field(default_factory=dict)
    table: bool = False


def dump_scan(archive: Archive, scan: Scan, measures: Measures) -> None:
    plan, batches = scan.plan, len(scan.plan.starts) - 1
    archive.put_array("samples/state", scan.state, "u1")
    archive.put_array("samples/seconds", scan.seconds, "<f4")
    archive.put_array("batches/rows", plan.draws, "<i4")
    archive.put_array("batches/starts", plan.starts, "<i8")
    archive.put_array("batches/state", scan.batches.state[:batches], "u1")
    archive.put_array("batches/anatomy", scan.batches.anatomy_ids[:batches], "<i4")
    content = {
        **{name: dump_record(getattr(scan, name), kind) for name, kind in _RECORDS.items()},
        **{name: _dump_sparse(archive, name, getattr(scan, name)) for name in _BY_ROW},
        "batch_faults": _dump_sparse(archive, "batch_faults", scan.batches.faults),
        "collate_seconds": dump_record(scan.batches.collate_seconds, float),
        "collated_samples": dump_record(scan.batches.collated_samples, int),
        "probe": {key: value for name in _PILOT for key, value in dump_record(getattr(scan, name)).items()},
        "keys": dump_keys(archive, "samples/keys", plan.keys.indices),
        "epoch_batches": int(plan.epoch_batches),
        "order": plan.order,
        "cut": bool(plan.cut),
        "files": dump_files(archive, scan.files),
        "fields": [
            _dump_column(archive, f"fields/{number}", *item) for number, item in enumerate(scan.columns.items())
        ],
        "anatomies": dump_record(scan.batches.anatomies, list[Anatomy]),
        **{
            group: {name: dump_record(held[name], kind) for name, kind in _recorded(measures, held)}
            for group, held in (("observed", scan.observed), ("by_batch", scan.batches.records), ("drawn", scan.drawn))
        },
    }
    archive.put_document("scan.json", content)


def load_scan(archive: Archive, measures: Measures) -> Scan:
    """A measure that is not among `measures` keeps its results. An unknown observer's records have no type, and go."""
    content = archive.take_document("scan.json")
    if "groups_freely" in content["setup"]:  # its name in earlier files
        content["setup"]["torch_makes_batches"] = content["setup"].pop("groups_freely")
    state = archive.take_array("samples/state", "u1", below=len(State))
    plan = _load_plan(archive, content, len(state))
    rows = len(state)
    records = {name: load_record(content[name], kind) for name, kind in _RECORDS.items() if name in content}
    scan = Scan(records["setup"], plan)
    vars(scan).update(records, **{name: load_record(content.get("probe", {}), kind) for name, kind in _PILOT.items()})
    scan.state, scan.seconds = state, archive.take_array("samples/seconds", "<f4", rows)
    _load_batches(archive, content, scan.batches, plan)
    dtypes = {each.name: each.blank_result().dtype for each in (RANGE, LEVEL, *measures) if isinstance(each, Measure)}
    for number, saved in enumerate(load_record(content["fields"], list[_Field])):
        placed = saved.name is None or saved.parent in scan.columns
        require(placed and saved.name not in scan.columns, "a field is misplaced")
        scan.columns[saved.name] = _load_column(archive, f"fields/{number}", saved, rows, dtypes)
    for name, kind in _BY_ROW.items():
        setattr(scan, name, _load_sparse(archive, name, content, kind, rows))
    if content.get("files"):
        scan.files = load_files(archive, rows)
    scan.observed, scan.batches.records, scan.drawn = (
        {name: load_record(held[name], kind) for name, kind in _recorded(measures, held)}
        for held in (content.get(group, {}) for group in ("observed", "by_batch", "drawn"))
    )
    return scan


def _load_batches(archive: Archive, content: dict[str, Any], table: BatchTable, plan: Plan) -> None:
    size = len(table)
    table.anatomies = {each: number for number, each in enumerate(load_record(content["anatomies"], list[Anatomy]))}
    table.state = archive.take_array("batches/state", "u1", size, len(State))
    table.anatomy_ids = archive.take_array("batches/anatomy", "<i4", size, len(table.anatomies))
    table.faults = _load_sparse(archive, "batch_faults", content, BatchFault, size)
    table.collate_seconds = load_record(content.get("collate_seconds", 0.0), float)
    table.collated_samples = load_record(content.get("collated_samples", 0), int)
    for batch, failed in table.faults.items():
        placed = failed.position is not None and failed.stage in ("read", "collate", "step")
        require(not placed or 0 <= (failed.position or 0) < len(plan.rows_of(batch)), "a position is out of range")


def _recorded(measures: Measures, names: Any) -> list[tuple[str, Any]]:
    """The name and the type of what each of the named observers and measures of batches or draws keeps."""
    found = []
    for each in measures:
        if isinstance(each, Recording) and each.name in names:
            kind = each.record_type if isinstance(each, DrawMeasure) else GenericAlias(tuple, (each.record_type, ...))
            found.append((each.name, GenericAlias(dict, (int, kind))))
    return found


def _load_plan(archive: Archive, content: dict[str, Any], rows: int) -> Plan:
    indices = load_keys(archive, content["keys"], rows)
    numbered = indices.dtype != object
    require((indices[1:] > indices[:-1]).all() if numbered else len(set(indices)) == rows, "keys repeat")
    draws = archive.take_array("batches/rows", "<i4", below=rows)
    starts = archive.take_array("batches/starts", "<i8", below=len(draws) + 1)
    epoch_batches = load_record(content["epoch_batches"], int)
    require(0 <= epoch_batches < len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all(), "batches overlap")
    keys = Keys(indices) if numbered else Keys(indices, "other", indices.tolist())
    order, cut = load_record(content["order"], str), load_record(content["cut"], bool)
    return Plan(keys, draws, starts, epoch_batches, order=order, cut=cut)


def _dump_column(archive: Archive, folder: str, name: Field, column: Column) -> dict[str, Any]:
    archive.put_array(f"{folder}/form", column.ids, "<i4")
    for number, results in enumerate(column.by_measure.values()):
        archive.put_array(f"{folder}/measures/{number}", results)
    if has_text := column.texts is not None:
        texts = [column.text_at(row).encode() for row in range(len(column.ids))]
        lengths = np.fromiter(map(len, texts), np.int64)
        archive.put_array(f"{folder}/text", np.frombuffer(b"".join(texts), np.uint8))
        archive.put_array(f"{folder}/text_start", np.cumsum(lengths) - lengths, "<i8")
        archive.put_array(f"{folder}/text_length", lengths, "u1")
    if table := column.table if column.table and column.table.width else None:
        archive.put_array(f"{folder}/totals", table.totals)
        archive.put_array(f"{folder}/quantiles", table.quantiles().ravel(), "<f8")
    measures = list(column.by_measure)
    return dump_record(_Field(name, column.parent, column.forms[1:], has_text, measures, column.faults, bool(table)))


def _load_column(archive: Archive, folder: str, saved: _Field, rows: int, dtypes: dict[str, np.dtype]) -> Column:
    column = Column(saved.parent, 0)
    column.forms, column.faults = [ABSENT, *saved.forms], saved.faults
    column.id_of = {form: number for number, form in enumerate(column.forms)}
    column.ids = archive.take_array(f"{folder}/form", "<i4", rows, len(column.forms))
    for number, name in enumerate(saved.measures):
        column.by_measure[name] = archive.take_array(f"{folder}/measures/{number}", dtypes.get(name), rows)
        require("state" in (column.by_measure[name].dtype.names or ()), f"the measure {name} has no state")
    require(saved.faults.keys() <= column.by_measure.keys(), "a fault names an unknown measure")
    if saved.table:
        totals = archive.take_array(f"{folder}/totals", TOTALS)
        quantiles = archive.take_array(f"{folder}/quantiles", "<f8").reshape(-1, len(totals))
        column.table = Table(totals, np.full(len(quantiles), NO_ROW), quantiles)
    if saved.text:
        text = archive.take_array(f"{folder}/text", "u1").tobytes()
        starts = archive.take_array(f"{folder}/text_start", "<i8", rows, len(text) + 1)
        ends = starts + archive.take_array(f"{folder}/text_length", "u1", rows)
        texts = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        b" ".join(texts).decode()  # raises now, and not when a table is drawn
        column.set_texts(slice(None), texts)
    return column


def _dump_sparse(archive: Archive, name: str, by_place: dict[int, Any]) -> list[Any]:
    """Each distinct value once, since a million samples may fail in the same way."""
    distinct: dict[Any, int] = {}
    archive.put_array(f"{name}/at", list(by_place), "<i4")
    archive.put_array(
        f"{name}/which", [distinct.setdefault(value, len(distinct)) for value in by_place.values()], "<i4"
    )
    return [*map(dump_record, distinct)]


def _load_sparse(archive: Archive, name: str, content: dict[str, Any], kind: type, size: int) -> dict[int, Any]:
    distinct = [load_record(data, kind) for data in content[name]]
    places = archive.take_array(f"{name}/at", "<i4", below=size)
    which = archive.take_array(f"{name}/which", "<i4", len(places), len(distinct))
    return {place: distinct[number] for place, number in zip(places.tolist(), which.tolist(), strict=True)}
