"""Finds slices that were rescaled with another slope or intercept than their neighbours."""

import numpy as np

GRID = 20
MIN_SLICES, MIN_DEVIATION = 8, 100
MIN_CORRELATION = 0.85
OTHER_SLOPE, OTHER_INTERCEPT, TIMES_USUAL = np.log(1.15), 250, 8


def rescaled_band(volume: np.ndarray, axis: int) -> tuple[int, int] | None:
    """The first and the last such slice. At its edge the anatomy goes on, while all values jump together."""
    volume = np.moveaxis(volume, axis, 0)
    if len(volume) < MIN_SLICES:
        return None
    steps = [max(size // GRID, 1) for size in volume.shape[1:]]
    slices = volume[:, steps[0] // 2 :: steps[0], steps[1] // 2 :: steps[1]].astype(np.float32).reshape(len(volume), -1)
    with np.errstate(all="ignore"):
        means = slices.mean(axis=1)
        slices -= means[:, None]
        stds = np.sqrt(np.einsum("ij,ij->i", slices, slices) / slices.shape[1])
        correlations = np.einsum("ij,ij->i", slices[1:], slices[:-1]) / slices.shape[1] / (stds[1:] * stds[:-1])
        slopes, shifts = np.abs(np.diff(np.log(stds))), np.abs(np.diff(means))
        jumps = slopes > max(OTHER_SLOPE, TIMES_USUAL * np.median(np.nan_to_num(slopes)))
        jumps |= shifts > max(OTHER_INTERCEPT, TIMES_USUAL * np.median(shifts))
    edges = np.flatnonzero(jumps & (correlations > MIN_CORRELATION) & (np.minimum(stds[1:], stds[:-1]) > MIN_DEVIATION))
    if len(edges) == 1:  # at either end of a scan, the anatomy itself may fade out
        edge, near = int(edges[0]), slopes[max(edges[0] - 2, 0) : edges[0] + 3]
        is_abrupt = len(near) == 5 and np.delete(near, 2).max() < OTHER_SLOPE / 2
        return None if not is_abrupt else (0, edge) if edge < len(volume) / 2 else (edge + 1, len(volume) - 1)
    if len(edges) < 2 or edges[0] == 0 or edges[-1] == len(slopes) - 1:
        return None
    before, after = slopes[edges[0] - 1], slopes[edges[-1] + 1]
    return (int(edges[0]) + 1, int(edges[-1])) if max(before, after) < OTHER_SLOPE / 2 else None
