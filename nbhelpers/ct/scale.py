"""What a volume's values are like, from a sample of them: enough to pick a window and draw a histogram."""

import math
from dataclasses import dataclass

import numpy as np

from nbhelpers.ct.hu import FAULTS, MIN_RANGE, Fault, Verdict, judge
from nbhelpers.ct.windows import PRESETS, Window, WindowLike, as_window

SAMPLED_SLABS = 12
SAMPLED_VOXELS = 200_000
HU_AXIS = (-1100, 1700)
BINS = 200
LEAST_BRAIN, LEAST_BONE = 0.35, 0.1
"""As shares of the voxels of a head."""


@dataclass(frozen=True, eq=False)
class Scale:
    """The finite values sampled from a volume, and whether they are HU."""

    values: np.ndarray
    hu: bool
    fault: Fault | None
    exact: bool  # see apply_window
    non_finite: float  # the share of the sample that is NaN or infinite

    @property
    def limits(self) -> tuple[float, float]:
        return (float(self.values.min()), float(self.values.max())) if self.values.size else (0.0, 1.0)

    def own_window(self) -> Window:
        """Brain or soft tissue for HU; for other data, its own range less the rare extremes."""
        if self.hu:
            return PRESETS["brain" if self._is_head() else "abdomen"]
        low, high = self.limits
        if self.values.size:
            inner = np.quantile(self.values, [0.001, 0.999], method="nearest")
            low, high = map(float, inner) if inner[0] < inner[1] else (low, high)
        if low == high:  # a blank volume: zero is black, anything else is not
            low, high = min(low, 0), max(high, 0) or float(low == 0)
        high += 0 if self.exact else 1
        return Window(high - low, (high + low) / 2)

    def _is_head(self) -> bool:
        """A head is mostly brain, inside far more bone than a trunk has."""
        body = self.values[self.values > -300]
        brain, bone = np.count_nonzero((body >= 15) & (body <= 50)), np.count_nonzero(body > 300)
        return bool(brain > LEAST_BRAIN * body.size and bone > LEAST_BONE * body.size)

    def window_for(self, wanted: WindowLike | None) -> Window:
        """The wanted window, unless it is a preset (which is in HU) and this data is plainly on another scale."""
        if wanted is None:
            return self.own_window()
        window, (low, high) = as_window(wanted), self.limits
        fits = self.hu or (not self.fault and low <= window.level <= high)
        return window if fits or not isinstance(wanted, str) else self.own_window()

    def resembles(self, other: "Scale") -> bool:
        """Whether one window serves both."""
        if self.hu or other.hu:
            return self.hu and other.hu
        ours, theirs = self.own_window(), other.own_window()
        apart = abs(ours.level - theirs.level) + abs(ours.width - theirs.width) / 2
        return self.exact == other.exact and apart < max(ours.width, theirs.width) / 4

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Counts and bin edges. HU get a fixed axis, so that scans compare; its end bins hold what is beyond."""
        low, high = HU_AXIS if self.hu else self.limits
        if self.exact:
            margin = 0 if high > low else max(abs(low), 1) / 2
            edges = np.linspace(low - margin, high + margin, BINS + 1)
        else:  # bins of a whole width, or some would hold more integers than others
            width = float(math.ceil((high - low + 1) / BINS))
            edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)
        return np.histogram(self.values.clip(low, high), edges)[0], edges


def measure_scale(voxels: np.ndarray, hu: bool | None = None, *, header_hu: bool = False) -> Scale:
    """Sample a (z, y, x) array. `hu` overrules the values. `header_hu` decides only where they give no verdict."""
    sample = sample_voxels(voxels)
    values = sample[np.isfinite(sample)].astype(np.float64).clip(-1e300, 1e300)
    verdict = judge(sample) if hu is None and values.size else Verdict.UNKNOWN
    if header_hu and verdict is Verdict.UNKNOWN and (values < 0).any():  # a phantom or a crop lacks air or tissue
        verdict = Verdict.HU
    in_hu = verdict.is_hu if hu is None else hu
    whole_units = in_hu or voxels.dtype.kind != "f" or (values.size > 0 and np.ptp(values) > MIN_RANGE)
    return Scale(
        values=values,
        hu=in_hu,
        fault=FAULTS.get(verdict),
        exact=not whole_units,
        non_finite=1 - values.size / sample.size if sample.size else 0.0,
    )


def sample_voxels(voxels: np.ndarray) -> np.ndarray:
    """Read a few slabs that are each contiguous in memory, so that most of a memory map is never touched."""
    if voxels.size <= SAMPLED_VOXELS:
        return np.array(voxels)
    stored = voxels.transpose(np.argsort([-abs(stride) for stride in voxels.strides], kind="stable"))
    count = min(SAMPLED_SLABS, len(stored))
    step = math.ceil(math.sqrt(count * stored[0].size / SAMPLED_VOXELS))
    return np.stack([stored[int((k + 0.5) * len(stored) / count), ::step, ::step] for k in range(count)])
