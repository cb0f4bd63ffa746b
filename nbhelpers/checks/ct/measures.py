"""What the CT checks need a scan to record."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from nbhelpers.ct import hu
from nbhelpers.ct.facts import VolumeFacts, recording
from nbhelpers.measure.base import Measure, Observer
from nbhelpers.model.records import Field, Form

HU_VERDICT, HU_WEAK = 63, 64
"""The bits of a code: the `hu.Verdict`, and whether the fault was seen with no bone in view."""


class HounsfieldScale(Measure):
    """Whether an image is in Hounsfield units, and if not, what happened to it."""

    name = "hu"
    columns = np.dtype([("code", "u1")])

    def applies_to(self, field: Field, form: Form) -> bool:
        return len(form.shape) >= 2 and sorted(form.shape)[-2] >= 8

    def applies_within(self, low: Any, high: Any) -> Any:
        return high - low >= hu.MIN_RANGE

    def of(self, array: np.ndarray) -> tuple[int]:
        verdict = hu.judge(array, strict=False)
        return (verdict | HU_WEAK if verdict in hu.FAULTS and hu.judge(array) != verdict else verdict,)


class VolumeReads(Observer[VolumeFacts]):
    """What `read_volume` and `VolumeFolder` found in the files."""

    name = "volumes"
    record_type = VolumeFacts

    def recording(self, dataset: Any) -> AbstractContextManager[list[VolumeFacts]]:
        return recording()


HU = HounsfieldScale()
VOLUMES = VolumeReads()
