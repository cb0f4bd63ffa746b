"""The signature that stands for each sample, out of those that the scan has taken."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.measure.signatures import LOADED_SIGNATURE, PICTURE_SIGNATURE, TEXT_SIGNATURE
from nbhelpers.measure.thumbnails import SIGNATURE, turns
from nbhelpers.model.records import Field

MEASURES = (*matching.MEASURES, PICTURE_SIGNATURE, LOADED_SIGNATURE, TEXT_SIGNATURE)


class Medium(Enum):
    PICTURE = "picture"
    VOLUME = "volume"
    TEXT = "text"


class Signed(NamedTuple):
    medium: Medium
    field: Field
    rows: np.ndarray
    vectors: np.ndarray
    as_loaded: np.ndarray
    """For each of the rows, whether its signature was taken before the transforms."""
    signatures: np.ndarray | None = None
    """Of pictures and volumes, whole."""

    @property
    def turns(self) -> np.ndarray | None:
        return None if self.medium is Medium.TEXT else turns(2 if self.medium is Medium.PICTURE else 3)

    def place(self, row: int) -> int:
        return int(np.searchsorted(self.rows, row))

    def has(self, row: int) -> bool:
        return (place := self.place(row)) < len(self.rows) and self.rows[place] == row


def signed(evidence: Evidence) -> dict[Medium, Signed]:
    scan, fields = evidence.scan, matching.inputs_of(evidence)
    if texts := [field for field in fields if scan.columns[field].measured(TEXT_SIGNATURE).any()]:
        return {Medium.TEXT: _texts(evidence, texts)}
    if not fields or evidence.roles[fields[0]].role not in PICTURE_SIGNATURE.roles:
        return {}
    served, loaded = scan.columns[fields[0]].results(PICTURE_SIGNATURE), scan.observations(LOADED_SIGNATURE)
    if served is None and not loaded:
        return {}
    signatures, as_loaded = np.zeros(len(scan.state), SIGNATURE), np.zeros(len(scan.state), bool)
    if served is not None:
        signatures[:] = served[list(SIGNATURE.names or ())]
    rows = np.fromiter(loaded, np.intp, len(loaded))
    before = LOADED_SIGNATURE.unpacked([records[0] for records in loaded.values()])
    # Where many samples load the same, it is a shard or a slide, and each sample is its own part of that.
    is_own = matching.exact(rows, keys_of(before["coarse"])).sharing() <= matching.MAX_SHARING
    chosen = is_own | (fields[0] in scan.randomness.varying and not _is_shard(before, signatures[rows], is_own))
    signatures[rows[chosen]], as_loaded[rows[chosen]] = before[chosen], True
    found = {}
    for medium, axes in (Medium.PICTURE, 2), (Medium.VOLUME, 3):
        if len(rows := np.flatnonzero(scan.fine & (signatures["axes"] == axes))):
            own = signatures if len(rows) == len(signatures) else signatures[rows]
            found[medium] = Signed(medium, fields[0], rows, own["coarse"], as_loaded[rows], own)
    return found


def _is_shard(loaded: np.ndarray, served: np.ndarray, is_own: np.ndarray) -> bool:
    """A stack of pictures that gives pictures, unlike a scan that gives random patches."""
    return bool((loaded["axes"] != served["axes"])[~is_own].any())


def _texts(evidence: Evidence, fields: list[Field]) -> Signed:
    """Of the field with the longest texts."""
    scan = evidence.scan

    def length(field: Field) -> float:
        sketches = scan.columns[field].by_measure[TEXT_SIGNATURE.name]["sketch"]
        return float((sketches[:: len(sketches) // 1000 + 1].astype(float) ** 2).sum())

    column = scan.columns[field := max(fields, key=length)]
    sketches = column.by_measure[TEXT_SIGNATURE.name]["sketch"]
    rows = np.flatnonzero(scan.fine & column.measured(TEXT_SIGNATURE) & sketches.any(axis=1))
    return Signed(Medium.TEXT, field, rows, sketches[rows], np.zeros(len(rows), bool))


def keys_of(vectors: np.ndarray) -> np.ndarray:
    """A hash of each row, whose bytes are a multiple of eight."""
    keys = np.zeros(len(vectors), np.uint64)
    for column in np.ascontiguousarray(vectors).view(np.uint64).T:
        keys = (keys ^ keys >> np.uint64(29) ^ column) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ keys >> np.uint64(32)
