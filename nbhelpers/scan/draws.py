"""Reads a few samples several times, step by step, for the measures that checks have asked for."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nbhelpers.measure.base import Draw, DrawMeasure
from nbhelpers.model.records import Fault
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.files.fingerprints import whole_hash
from nbhelpers.scan.needs import Draws, WholeFiles
from nbhelpers.scan.reader import Key, Reader, attempt
from nbhelpers.scan.steps import CallRecorder
from nbhelpers.scan.table import Scan


class Split(NamedTuple):
    scan: Scan
    fetcher: Fetcher | None
    """None for a report that was loaded without its dataset."""


class _Measured(NamedTuple):
    records: list[Any]
    faults: list[Fault | None]


def measure_draws(split: Split, asked: Sequence[Draws | WholeFiles], heartbeat: Callable[[], Any]) -> None:
    """One job reads for all the measures."""
    scan, by_row = split.scan, dict[int, dict[str, DrawMeasure[Any]]]()
    if split.fetcher is None:
        return
    for ask in asked:
        if isinstance(ask, WholeFiles):
            hashes = {entry: whole_hash(scan.files.name(entry).path) for entry in ask.entries}
            scan.whole_files |= {entry: found for entry, found in hashes.items() if found is not None}
            continue
        for row in (row for row in ask.rows if row not in scan.faults):
            by_row.setdefault(row, {})[ask.measure.name] = ask.measure
    read = partial(_measured, by_row)
    results = split.fetcher.apply(scan, list(by_row), read, lambda: bool(heartbeat()), keeps_child=False)
    for row, result in results.items():
        for name, record, fault in zip(by_row[row], *result, strict=True) if isinstance(result, _Measured) else ():
            if fault:
                scan.failed_measures.setdefault(name, fault)
            elif record is not None:
                scan.drawn.setdefault(name, {})[row] = record


def _measured(by_row: dict[int, dict[str, DrawMeasure[Any]]], reader: Reader, key: Key) -> _Measured:
    measures, results = by_row[key.row].values(), []
    # A stream gives its sample only once, so all measures share that draw.
    only = [*filter(None, [_draw(reader, key, 0)])] if reader.spec.setup.stream else None
    for measure in measures:
        draws = draws_of(reader, key, measure) if only is None else only
        results.append(attempt(measure.of, draws) if draws else (None, None))
    return _Measured(*map(list, zip(*results, strict=True)))


def draws_of(reader: Reader, key: Key, measure: DrawMeasure[Any]) -> list[Draw]:
    observer, draws = measure.observer, []
    with observer.recording(reader.spec.dataset) if observer else contextlib.nullcontext([]) as notes:
        for number in range(measure.draws):
            if draw := _draw(reader, key, number, measure.kept if measure.sees_steps else None):
                if observer and notes and not any(isinstance(note, Exception) for note in notes):
                    draw = draw._replace(observed=tuple(observer.records(notes, draw.sample)))
                draws.append(draw)
            notes.clear()
    return draws


def _draw(reader: Reader, key: Key, number: int, kept: Callable[[Any], Any] | None = None) -> Draw | None:
    reader.seed_draw(key, number)
    recorder = CallRecorder(reader.spec.dataset, key, kept) if kept else None
    with recorder or contextlib.nullcontext():
        sample, fault = reader.read(key)
    return None if fault else Draw(sample, recorder.calls if recorder else [], ())
