"""Lays one picture or volume over another, and measures how far their fine detail agrees.

Look-alikes share their outlines, and only copies share their texture too. So each part of the picture that holds any
detail counts the same, however strong its edges are.
"""

import functools
from typing import NamedTuple

import numpy as np

from nbhelpers.measure.thumbnails import along_axes, centres, equalised, orientations, signatures_of, turns

SIDE = 64
MAX_ZOOM, MAX_SHIFT = 0.3, 0.15
SAME_FRAME = 0.02
"""A smaller zoom or shift is an error of the alignment, and no crop."""
FAINT = 0.006
"""As a share of the range of values. Weaker detail is lost to compression, and counts for little."""
EDGE, MIN_TEXTURE = 0.07, 0.03
"""The step from one pixel to the next that marks an edge, and the least share of a picture that counts as texture."""
_GOOD_ENOUGH, _HOPELESS = 0.97, 0.5
_LEVELS = {2: (10, 20, 40), 3: (10, 20)}


class Agreement(NamedTuple):
    score: float
    """The mean local correlation of the detail."""
    evidence: float = 0
    """About how many independent values it rests on. A digit, an edge or a pattern has few, and a photo hundreds."""
    is_outline: bool = True
    """Whether there is nothing to see but sharp edges, as in a digit or a plain shape."""
    is_turned: bool = False
    is_cropped: bool = False


def thumbnail(grey: np.ndarray) -> np.ndarray | None:
    """From 0 to 1, in half precision. None where it is blank or not finite."""
    if not np.isfinite(grey).all():
        return None
    if grey.ndim == 2 and max(grey.shape) > SIDE:
        grey = along_axes(grey, [_blur(size, min(size, SIDE), 0.4) for size in grey.shape])
    span = float(grey.max()) - float(grey.min())
    return ((grey - grey.min()) / span).astype(np.float16) if span > 0 else None


def agreement(ours: np.ndarray, theirs: np.ndarray, enough: float = _GOOD_ENOUGH) -> Agreement:
    """The search for a better alignment ends once the score is high `enough`."""
    if ours.ndim != theirs.ndim:
        return Agreement(0)
    ours, theirs, best = ours.astype(np.float32), theirs.astype(np.float32), Agreement(0)
    for number, turned in likeliest_turns(ours, signatures_of(theirs[None])[0]["coarse"]):
        best = max(best, _aligned_agreement(turned, theirs, enough)._replace(is_turned=number > 0))
        if best.score >= enough:
            break
    return best


