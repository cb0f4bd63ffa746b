"""scan.json and its arrays: what the tables, the plots and the explorer show. What only the checks need is left out."""

from typing import Any

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import Field, State
from nbhelpers.report.storage import schema
from nbhelpers.report.storage.archive import Reader, Writer, require
from nbhelpers.report.storage.schema import FIELD, FLAG, INTEGER, NUMBER, TEXT, Codec, many, optional
from nbhelpers.report.storage.values import dump_keys, load_keys
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.table import ABSENT, Column, Scan

_NUMBERS = {"low": "<f8", "high": "<f8", "level": "<f4"}


def dump_scan(writer: Writer, scan: Scan) -> None:
    plan, batches = scan.plan, len(scan.plan.starts) - 1
    writer.array("samples/state", scan.state, "u1")
    writer.array("samples/seconds", scan.seconds, "<f4")
    writer.array("batches/rows", plan.draws, "<i4")
    writer.array("batches/starts", plan.starts, "<i8")
    writer.array("batches/state", scan.batch_state[:batches], "u1")
    writer.array("batches/anatomy", scan.anatomy_ids[:batches], "<i4")
    content = {
        "setup": schema.SETUP.dump(scan.setup),
        "keys": dump_keys(writer, "samples/keys", plan.keys.indices),
        "epoch_batches": int(plan.epoch_batches),
        "order": plan.order,
        "cut": bool(plan.cut),
        "fields": [_dump_column(writer, f"fields/{number}", *item) for number, item in enumerate(scan.columns.items())],
        "anatomies": many(schema.ANATOMY).dump(scan.anatomies),
        "faults": _dump_sparse(writer, "faults", scan.faults, schema.FAULT),
        "rejected": _dump_sparse(writer, "rejected", scan.rejected, schema.BATCH_FAULT),
        "batch_faults": _dump_sparse(writer, "batch_faults", scan.batch_faults, schema.BATCH_FAULT),
        "collate_seconds": NUMBER.dump(scan.collate_seconds),
        "collated_samples": int(scan.collated_samples),
        "typical": optional(INTEGER).dump(scan.confirmation.typical),
        "traces": schema.TRACES.dump(scan.confirmation.steps),
    }
    writer.document("scan.json", content)


def load_scan(reader: Reader) -> Scan:
    content = reader.document("scan.json")
    state = reader.array("samples/state.npy", "u1", below=len(State))
    plan = _load_plan(reader, content, len(state))
    rows, batches = len(state), len(plan.starts) - 1
    scan = Scan(schema.SETUP.load(content["setup"]), plan)
    scan.state, scan.seconds = state, reader.array("samples/seconds.npy", "<f4", rows)
    scan.anatomies = {each: number for number, each in enumerate(many(schema.ANATOMY).load(content["anatomies"]))}
    scan.batch_state = reader.array("batches/state.npy", "u1", batches, len(State))
    scan.anatomy_ids = reader.array("batches/anatomy.npy", "<i4", batches, len(scan.anatomies))
    for number, described in enumerate(content["fields"]):
        name, column = FIELD.load(described["name"]), _load_column(reader, f"fields/{number}", described, rows)
        require(name not in scan.columns and (name is None or column.parent in scan.columns), "a field is misplaced")
        scan.columns[name] = column
    scan.faults = _load_sparse(reader, "faults", content, schema.FAULT, rows)
    scan.rejected = _load_sparse(reader, "rejected", content, schema.BATCH_FAULT, rows)
    scan.batch_faults = _load_sparse(reader, "batch_faults", content, schema.BATCH_FAULT, batches)
    for batch, failed in scan.batch_faults.items():
        placed = failed.position is not None and failed.stage in ("read", "collate")
        require(not placed or 0 <= (failed.position or 0) < len(plan.rows_of(batch)), "a position is out of range")
    scan.collate_seconds = NUMBER.load(content["collate_seconds"])
    scan.collated_samples = INTEGER.load(content["collated_samples"])
    scan.confirmation.typical = optional(INTEGER).load(content["typical"])
    scan.confirmation.steps = {row: list(steps) for row, steps in schema.TRACES.load(content["traces"]).items()}
    return scan


