"""Finds the samples that hold the same data: short fingerprints for all, and full hashes where two agree."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.file_at_fault import is_annotation
from nbhelpers.measure.fingerprint import FINGERPRINT, LOADED_FINGERPRINT, SAMPLED
from nbhelpers.measure.forms import digests_of
from nbhelpers.measure.moments import CHANNELS
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role
from nbhelpers.process.jobs import Aborted
from nbhelpers.scan.files.table import Flag
from nbhelpers.scan.hashing import HashingAsLoaded
from nbhelpers.scan.reader import WorkerContext

MEASURES = (RANGE, CHANNELS, FINGERPRINT, LOADED_FINGERPRINT)
SIGNALS = (Role.IMAGE, Role.VOLUME, Role.AUDIO)
MAX_CONFIRMED = 100
"""Pairs. Further ones count only if all of these turn out equal."""
MAX_SHARING = 3
"""More samples than this that load the same array take their own parts of it, as from a shard."""
MIN_RICH = 32
"""Values in a sample, from which on two do not agree by chance."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NO_INPUTS = (Hint.AUXILIARY, Hint.IDENTIFIER, Hint.LATER, Hint.TARGET, Hint.CLASS, Hint.MASK, Hint.BOXES)

Hashes = Callable[[list[int]], dict[int, int]]
Pairs = tuple[np.ndarray, np.ndarray]


class Keyed(NamedTuple):
    """Rows with equal keys hold the same, unless the key's `SAMPLED` bit is set and their full hashes differ."""

    rows: np.ndarray
    keys: np.ndarray
    full: Hashes = lambda _rows: {}

    def only(self, chosen: np.ndarray) -> "Keyed":
        return Keyed(self.rows[chosen], self.keys[chosen], self.full)

    def sharing(self) -> np.ndarray:
        """For each row, how many rows have its key."""
        _, places, counts = np.unique(self.keys, return_inverse=True, return_counts=True)
        return counts[places]


def exact(rows: np.ndarray, keys: np.ndarray) -> Keyed:
    """For keys that need no confirming."""
    return Keyed(rows, keys.astype(np.uint64) << np.uint64(1))


def of_texts(texts: dict[int, str]) -> Keyed:
    keys = (xxhash.xxh3_64_intdigest(text.encode(errors="replace")) for text in texts.values())
    return exact(np.fromiter(texts, np.intp, len(texts)), np.fromiter(keys, np.uint64, len(texts)))


def between(ours: Keyed, theirs: Keyed) -> Pairs:
    """Each of our rows that has a match, and its first match."""
    keys, firsts = np.unique(theirs.keys, return_index=True)
    ours = ours.only(np.isin(ours.keys, keys))
    return _confirmed(ours, theirs.only(firsts[np.searchsorted(keys, ours.keys)]))


def within(keyed: Keyed) -> Pairs:
    """Each row that repeats an earlier one, and the first of those."""
    _, firsts, places = np.unique(keyed.keys, return_index=True, return_inverse=True)
    later = firsts[places] != np.arange(len(places))
    return _confirmed(keyed.only(later), keyed.only(firsts[places[later]]))


def _confirmed(ours: Keyed, theirs: Keyed) -> Pairs:
    """Where a side cannot be read again, as in a saved report, the fingerprints have to do."""
    equal = np.ones(len(ours.rows), bool)
    doubtful = np.flatnonzero(ours.keys & SAMPLED)
    tried = doubtful[:MAX_CONFIRMED]
    if len(tried) and (other := theirs.full(theirs.rows[tried].tolist())):
        own = ours.full(ours.rows[tried].tolist())
        for place, row, match in zip(tried, ours.rows[tried].tolist(), theirs.rows[tried].tolist(), strict=True):
            equal[place] = row not in own or match not in other or own[row] == other[match]
        equal[doubtful[MAX_CONFIRMED:]] = equal[tried].all()
    return ours.rows[equal], theirs.rows[equal]


def _can_reread(evidence: Evidence) -> bool:
    return evidence.fetcher is not None and evidence.scan.finished


def inputs_of(evidence: Evidence) -> list[Field]:
    """The first image, volume or sound. Without one, all fields but the targets and the identifiers."""
    roles, columns = evidence.roles, evidence.scan.columns
    inputs = [field for field, role in roles.items() if hint_of(field) not in _NO_INPUTS and not role.is_target]
    if signals := [field for field in inputs if roles[field].role in SIGNALS]:
        return signals[:1]
    hashed = [field for field in inputs if columns[field].results(FINGERPRINT) is not None]
    return hashed + [field for field in inputs if field not in hashed and columns[field].results(RANGE) is not None]


def keys_in(evidence: Evidence, fields: list[Field]) -> np.ndarray:
    """For each row, a hash of these fields' values, with the `SAMPLED` bit of any of them."""
    keys, sampled = np.zeros((2, len(evidence.scan.state)), np.uint64)
    for column in (evidence.scan.columns[field] for field in fields):
        parts = [] if (ranges := column.results(RANGE)) is None else [ranges[end].copy() for end in ("low", "high")]
        if (hashes := column.results(FINGERPRINT)) is not None:
            parts.append(hashes["hash"].copy())
            sampled |= hashes["hash"] & SAMPLED
        for part in parts:
            keys = (keys ^ keys >> np.uint64(29) ^ part.view(np.uint64)) * _MIX
    return (keys ^ keys >> np.uint64(32)) & ~SAMPLED | sampled


