"""Whether a target went the same way as its picture, between two draws or through one step.

The two have parted only if each has a motion of its own that explains it well, and that does not explain the other. A
warp, a blend or a newly drawn target has no such motion, and proves nothing.
"""

from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.placement import border_of
from nbhelpers.checks.pipeline.audit.registration import MATCHES, SAME, Match, Registration, cells_at, moved, symmetries
from nbhelpers.checks.pipeline.audit.scenes import Grid, readings_of
from nbhelpers.checks.pipeline.audit.subject import Target

AGREES, DISAGREES, EXPLAINS = 0.75, 0.6, 0.9
"""Shares of a target that land on the other."""
TOLERANCE = 0.07
"""For boxes and keypoints, where the picture is 2 wide."""
SKELETONS = (5, 13, 14, 15, 16, 17, 18, 19, 25, 26, 33, 68, 98, 106, 133)
"""The numbers of keypoints in the usual faces and bodies."""
Partners = tuple[tuple[int, int], ...]
Outcome = Literal["unknown", "follows", "stays", "strays"]
"""It `stays` as it is while the picture moves, or `strays` by a motion of its own."""


class Pair(NamedTuple):
    picture: Grid
    target: Any


class Comparison(NamedTuple):
    outcome: Outcome = "unknown"
    motion: str = ""
    """What happened to the picture, such as "flipped"."""
    unswapped: Partners = ()
    """Left and right partners, of labels or keypoints, that kept their numbers in a mirror image."""
    sound_readings: tuple[int, ...] = ()
    """The other ways to read the columns of boxes or keypoints, such as y first, in which the target does follow."""


class Searches:
    """Counts the searches that are left for one sample, since each takes some milliseconds."""

    def __init__(self, left: int) -> None:
        self.left = left
        self._known: dict[tuple[Grid, Grid], tuple[Registration, Match, bool]] = {}

    def match(self, first: Grid, second: Grid, may_search: bool = True) -> tuple[Registration, Match]:
        if (first, second) not in self._known:
            registration = Registration(first.grey, second.grey, (first.size, second.size))
            self._known[first, second] = registration, registration.without_search(), False
        registration, match, has_searched = self._known[first, second]
        if match.correlation < SAME and may_search and self.left and registration.has_structure and not has_searched:
            self.left -= 1
            match = max(match, registration.search(), key=lambda each: each.correlation)
            self._known[first, second] = registration, match, True
        return registration, match


def is_unchanged(first: Any, second: Any) -> bool:
    """A mask may have been given other numbers or another dtype."""
    if not isinstance(first, Grid) or first.equals(second):
        return bool(first.equals(second))
    one, other = border_of(first), border_of(second)
    return bool(one and other and np.array_equal(one.points, other.points))


def _is_in_place(first: Grid, second: Grid) -> bool:
    """A quick look that settles most changes of colour: nearly all slopes keep their sign."""
    if first.size != second.size or first.equals(second):
        return first.size == second.size
    signs = [np.sign(np.diff(first.grey, axis=axis) * np.diff(second.grey, axis=axis)) for axis in (-2, -1)]
    return all(each.sum() > 0.9 * np.count_nonzero(each) + 0.05 * each.size for each in signs)


def compare(target: Target, first: Pair, second: Pair, searches: Searches, may_search: bool = True) -> Comparison:
    stays = is_unchanged(first.target, second.target)
    if stays and _is_in_place(first.picture, second.picture):
        return Comparison()
    registration, match = searches.match(first.picture, second.picture, may_search=False)
    # A change of colours alone leaves the detail in its place.
    if may_search and not (stays and match.correlation >= MATCHES):
        registration, match = searches.match(first.picture, second.picture)
    agreement, *others = _agreements(target, first, second, match.motion) if match.correlation >= MATCHES else [None]
    if agreement is None:
        return Comparison()
    motion = motion_in_words(match.motion, first.picture, second.picture)
    sound = tuple(number for number, share in enumerate(others, 1) if share and share >= AGREES)
    is_mirrored = motion == "flipped" and not stays and (agreement >= AGREES or sound)
    unswapped = _unswapped(target, first, second, match.motion) if is_mirrored else ()
    if agreement >= AGREES or unswapped:
        return Comparison("follows", motion, unswapped)
    if stays:
        is_resized = target.kind != "mask" and first.picture.size != second.picture.size
        has_moved = motion and (is_resized or registration.rules_out(np.eye(len(match.motion)), match))
        return Comparison("stays", motion, (), sound) if has_moved else Comparison()
    own = _own_motions(target, first, second) if agreement < DISAGREES else []
    own = [each for each in own if (_agreements(target, first, second, each)[0] or 0) >= EXPLAINS]
    strays = own and all(registration.rules_out(each, match) for each in own)
    return Comparison("strays", motion, (), sound) if strays else Comparison()


