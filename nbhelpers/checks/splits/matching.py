"""Finds the samples that hold the same data: short fingerprints for all, and full hashes where two agree."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.file_at_fault import is_annotation
from nbhelpers.measure.fingerprint import FINGERPRINT, LOADED_FINGERPRINT, SAMPLED, WHOLE_AS_LOADED, WHOLE_AS_SERVED
from nbhelpers.measure.hashes import digest
from nbhelpers.measure.moments import CHANNELS
from nbhelpers.measure.names import hint_of
from nbhelpers.measure.signatures import NO_INPUTS
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field
from nbhelpers.model.roles import SIGNALS, Role
from nbhelpers.model.unique import unique
from nbhelpers.scan.files.table import Flag
from nbhelpers.scan.needs import Draws, WholeFiles

MEASURES = (RANGE, CHANNELS, FINGERPRINT, LOADED_FINGERPRINT)
MAX_CONFIRMED = 100
"""Pairs that are hashed whole."""
MAX_PAIRS = 5000
"""That a finding keeps for the explorer and the review table."""
MAX_SHARING = 3
"""If more samples than this load the same array, it is a shard, from which each takes its own part."""
MIN_RICH = 32
"""Two samples with this many values are not equal by chance."""
_MIX = np.uint64(0x9E3779B97F4A7C15)

Pairs = tuple[np.ndarray, np.ndarray]


class Keyed(NamedTuple):
    """Samples, each with a key to compare them by."""

    rows: np.ndarray
    keys: np.ndarray
    """Where the `SAMPLED` bit is set, a key covers only some of the values, and equal keys need confirming."""
    whole: Callable[[int], Any] = lambda _row: None
    """A row's hash of all its values, or None if that was not taken."""
    ask: Callable[[list[int], bool], Draws | WholeFiles] | None = None
    """The request for those hashes, given the rows and whether they are of the other split."""

    def only(self, chosen: np.ndarray) -> "Keyed":
        return self._replace(rows=self.rows[chosen], keys=self.keys[chosen])

    def sharing(self) -> np.ndarray:
        """For each row, how many rows have its key."""
        _, places, counts = np.unique(self.keys, return_inverse=True, return_counts=True)
        return counts[places]


def exact(rows: np.ndarray, keys: np.ndarray) -> Keyed:
    """For keys that need no confirming."""
    return Keyed(rows, keys.astype(np.uint64) << np.uint64(1))


def of_texts(texts: dict[int, str]) -> Keyed:
    return exact(np.fromiter(texts, np.intp), np.fromiter(map(digest, texts.values()), np.uint64))


def between(ours: Keyed, theirs: Keyed) -> Pairs:
    """Each of our rows that has a match, and its first match."""
    return _confirmed(*_equal_between(ours, theirs))


def within(keyed: Keyed) -> Pairs:
    """Each row that repeats an earlier one, and the first of those."""
    return _confirmed(*_equal_within(keyed))


def to_confirm(ours: Keyed, theirs: Keyed | None = None) -> Iterator[Draws | WholeFiles]:
    """What has to be hashed whole before `between` is called on these two, or `within` on the one."""
    if (ours.keys & SAMPLED).any():
        sides = _equal_within(ours) if theirs is None else _equal_between(ours, theirs)
        for side, of_other_split in zip(sides, (False, theirs is not None), strict=True):
            if side.ask and (rows := side.rows[side.keys & SAMPLED != 0][:MAX_CONFIRMED].tolist()):
                yield side.ask(rows, of_other_split)


def _equal_between(ours: Keyed, theirs: Keyed) -> tuple[Keyed, Keyed]:
    keys, firsts = np.unique(theirs.keys, return_index=True)
    ours = ours.only(np.isin(ours.keys, keys))
    return ours, theirs.only(firsts[np.searchsorted(keys, ours.keys)])


def _equal_within(keyed: Keyed) -> tuple[Keyed, Keyed]:
    _, firsts, places = np.unique(keyed.keys, return_index=True, return_inverse=True)
    later = firsts[places] != np.arange(len(places))
    return keyed.only(later), keyed.only(firsts[places[later]])


def _confirmed(ours: Keyed, theirs: Keyed) -> Pairs:
    """A pair that was not hashed whole, as one with a saved report, counts unless a pair that was has differed."""
    doubtful = np.flatnonzero(ours.keys & SAMPLED).tolist()
    hashes = {place: (ours.whole(int(ours.rows[place])), theirs.whole(int(theirs.rows[place]))) for place in doubtful}
    known = {place: own == other for place, (own, other) in hashes.items() if own is not None and other is not None}
    equal = np.ones(len(ours.rows), bool)
    equal[doubtful] = all(known.values())
    equal[list(known)] = list(known.values())
    return ours.rows[equal], theirs.rows[equal]