def likeliest_turns(grey: np.ndarray, coarse: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The orientation that fits this signature best, and the next if the picture is nearly symmetric."""
    fits = signatures_of(grey[None])[0]["coarse"].astype(np.float32) @ turns(grey.ndim) @ coarse.astype(np.float32)
    numbers = [int(number) for number in np.argsort(-fits, kind="stable")[:2] if fits[number] >= 0.9 * fits.max()]
    every = orientations(grey.ndim)
    return [(number, np.flip(grey.transpose(every[number][0]), every[number][1])) for number in numbers]


def with_itself(grey: np.ndarray) -> Agreement:
    """Noise agrees with itself, so it is no sign of texture around a plain shape."""
    grey = grey.astype(np.float32)
    if grey.ndim == 2 and _symmetry(_smoothed(grey, 1) - _smoothed(grey, 2)) > 0.9:
        return Agreement(1)
    return _compared(*_overlaid(grey, grey, np.zeros((grey.ndim, 2)), SIDE))


def cropped(grey: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """`warp` holds a zoom and a shift for each axis. Beyond the border, the last pixels repeat."""
    places = [
        0.5 + (centres(size) - 0.5) * (1 + zoom) + shift for size, (zoom, shift) in zip(grey.shape, warp, strict=True)
    ]
    return along_axes(grey, [_sampling(len(each), each, 0.5 / len(each)) for each in places])


def _aligned_agreement(ours: np.ndarray, theirs: np.ndarray, enough: float) -> Agreement:
    warp = np.zeros((ours.ndim, 2))
    versions = [(ours, theirs)] + [(equalised(ours), equalised(theirs))] * (ours.ndim == 3)
    best = _compared(*_overlaid(ours, theirs, warp, SIDE))
    if best.score >= enough:
        return best
    for level in _LEVELS[ours.ndim]:
        for _ in range(3):
            step, correlation = _correction(*_overlaid(*versions[-1], warp, level))
            warp = np.clip(warp + step, (-MAX_ZOOM, -MAX_SHIFT), (MAX_ZOOM, MAX_SHIFT))
            if np.abs(step).max() < 0.05 / level:
                break
        if correlation < _HOPELESS:
            return best
    # Another window or brightness clips values. Giving one the other's histogram clips the same ones.
    versions += [(_with_histogram(ours, theirs), theirs), (ours, _with_histogram(theirs, ours))]
    aligned = max(_compared(*_overlaid(*pair, warp, SIDE)) for pair in versions)
    return max(best, aligned._replace(is_cropped=bool(np.abs(warp).max() > SAME_FRAME)))


def _sampling(size: int, places: np.ndarray, width: float) -> np.ndarray:
    """A matrix that takes Gaussian means around these places of an axis that runs from 0 to 1."""
    distances = (places.clip(0, 1).astype(np.float32)[:, None] - centres(size)) / np.float32(width)
    weights = np.exp(-0.5 * np.minimum(distances**2, 60))
    return weights / weights.sum(axis=1, keepdims=True)


@functools.lru_cache(256)
def _blur(size: int, count: int, pixels: float) -> np.ndarray:
    return _sampling(size, centres(count), pixels / count)


def _overlaid(ours: np.ndarray, theirs: np.ndarray, warp: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The part that both show, at the same places and equally sharp."""
    own, others = [], []
    for sizes, (zoom, shift) in zip(zip(ours.shape, theirs.shape, strict=True), warp, strict=True):
        count = min(side, *sizes)
        places = centres(count)
        moved = 0.5 + (places - 0.5) * (1 + zoom) + shift
        inside = np.abs(moved - 0.5) <= 0.5 - 0.25 / count
        own.append(_blur(sizes[0], count, 0.75)[inside])
        others.append(_sampling(sizes[1], moved[inside], 0.75 * (1 + zoom) / count))
    return along_axes(ours, own), along_axes(theirs, others)


def _smoothed(grey: np.ndarray, pixels: float) -> np.ndarray:
    return along_axes(grey, [_blur(size, size, pixels) for size in grey.shape])


def _correction(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, float]:
    """One step of Lucas and Kanade's method for each axis's zoom and shift, and the correlation before it."""
    ours, theirs = (each - _smoothed(each, 3) for each in (ours, theirs))
    ours, theirs = (each / (np.linalg.norm(each) + 1e-9) for each in (ours, theirs))
    columns = []
    for axis, slope in enumerate(np.gradient((ours + theirs) / 2)):
        size = ours.shape[axis]
        offsets = (centres(size) - 0.5).reshape(-1, *[1] * (ours.ndim - axis - 1))
        columns += [(slope * size * offsets).ravel(), slope.ravel() * size]
    slopes, errors = np.array(columns), (ours - theirs).ravel()
    weighted = slopes / (1 + errors**2 / (4 * np.mean(errors**2) + 1e-12))  # so that a stamp does not pull
    normal = weighted @ slopes.T
    step = np.linalg.solve(normal + (1e-3 * normal.trace() + 1e-9) * np.eye(len(normal)), weighted @ errors)
    return step.reshape(-1, 2), float((ours * theirs).sum())


def _compared(ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    texture, textured = _between_edges(ours, theirs)
    ours, theirs = (each - _smoothed(each, 1.5) for each in (ours, theirs))
    own, others, shared = (_smoothed(each, 2.5) for each in (ours * ours, theirs * theirs, ours * theirs))
    floor, energy = FAINT**2, (own + others) / 2
    weights = energy / (energy + floor)
    score = (weights * shared / (np.sqrt(own * others) + 1e-12)).sum() / (weights.sum() + 1e-9)
    # By Bartlett's formula, from how the power of the detail is spread over the frequencies.
    power = np.abs(np.fft.rfftn((ours + theirs) / np.sqrt(energy + floor))) ** 2
    spread = float(power.sum()) ** 2 / (float((power.astype(float) ** 2).sum()) + 1e-30)
    filled = float(weights.mean())
    is_outline = textured < MIN_TEXTURE
    if (is_outline or spread < 20) and score > _HOPELESS and _symmetry(ours + theirs) > (0.8 if is_outline else 0.9):
        return Agreement(float(score))
    if is_outline:
        return Agreement(float(score), spread * filled**2 / 2)
    return Agreement(min(float(score), texture + 0.25), spread * filled, is_outline=False)


def _symmetry(detail: np.ndarray) -> float:
    """How well it fits itself turned by half a circle. A disc, a box or a blob does, and many share one by chance."""
    axes = range(detail.ndim)
    fits = np.fft.irfftn(np.fft.rfftn(detail) ** 2, detail.shape, axes)
    return float(np.abs(fits).max() / ((detail**2).sum() + 1e-30))


def _between_edges(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """How far the slopes point the same way off the sharp edges, and the share of the picture that has such slopes.

    An edge drowns the detail around it, so two products of one shape would otherwise agree whatever is printed on them.
    """
    own, others = np.array(np.gradient(ours)), np.array(np.gradient(theirs))
    squares = (own**2).sum(axis=0), (others**2).sum(axis=0)
    is_inner = _smoothed((np.maximum(*squares) > EDGE**2).astype(np.float32), 1) < 0.04
    floors = squares[0] + FAINT**2, squares[1] + FAINT**2
    shared = ((own * others).sum(axis=0) / np.sqrt(floors[0] * floors[1]))[is_inner].sum()
    own, others = (squares[0] / floors[0])[is_inner], (squares[1] / floors[1])[is_inner]
    return float(shared) / (float((own + others).sum()) / 2 + 1e-9), float(np.minimum(own, others).sum()) / ours.size


def _with_histogram(grey: np.ndarray, model: np.ndarray) -> np.ndarray:
    own, wanted = (np.sort(each, axis=None)[(centres(256) * each.size).astype(int)] for each in (grey, model))
    return np.interp(grey, own, wanted).astype(np.float32)