def motion_in_words(motion: np.ndarray, first: Grid, second: Grid) -> str:
    """Empty if the picture has stayed where it was."""
    linear, shift = motion[:-1, :-1], np.abs(motion[:-1, -1]).max()
    if np.linalg.det(linear) < 0:
        return "flipped"
    if np.abs(linear - np.diag(np.abs(np.diag(linear)))).max() > 0.06:
        return "turned" if len(linear) == 2 or np.abs(linear - np.diag(np.diag(linear))).max() > 0.06 else "flipped"
    if np.abs(np.diag(linear) - 1).max() > 0.05:
        return "cropped" if np.diag(linear).max() > 1.05 else "padded or zoomed out"
    return "shifted" if shift > 0.04 else "resized" if first.size != second.size else ""


def _agreements(target: Target, first: Pair, second: Pair, motion: np.ndarray) -> list[float | None]:
    """For each reading, the better direction, since a step may add or drop objects. None if too little is in view."""
    back = np.linalg.pinv(motion)
    if target.kind == "mask":
        shares = [(_on_border(first.target, second.target, motion), _on_border(second.target, first.target, back))]
    else:
        shares = [(_on_objects(a, b, motion), _on_objects(b, a, back)) for a, b in _readings(target, first, second)]
    return [max((share for share in both if share is not None), default=None) for both in shares] or [None]


def _readings(target: Target, first: Pair, second: Pair) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(zip(*(readings_of(target, each.target, each.picture.size) for each in (first, second)), strict=False))


def _on_border(mask: Grid, other: Grid, motion: np.ndarray) -> float | None:
    """The share of a mask's border that lands across a border of the other, whatever their labels."""
    if (border := border_of(mask)) is None or border_of(other) is None:
        return None
    reach = max(0.016 * max(border.shape), 1.2)
    steps = np.linspace(-reach, reach, 7)[:, None, None] * border.normals * 2 / border.shape
    crossings = moved(motion, border.points + steps)
    in_view = (np.abs(crossings[3]) < 0.96).all(axis=-1)
    labels = other.labels.ravel()[cells_at(crossings[:, in_view], other.labels.shape)]
    return float((labels != labels[0]).any(axis=0).mean()) if in_view.mean() >= 0.25 else None


def _on_objects(boxes: np.ndarray, others: np.ndarray, motion: np.ndarray) -> float | None:
    """The share of boxes or keypoints that land on one of the others, in any order."""
    boxes, others = (each[np.isfinite(each).all(axis=(1, 2))] for each in (boxes, others))
    centres = moved(motion, boxes.mean(axis=1))
    halves = np.abs(boxes[:, 1] - boxes[:, 0]) / 2 @ np.abs(motion[:-1, :-1]).T
    in_view = (np.abs(centres) < 1).all(axis=1)
    if not in_view.any() or not len(others):
        return None
    landed = np.stack([centres - halves, centres + halves], axis=1)[in_view].clip(-1, 1)
    apart = np.abs(landed.mean(axis=1)[:, None] - others.clip(-1, 1).mean(axis=1))
    return float((apart <= TOLERANCE + 0.15 * halves[in_view, None]).all(axis=2).any(axis=1).mean())


