"""Tell from the values alone whether an array is in Hounsfield units, and if not, what happened to it.

A CT scan has one peak at air (-1000) and one at soft tissue (0), with little between them. Each fault moves
that pair somewhere else.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

AIR = -1000
MIN_RANGE = 600
"""Values that span less are normalised, windowed, 8-bit or a mask, and get no verdict."""


class Verdict(IntEnum):
    UNKNOWN = 0
    """No air and soft tissue to go by: not CT, or normalised, windowed, a mask or a small patch."""
    HU = 1
    HU_PADDED = 2
    """In HU, with a filler value far below air outside the scan circle."""
    RESCALE_SKIPPED = 3
    RESCALE_TWICE = 4
    PLUS_32768 = 5
    PLUS_8192 = 6
    MINUS_8192 = 7
    CAST_TO_UINT16 = 8
    UNSIGNED_12_BIT = 9

    @property
    def is_hu(self) -> bool:
        return self in (Verdict.HU, Verdict.HU_PADDED)


@dataclass(frozen=True)
class Fault:
    headline: str
    """A predicate, such as "is 1024 HU too high"."""
    cause: str
    remedy: str
    offset: int = 0
    """By how much every value is too high."""
    signed_bits: int | None = None
    """The size of the signed numbers that were read as unsigned."""

    @property
    def correction(self) -> str:
        """A Python expression in a numpy array `x` that gives true HU."""
        if self.signed_bits:
            half = 2 ** (self.signed_bits - 1)
            return f"(x.astype('float32') + {half}) % {2 * half} - {half}"
        return f"x.astype('float32') {'-' if self.offset > 0 else '+'} {abs(self.offset)}"


_RESCALE_ONCE = "Apply RescaleSlope and RescaleIntercept exactly once to each slice, as nbh.read_volume does."

FAULTS: dict[Verdict, Fault] = {
    Verdict.RESCALE_SKIPPED: Fault(
        "is 1024 HU too high",
        "Air is near 0 and soft tissue near 1024, as when DICOM's RescaleIntercept is never applied.",
        _RESCALE_ONCE,
        offset=1024,
    ),
    Verdict.RESCALE_TWICE: Fault(
        "is 1024 HU too low",
        "Air is near -2024 and soft tissue near -1024, as when DICOM's RescaleIntercept is applied twice.",
        _RESCALE_ONCE,
        offset=-1024,
    ),
    Verdict.PLUS_32768: Fault(
        "is 32768 HU too high",
        "Soft tissue is near 32768, an offset that is added to fit HU into unsigned 16-bit files such as PNG.",
        "Convert to a float type after loading, then subtract 32768.",
        offset=32768,
    ),
    Verdict.PLUS_8192: Fault(
        "is 8192 HU too high",
        "Soft tissue is near 8192, as when a RescaleIntercept of -8192 is never applied.",
        _RESCALE_ONCE,
        offset=8192,
    ),
    Verdict.MINUS_8192: Fault(
        "is 8192 HU too low",
        "Soft tissue is near -8192, as when a RescaleIntercept of -8192 is applied twice.",
        _RESCALE_ONCE,
        offset=-8192,
    ),
    Verdict.CAST_TO_UINT16: Fault(
        "has negative HU wrapped round to about 65000",
        "Air is near 64536, as when HU are cast to uint16, which cannot hold negative numbers.",
        "Keep HU in int16 or float32.",
        signed_bits=16,
    ),
    Verdict.UNSIGNED_12_BIT: Fault(
        "has negative HU wrapped round to about 4000",
        "Air is near 3096, as when signed 12-bit pixels are read as unsigned.",
        "Decode the pixels as DICOM's PixelRepresentation and BitsStored say, or subtract 4096 from values over 2047.",
        signed_bits=12,
    ),
}

WINDOWED = Fault(
    "is already windowed or scaled",
    "Most scans are in Hounsfield units, from about -1000 up.",
    "Export it again from its DICOM files. A window cannot be undone.",
)
_MAX_WINDOW = 600
_SAMPLE = 8192
# One voxel at a random place in each of many equal stretches: a fixed stride could line up with an axis.
_PLACES = (np.arange(_SAMPLE) + np.random.default_rng(0).random(_SAMPLE)) / _SAMPLE


def judge(array: np.ndarray, *, strict: bool = True) -> Verdict:
    """Judge the scale of an array of any shape from a sample of its values.

    `strict=False` names a fault even with no bone in view. Use it when the rest of a dataset is known to be in HU.
    """
    if array.dtype.kind not in "iuf" or array.dtype.itemsize == 1 or array.size < 64:
        return Verdict.UNKNOWN
    sampled = _sorted_sample(array)
    if sampled.size < 64 or float(sampled[-1]) - float(sampled[0]) < MIN_RANGE:
        return Verdict.UNKNOWN
    values = _without_padding(sampled)
    if values.size < 64:
        return Verdict.UNKNOWN
    # Faults come first, since a skull that is 1024 too low can pass for soft tissue.
    if fault := _wrapped(values) or _shifted(values, strict):
        return fault
    if not _has_air_and_tissue(values, 0):
        return Verdict.UNKNOWN
    return Verdict.HU_PADDED if values.size <= 0.99 * sampled.size else Verdict.HU


def is_windowed(low: float, high: float, shape: tuple[int, ...]) -> bool:
    """Whether the range looks scaled, standardised or clipped. A narrow range alone may be a patch of one tissue."""
    is_scaled = low == 0 and (0.5 < high <= 1 or 200 <= high <= 255)
    is_volume = sum(size > 1 for size in shape) == 3
    is_clipped = is_volume and -_MAX_WINDOW < low < high < _MAX_WINDOW and not low % 5 and not high % 5
    return is_scaled or is_clipped or -6 < low < 0 < high < 12


def _sorted_sample(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    if array.size > _SAMPLE:
        places = (_PLACES * array.size).astype(np.intp)
        array = array.reshape(-1)[places] if array.flags.c_contiguous else array.flat[places]
    values = array.astype(np.float32 if array.dtype.itemsize <= 4 else np.float64).reshape(-1)
    if array.dtype.kind == "f":
        values = values[np.isfinite(values)]
    values.sort()
    return values


def _band(values: np.ndarray, low: float, high: float) -> np.ndarray:
    start, stop = values.searchsorted(np.array([low, high], values.dtype))
    return values[start:stop]


def _without_padding(values: np.ndarray) -> np.ndarray:
    if values[0] >= -1100:
        return values
    # Resampling blurs the edge of the padding, so look for one dominant value as well as the minimum.
    below_air = _band(values, -np.inf, -1100)
    middle = float(below_air[below_air.size // 2])
    if _band(below_air, middle - 1, middle + 1).size >= 0.7 * below_air.size:
        return values[below_air.size :] if middle > -2100 else values[values > middle + 1]
    return values[values > values[0]]


def _has_air_and_tissue(values: np.ndarray, water: int) -> bool:
    smaller = min(_band(values, water - 1050, water - 800).size, _band(values, water - 150, water + 150).size)
    return smaller >= 0.02 * values.size and _band(values, water - 650, water - 350).size < smaller / 2


def _has_sharp_peaks(values: np.ndarray, water: int, darkest: int = -970) -> bool:
    """Whether the peaks of air and tissue are narrow and 1000 apart. Other kinds of image have two peaks too."""
    air, tissue = _band(values, water - 1050, water - 800), _band(values, water - 150, water + 150)
    shoulders = _band(values, water - 450, water - 150).size + _band(values, water + 150, water + 450).size
    return bool(
        air[air.size // 50] <= water + darkest
        and _band(values, water - 1200, water - 1070).size < 0.05 * air.size
        and tissue[tissue.size * 3 // 4] >= water - 60
        and shoulders < 0.6 * tissue.size
        and values.size - _band(values, water - 1200, water + 2000).size < tissue.size / 2
    )


def _shifted(values: np.ndarray, strict: bool) -> Verdict | None:
    for verdict, fault in FAULTS.items():
        if not (water := fault.offset) or values[0] > water - 800 or values[-1] < water - 150:
            continue
        # In a slice that is cropped to the chest, the darkest thing is lung.
        if not (_has_air_and_tissue(values, water) and _has_sharp_peaks(values, water, -970 if strict else -870)):
            continue
        bone, tissue = _band(values, water + 160, water + 3100), _band(values, water - 150, water + 150)
        has_bone = 0.001 * values.size <= bone.size < 0.75 * tissue.size
        # A background of exact zeros is a mask or a depth map's "no reading". Measured air is noisy.
        air = _band(values, water - 1050, water - 800)
        blank = air.size - _band(air, 0, 0.5).size < 0.02 * air.size
        if not strict or (has_bone and not blank):
            return verdict
    return None


def _wrapped(values: np.ndarray) -> Verdict | None:
    for verdict, period in ((Verdict.UNSIGNED_12_BIT, 4096), (Verdict.CAST_TO_UINT16, 65536)):
        if values[0] < 0 or not period - 1050 <= values[-1] < period:
            continue
        half = values.searchsorted(period / 2)
        signed = _without_padding(np.concatenate([values[half:] - period, values[:half]]))
        if signed.size < 64 or not (_has_air_and_tissue(signed, 0) and _has_sharp_peaks(signed, 0)):
            continue
        # With 12 bits, metal can be as bright as wrapped air. Only wrapping also puts fat just under 4096.
        if period == 65536 or _band(signed, -150, 0).size >= 0.005 * signed.size:
            return verdict
    return None
