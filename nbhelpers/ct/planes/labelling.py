"""Decide what a mask's numbers mean, and turn them into labels to draw."""

from dataclasses import dataclass

import numpy as np

from nbhelpers.ct.scale import sample_voxels

IGNORED = -1
"""The label of the voxels that a loss ignores."""
IGNORED_BELOW_ZERO, IGNORED_AT_TOP = (-100, -1), (255, 65535)
MOST_FIRST_CLASS = 32
MOST_VOXELS_SEARCHED = 2**27


@dataclass(frozen=True)
class Labelling:
    """How one mask is read. It is decided for the whole volume, so that all slices are drawn alike."""

    threshold: float | None = None
    """Where the values are scores, those above it are the foreground."""
    ignored: tuple[int, ...] = IGNORED_BELOW_ZERO
    note: str | None = None
    drawable: bool = True

    @classmethod
    def of(cls, mask: np.ndarray) -> "Labelling":
        """For a mask of (channel, z, y, x)."""
        values = _finite_sample(mask) if mask.dtype.kind == "f" else np.zeros(1)
        fractions = values % 1 != 0
        if len(mask) > 1:
            reading = "scores, and the highest is drawn" if fractions.any() else "one-hot"
            return cls(note=f"The mask's {len(mask)} channels are read as {reading}, with channel 0 as the background.")
        if not fractions.any():
            if (top := _ignored_top(mask[0])) is None:
                return cls()
            return cls(ignored=(*IGNORED_BELOW_ZERO, top), note=f"The mask's {top} is taken for 'ignore', and striped.")
        low, high = values.min(), values.max()
        held = f"The mask holds fractions, from {low:.3g} to {high:.3g}."
        if low >= 0 and high <= 1:
            return cls(0.5, note=f"{held} They are taken for probabilities, and drawn where they are above 0.5.")
        if fractions.mean() < 0.5:  # interpolation leaves all but the edges whole
            return cls(note=f"{held} They are rounded. If it was resized, use nearest-neighbour interpolation.")
        if low < 0:
            return cls(0, note=f"{held} They are taken for logits, and drawn where they are above 0.")
        return cls(drawable=False, note=f"{held} These are not labels, so it is not shown. Pass mask > threshold.")

    def apply(self, channels: np.ndarray) -> np.ndarray:
        """From (channel, ...) to 0 for the background, a class's number, or `IGNORED`."""
        if len(channels) > 1:
            return np.nan_to_num(channels).argmax(0).astype(np.int32)
        if self.threshold is not None:
            return (channels[0] > self.threshold).astype(np.int32)
        labels = channels[0]
        if labels.dtype.kind == "f":
            labels = np.nan_to_num(labels.astype(float)).clip(-2e9, 2e9).round()
        labels = labels.astype(np.int32)
        return np.where(np.isin(labels, self.ignored), IGNORED, labels.clip(0))


def _finite_sample(mask: np.ndarray) -> np.ndarray:
    values = np.concatenate([sample_voxels(channel).ravel() for channel in mask[:2]])
    return values[np.isfinite(values)]


def _ignored_top(labels: np.ndarray) -> int | None:
    """Such as 255 beside classes that are numbered. Beside 0 alone, it is the foreground."""
    if isinstance(labels, np.memmap) or labels.size > MOST_VOXELS_SEARCHED:
        labels = sample_voxels(labels)
    top = np.fmax.reduce(labels, axis=None).item()
    if top not in IGNORED_AT_TOP or (labels == top - 1).any():
        return None
    is_numbered = any(((plane > 0) & (plane < MOST_FIRST_CLASS)).any() for plane in labels)
    return int(top) if is_numbered else None