def inputs_of(evidence: Evidence) -> list[Field]:
    """The first image, volume or sound. Without one, all fields but the targets and the identifiers."""
    roles, columns = evidence.roles, evidence.scan.columns
    inputs = [field for field, role in roles.items() if hint_of(field) not in NO_INPUTS and not role.is_target]
    if signals := [field for field in inputs if roles[field].role in SIGNALS]:
        return signals[:1]
    hashed = [field for field in inputs if columns[field].results(FINGERPRINT) is not None]
    return hashed + [field for field in inputs if field not in hashed and columns[field].results(RANGE) is not None]


def other_content(evidence: Evidence) -> list[Field]:
    """The fingerprinted fields beside the input, such as the question or the caption that goes with a picture."""
    inputs = inputs_of(evidence)
    return [
        field
        for field, role in evidence.roles.items()
        if field not in inputs and not role.is_target and role.role not in (Role.IDENTIFIER, Role.CLASS)
        if evidence.scan.columns[field].results(FINGERPRINT) is not None
    ]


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

    def whole(row: int) -> Any:
        digests = scan.draw_records(WHOLE_AS_SERVED).get(row)
        return digests and [*map(digests.get, fields)]

    return Keyed(rows, keys_in(evidence, fields)[rows], whole, partial(Draws, WHOLE_AS_SERVED))


def has_sampled_keys(evidence: Evidence) -> bool:
    """Whether any fingerprint of a served input covers only some of its values."""
    hashes = (evidence.scan.columns[field].results(FINGERPRINT) for field in inputs_of(evidence))
    return any(each is not None and (each["hash"] & SAMPLED).any() for each in hashes)


def is_rich(evidence: Evidence) -> bool:
    """Whether two samples can be equal only as copies. Rows of a table with few values are also equal by chance."""
    for field in inputs_of(evidence):
        column, role = evidence.scan.columns[field], evidence.roles[field].role
        rows = np.flatnonzero(evidence.scan.fine)[:2000]
        size = math.prod(column.commonest().shape)
        if column.texts is not None:
            if np.median([len(column.text_at(row)) for row in rows.tolist()]) >= MIN_RICH:
                return True
        elif role in SIGNALS or (role is Role.TOKENS and size >= MIN_RICH / 2):
            return True
        elif (ranges := column.results(RANGE)) is not None and size > 1 and "float" in column.commonest().dtype:
            distinct = len(unique(keys_in(evidence, [field])[rows]))
            if distinct >= 8 and min(len(np.unique(ranges[end][rows])) for end in ("low", "high")) >= 0.95 * distinct:
                return True
    return False


def as_loaded(evidence: Evidence) -> Keyed:
    scan, fine = evidence.scan, evidence.scan.fine
    records = {row: held[0] for row, held in sorted(scan.observations(LOADED_FINGERPRINT).items()) if fine[row]}
    rows, keys = np.fromiter(records, np.intp, len(records)), np.fromiter(records.values(), np.uint64, len(records))
    return Keyed(rows, keys, scan.draw_records(WHOLE_AS_LOADED).get, partial(Draws, WHOLE_AS_LOADED))


def input_files(evidence: Evidence, common_too: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the entry of each one's first file. Where that is an annotation in most rows, the next file."""
    table = evidence.scan.files
    rows, numbers = evidence.files.flat(common_too) if table else (np.zeros(0, np.intp),) * 2
    rows, starts, counts = np.unique(rows, return_index=True, return_counts=True)
    for place in range(min(counts.max(initial=0), 4)):
        chosen = numbers[(starts + place)[counts > place]]
        names = [table.name(number) for number in chosen[:: max(len(chosen) // 5, 1)].tolist()]
        if np.mean([is_annotation(name) for name in names]) < 0.5:
            return rows[counts > place], chosen
    return rows[:0], numbers[:0]


def by_file_content(evidence: Evidence) -> Keyed:
    table, (rows, numbers) = evidence.scan.files, input_files(evidence)
    entries = table.entries[numbers]
    keys = entries["fingerprint"] & ~SAMPLED | (entries["flags"] & Flag.WHOLE == 0)
    # A file that was not hashed has a size of its own.
    keys = np.where(entries["flags"] & Flag.UNHASHED, entries["fingerprint"] << np.uint64(1), keys)

    def entry_of(row: int) -> int:
        return int(numbers[np.searchsorted(rows, row)])

    def ask(wanted: list[int], of_other_split: bool) -> WholeFiles:
        return WholeFiles([*map(entry_of, wanted)], of_other_split)

    return Keyed(rows, keys, lambda row: evidence.scan.whole_files.get(entry_of(row)), ask).only(
        entries["fingerprint"] != 0
    )


def unshared(keyed: Keyed) -> Keyed:
    return keyed.only(keyed.sharing() <= MAX_SHARING)