def _load_plan(reader: Reader, content: dict[str, Any], rows: int) -> Plan:
    indices = load_keys(reader, content["keys"], rows)
    numbered = indices.dtype != object
    require((indices[1:] > indices[:-1]).all() if numbered else len(set(indices)) == rows, "keys repeat")
    draws = reader.array("batches/rows.npy", "<i4", below=rows)
    starts = reader.array("batches/starts.npy", "<i8", below=len(draws) + 1)
    epoch_batches = INTEGER.load(content["epoch_batches"])
    require(0 <= epoch_batches < len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all(), "batches overlap")
    keys = Keys(indices) if numbered else Keys(indices, "other", indices.tolist())
    return Plan(keys, draws, starts, epoch_batches, order=TEXT.load(content["order"]), cut=FLAG.load(content["cut"]))


def _dump_column(writer: Writer, folder: str, name: Field, column: Column) -> dict[str, Any]:
    writer.array(f"{folder}/form", column.ids, "<i4")
    if (statistics := column.statistics) is not None:
        for measure, dtype in _NUMBERS.items():
            writer.array(f"{folder}/{measure}", statistics[measure], dtype)
    if column.text_spans is not None:
        writer.array(f"{folder}/text", np.frombuffer(bytes(column.text), np.uint8), "u1")
        writer.array(f"{folder}/text_start", column.text_spans // 256, "<i8")
        writer.array(f"{folder}/text_length", column.text_spans % 256, "u1")
    return {
        "name": name,
        "parent": column.parent,
        "forms": many(schema.FORM).dump(column.forms[1:]),
        "numbers": column.statistics is not None,
        "text": column.text_spans is not None,
    }


def _load_column(reader: Reader, folder: str, described: dict[str, Any], rows: int) -> Column:
    column = Column(FIELD.load(described["parent"]), 0)
    column.forms = [ABSENT, *many(schema.FORM).load(described["forms"])]
    column.ids = reader.array(f"{folder}/form.npy", "<i4", rows, len(column.forms))
    if FLAG.load(described["numbers"]):
        for measure in (RANGE, LEVEL):
            results = column.by_measure[measure.name] = measure.blank_result().repeat(rows)
            for name in measure.columns.names or ():
                results[name] = reader.array(f"{folder}/{name}.npy", _NUMBERS[name], rows)
            results["state"] = ~(column.by_measure[RANGE.name]["low"] > column.by_measure[RANGE.name]["high"])
    if FLAG.load(described["text"]):
        column.text = bytearray(reader.array(f"{folder}/text.npy", "u1").tobytes())
        column.text.decode()  # raises now, and not when a table is drawn
        starts = reader.array(f"{folder}/text_start.npy", "<i8", rows, len(column.text) + 1)
        column.text_spans = starts * 256 + reader.array(f"{folder}/text_length.npy", "u1", rows)
    return column


def _dump_sparse(writer: Writer, name: str, by_place: dict[int, Any], codec: Codec) -> list[Any]:
    """Each distinct value once, since a million samples may fail in the same way."""
    distinct: dict[Any, int] = {}
    writer.array(f"{name}/at", list(by_place), "<i4")
    writer.array(f"{name}/which", [distinct.setdefault(value, len(distinct)) for value in by_place.values()], "<i4")
    return [*map(codec.dump, distinct)]


def _load_sparse(reader: Reader, name: str, content: dict[str, Any], codec: Codec, size: int) -> dict[int, Any]:
    distinct = many(codec).load(content[name])
    places = reader.array(f"{name}/at.npy", "<i4", below=size)
    which = reader.array(f"{name}/which.npy", "<i4", len(places), len(distinct))
    return {place: distinct[number] for place, number in zip(places.tolist(), which.tolist(), strict=True)}
