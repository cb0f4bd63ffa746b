"""A short hash of each array, to find copies. Of a large array it covers some values, and a full hash confirms it."""

import math
from typing import Any

import numpy as np

from nbhelpers.measure.arrays import Arrays, spread_of
from nbhelpers.measure.as_loaded import Loaded, LoadObserver
from nbhelpers.measure.axes import is_picture
from nbhelpers.measure.base import Draw, DrawMeasure, Measure
from nbhelpers.measure.forms import TEXTS
from nbhelpers.measure.hashes import digest, digest_of_each, digests_of
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.model.records import Field, Form

WHOLE_UP_TO = 2**16
"""Bytes."""
MIN_DISTINCT = 16
"""With fewer among the chosen values, the array is sparse, and only all of it tells it from others."""
MIN_LOADED = 256
THUMBNAIL = 16
SAMPLED = np.uint64(1)
"""The bit that is set in a fingerprint that does not cover every value."""


def fingerprint(array: np.ndarray, whole: bool = False) -> int:
    return digest(array) & ~1 if whole or array.nbytes <= WHOLE_UP_TO else _of_large(Arrays([array]))[0]


def _of_large(arrays: Arrays) -> list[int]:
    ordered = np.sort(arrays.spread, axis=1)
    distinct = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    return [
        digest(some) | 1 if count >= MIN_DISTINCT else digest(array) & ~1
        for array, some, count in zip(arrays, arrays.spread, distinct.tolist(), strict=True)
    ]


class Fingerprint(Measure):
    name = "fingerprint"
    columns = np.dtype([("hash", "u8")])

    def applies_to(self, field: Field, form: Form) -> bool:
        if form.family in TEXTS:
            return hint_of(field) not in (Hint.IDENTIFIER, Hint.CLASS, Hint.AUXILIARY)
        return math.prod(form.shape) > 1 and hint_of(field) is not Hint.AUXILIARY

    def of(self, array: np.ndarray) -> tuple[int]:
        return (fingerprint(array),)

    def of_all(self, arrays: Arrays) -> np.ndarray:
        if arrays.stack is None and all(each.nbytes > WHOLE_UP_TO for each in arrays.items):
            return np.array(_of_large(arrays), np.uint64).view(self.columns)
        return super().of_all(arrays)

    def of_stack(self, stacked: np.ndarray) -> np.ndarray:
        return (digest_of_each(stacked) & ~SAMPLED).view(self.columns)


class LoadedFingerprint(LoadObserver[tuple[Any, ...], int]):
    """Of the sample's largest array before the transforms, which a random crop would hide."""

    name = "loaded fingerprint"
    record_type = int

    def __init__(self, whole: bool = False) -> None:
        self._whole = whole

    def note(self, loaded: Loaded) -> tuple[Any, ...] | None:
        size = math.prod(loaded.form.shape)
        if loaded.is_label or not (size >= MIN_LOADED or is_picture(loaded.form.shape)):
            return None
        is_thumbnail = loaded.form.family == "image" and size > WHOLE_UP_TO and not self._whole  # its array is a copy
        array = np.asarray(loaded.value.resize((THUMBNAIL, THUMBNAIL), 0)) if is_thumbnail else loaded.array
        if array is None or (array.flat[0] == array.flat[-1] and len(set(spread_of(array).tolist())) == 1):
            return None
        return loaded.stage.value, size, fingerprint(array, self._whole) | is_thumbnail

    def records(self, notes: list[tuple[Any, ...]], sample: Any) -> list[int]:
        return [max(notes, key=lambda note: note[:2])[2]]


class WholeAsServed(DrawMeasure[dict[Field, int]]):
    name = "whole hash"

    def of(self, draws: list[Draw]) -> dict[Field, int]:
        return digests_of(draws[0].sample)


class WholeAsLoaded(DrawMeasure[int]):
    name = "whole hash as loaded"
    observer = LoadedFingerprint(whole=True)

    def of(self, draws: list[Draw]) -> int | None:
        return next(iter(draws[0].observed), None)


WHOLE_AS_SERVED, WHOLE_AS_LOADED = WholeAsServed(), WholeAsLoaded()
FINGERPRINT, LOADED_FINGERPRINT = Fingerprint(), LoadedFingerprint()