def are_blank(evidence: Evidence) -> np.ndarray:
    """For each row, whether its input holds one value, or one colour."""
    scan, fields = evidence.scan, inputs_of(evidence)
    if len(fields) != 1 or (ranges := (column := scan.columns[fields[0]]).results(RANGE)) is None:
        return np.zeros(len(scan.state), bool)
    blank = ranges["low"] == ranges["high"]
    if (moments := column.results(CHANNELS)) is not None:
        flat = np.flatnonzero(column.measured(CHANNELS) & (moments["std"] == 0).all(axis=1))
        # The moments are from some of the pixels, and the range shows whether they missed anything.
        ends = [np.isclose(moments["mean"][flat], ranges[end][flat, None]).any(axis=1) for end in ("low", "high")]
        blank[flat] |= ends[0] & ends[1]
    return blank


def as_served(evidence: Evidence) -> Keyed:
    """Blank samples are left out: many are equal, and none is a copy."""
    scan, fields = evidence.scan, inputs_of(evidence)
    usable = scan.fine & bool(fields) & ~are_blank(evidence)
    if len(fields) == 1 and (ranges := scan.columns[fields[0]].results(RANGE)) is not None:
        usable &= ranges["low"] < ranges["high"]
    rows = np.flatnonzero(usable)

    def full(wanted: list[int]) -> dict[int, int]:
        if not evidence.fetcher or not _can_reread(evidence):
            return {}
        read = evidence.fetcher.fetch(scan, wanted, digests_of)
        return {row: hash(tuple(map(each.get, fields))) for row, each in read.items() if isinstance(each, dict)}

    return Keyed(rows, keys_in(evidence, fields)[rows], full)


def is_rich(evidence: Evidence) -> bool:
    """Whether two samples can be equal only as copies. Rows of a table with few values are also equal by chance."""
    for field in inputs_of(evidence):
        column, role = evidence.scan.columns[field], evidence.roles[field].role
        rows = np.flatnonzero(evidence.scan.fine)[:2000]
        size = math.prod(column.commonest().shape)
        if column.text_spans is not None:
            if np.median([len(column.text_at(row)) for row in rows.tolist()]) >= MIN_RICH:
                return True
        elif role in SIGNALS or (role is Role.TOKENS and size >= MIN_RICH / 2):
            return True
        elif (ranges := column.results(RANGE)) is not None and size > 1 and "float" in column.commonest().dtype:
            distinct = len(np.unique(keys_in(evidence, [field])[rows]))
            if distinct >= 8 and min(len(np.unique(ranges[end][rows])) for end in ("low", "high")) >= 0.95 * distinct:
                return True
    return False


def as_loaded(evidence: Evidence) -> Keyed:
    scan = evidence.scan
    records = {row: held[0] for row, held in sorted(scan.observations(LOADED_FINGERPRINT).items()) if scan.fine[row]}

    def full(rows: list[int]) -> dict[int, int]:
        if not evidence.fetcher or not _can_reread(evidence):
            return {}
        job = HashingAsLoaded(WorkerContext.of(scan.plan), dict(zip(rows, scan.plan.keys.to_read(rows), strict=True)))
        return dict(each for each in evidence.fetcher.run(job) if not isinstance(each, Aborted))

    return Keyed(
        np.fromiter(records, np.intp, len(records)), np.fromiter(records.values(), np.uint64, len(records)), full
    )


def input_files(evidence: Evidence, common_too: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the entry of each one's first file. Where that is an annotation in most rows, the next file."""
    table = evidence.scan.files
    rows, numbers = evidence.files.flat(common_too) if table else (np.zeros(0, np.intp),) * 2
    rows, starts, counts = np.unique(rows, return_index=True, return_counts=True)
    for place in range(min(counts.max(initial=0), 4)):
        chosen = numbers[(starts + place)[counts > place]]
        names = [table.name(number) for number in chosen[:: max(len(chosen) // 20, 1)].tolist()]
        if np.mean([is_annotation(name) for name in names]) < 0.5:
            return rows[counts > place], chosen
    return rows[:0], numbers[:0]


def by_file_content(evidence: Evidence) -> Keyed:
    table, (rows, numbers) = evidence.scan.files, input_files(evidence)
    entries = table.entries[numbers]
    keys = entries["fingerprint"] & ~SAMPLED | (entries["flags"] & Flag.WHOLE == 0)

    def full(wanted: list[int]) -> dict[int, int]:
        paths = {row: Path(table.name(int(numbers[np.searchsorted(rows, row)])).path) for row in wanted}
        return {row: _file_hash(path) for row, path in paths.items() if _can_reread(evidence) and path.is_file()}

    return Keyed(rows, keys, full).only(entries["fingerprint"] != 0)


def _file_hash(path: Path) -> int:
    with path.open("rb") as file:
        return hash(hashlib.file_digest(file, "sha1").digest())


def unshared(keyed: Keyed) -> Keyed:
    return keyed.only(keyed.sharing() <= MAX_SHARING)
