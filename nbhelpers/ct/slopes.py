"""Finds slices that were rescaled with another slope or intercept than their neighbours."""

import numpy as np

GRID = 20
MIN_SLICES, MIN_DEVIATION = 8, 100
ALIKE, VERY_ALIKE = 0.85, 0.95
"""Correlations of neighbouring slices."""
OTHER_SLOPE, LARGE_SLOPE, OTHER_INTERCEPT, TIMES_USUAL = np.log(1.15), np.log(1.45), 250, 8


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
        changes = np.diff(np.log(stds))
        slopes, shifts = np.abs(changes), np.abs(np.diff(means))
        if not ((slopes > OTHER_SLOPE) | (shifts > OTHER_INTERCEPT)).any():
            return None
        correlations = np.einsum("ij,ij->i", slices[1:], slices[:-1]) / slices.shape[1] / (stds[1:] * stds[:-1])
        jumps = slopes > max(OTHER_SLOPE, TIMES_USUAL * np.median(np.nan_to_num(slopes)))
        jumps |= shifts > max(OTHER_INTERCEPT, TIMES_USUAL * np.median(shifts))
        # Where bone begins, the spread can jump by a third too, but the slices are then less alike.
        jumps &= correlations > np.where((slopes > LARGE_SLOPE) | (shifts > OTHER_INTERCEPT), ALIKE, VERY_ALIKE)
        jumps &= np.minimum(stds[1:], stds[:-1]) > MIN_DEVIATION
        # Where the anatomy fades out, several slices in a row change the same way. One odd slice jumps there and back.
        steady = slopes < OTHER_SLOPE / 2
        goes_back = jumps[1:] & jumps[:-1] & (np.abs(changes[1:] + changes[:-1]) < OTHER_SLOPE)
    edges = 1 + np.flatnonzero(jumps[1:-1] & (steady[:-2] | goes_back[:-1]) & (steady[2:] | goes_back[1:]))
    if len(edges) > 1:
        return int(edges[0]) + 1, int(edges[-1])
    if not len(edges) or np.count_nonzero(np.delete(steady[max(edges[0] - 2, 0) : edges[0] + 3], min(edges[0], 2))) < 4:
        return None
    edge = int(edges[0])
    return (0, edge) if edge < len(volume) / 2 else (edge + 1, len(volume) - 1)
