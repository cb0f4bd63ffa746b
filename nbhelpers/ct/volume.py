"""A scan in memory, and the error for one that cannot be read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbhelpers.model.findings import Finding


class VolumeError(Exception):
    """A scan cannot be read. The message names the file, the cause and the next step."""


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """One scan. `np.asarray(volume)` is its array."""

    array: np.ndarray
    """Hounsfield units, or a label map's classes, as (z, y, x): int16 where that loses nothing, otherwise float32."""
    spacing: tuple[float, float, float] | None = None
    """Millimetres between voxel centres along (z, y, x), or None where the file does not say."""
    findings: list[Finding] = field(default_factory=list)
    """What is wrong or surprising about the scan, worst first."""
    oriented: bool = False
    """True when the array is known to be LPS: x runs to the patient's left, y to the back and z to the head."""
    affine: np.ndarray | None = None
    """The 4 x 4 matrix from an index (z, y, x, 1) to the position (left, posterior, superior, 1) in mm, if oriented."""
    stored_orientation: str | None = None
    """Where the file's own x, y and z axes ran before the array was turned to LPS, such as "RAS"."""
    header_hu: bool = False
    """True when a DICOM header says that the values are HU."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype=dtype) if copy else np.asarray(self.array, dtype=dtype)

    def __repr__(self) -> str:
        spacing = millimetres(self.spacing) if self.spacing else "spacing unknown"
        orientation = "LPS" if self.oriented else "orientation unknown"
        lines = [f"Volume({self.array.shape} {self.array.dtype}, {spacing}, {orientation})"]
        lines += [f"  {finding.severity}: {finding.headline or finding.message}" for finding in self.findings]
        return "\n".join(lines)


def millimetres(spacing: tuple[float, ...]) -> str:
    return " x ".join(f"{step:.3g}" for step in spacing) + " mm"