def _own_motions(target: Target, first: Pair, second: Pair) -> list[np.ndarray]:
    """Motions that may take the first target to the second."""
    if target.kind == "mask":
        sizes = first.target.size, second.target.size
        registration = Registration(regions_of(first.target), regions_of(second.target), sizes)
        match = registration.without_search()
        match = match if match.correlation >= SAME else registration.search()
        return [match.motion] * (match.correlation >= 0.85)
    found = []
    for ours, theirs in _readings(target, first, second)[:1]:
        # Coordinates in another frame, such as a heatmap's, move by another amount than the picture.
        if ours.shape != theirs.shape or not (np.abs([ours, theirs])[np.isfinite([ours, theirs])] < 1.5).all():
            continue
        known = np.isfinite(ours + theirs).all(axis=(1, 2))
        if not known.any() or max(ours[known].max(), theirs[known].max()) < 0.05:
            continue
        ours, theirs = ours[known], theirs[known]
        for symmetry in symmetries(first.picture.size, second.picture.size):
            motion = symmetry.motion
            landed = np.sort(moved(motion, ours), axis=1)
            shift = (theirs - landed).mean(axis=(0, 1))
            # Any one point is a shift away from any other.
            is_shifted = np.abs(shift).max() > 0.03
            if np.abs(landed + shift - theirs).max() < 0.012 and not (is_shifted and np.ptp(ours, (0, 1)).max() == 0):
                motion[:-1, -1] = shift
                found.append(motion)
        points = np.c_[ours[:, 0], np.ones(len(ours))]
        if not found and target.kind == "keypoints" and len(points) > points.shape[1]:
            motion = np.eye(points.shape[1])
            motion[:-1] = np.linalg.lstsq(points, theirs[:, 0], rcond=None)[0].T
            found += [motion] * bool(np.abs(moved(motion, ours) - theirs).max() < 0.02)
    return found


def regions_of(mask: Grid) -> np.ndarray:
    """A mask as a grey picture in which neighbouring labels differ clearly."""
    grey = (mask.labels != 0) * (1 + mask.labels * 0.618 % 1)
    return ((grey - grey.mean()) / (grey.std() or 1)).astype(np.float32)


def _unswapped(target: Target, first: Pair, second: Pair, motion: np.ndarray) -> Partners:
    flipped = np.flatnonzero(np.diag(motion)[:-1] < -0.5)
    if len(flipped) != 1 or target.kind == "boxes":
        return ()
    find = _unswapped_labels if target.kind == "mask" else _unswapped_keypoints
    return find(target, first, second, motion, int(flipped[0]))


def _unswapped_labels(_: Target, first: Pair, second: Pair, motion: np.ndarray, axis: int) -> Partners:
    ours, theirs = _centres(first.target), _centres(second.target)
    return tuple(
        (a, b)
        for a, b in combinations(sorted(ours.keys() & theirs.keys()), 2)
        if 0.6 < ours[a][1] / ours[b][1] < 1.7
        and _face_each_other(ours[a][0], ours[b][0], axis, 0, 0.2)
        and np.abs(moved(motion, ours[a][0]) - theirs[a][0]).max() < 0.15
    )


def _unswapped_keypoints(target: Target, first: Pair, second: Pair, motion: np.ndarray, axis: int) -> Partners:
    """One pair stands for them all, since a pose does not show which keypoints are partners."""
    for ours, theirs in _readings(target, first, second):
        if ours.shape != theirs.shape:
            break
        apart = np.abs(moved(motion, ours[:, 0]) - theirs[:, 0]).max(axis=1)
        if np.isfinite(apart).sum() >= 2 and np.nanmax(apart) < TOLERANCE:
            count = first.target.form.shape[-2] if len(first.target.form.shape) > 1 else len(ours)
            return ((0, 0),) if count in SKELETONS or _are_symmetric(ours[: min(count, 40), 0], axis) else ()
    return ()


def _are_symmetric(points: np.ndarray, axis: int) -> bool:
    if len(points := points[np.isfinite(points).all(axis=1)]) < 2:
        return False
    middle, slack = points[:, axis].mean(), 0.15 * np.ptp(points, axis=0).max()
    pairs = combinations(range(len(points)), 2)
    paired = {each for a, b in pairs if _face_each_other(points[a], points[b], axis, middle, slack) for each in (a, b)}
    return len(paired) >= 0.75 * len(points)


def _centres(mask: Grid) -> dict[int, tuple[np.ndarray, int]]:
    """For each label, its centre and its number of cells."""
    cells = np.nonzero(mask.labels > 0)
    labels, which, counts = np.unique(mask.labels[cells], return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(which, axis) / counts for axis in cells], -1)
    centres = (centres + 0.5) / mask.labels.shape * 2 - 1
    return {
        int(a): (centre, int(count)) for a, centre, count in zip(labels, centres, counts, strict=True) if count >= 20
    }


def _face_each_other(a: np.ndarray, b: np.ndarray, axis: int, middle: float, slack: float) -> bool:
    mirrored = b.copy()
    mirrored[axis] = 2 * middle - b[axis]
    return bool(np.abs(a - mirrored).max() < slack and abs(a[axis] - b[axis]) > 2 * slack)
