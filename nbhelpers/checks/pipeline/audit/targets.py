"""What the draws of one sample show about one of its targets."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.following import (
    Comparison,
    Pair,
    Partners,
    Searches,
    compare,
    is_unchanged,
    motion_in_words,
    regions_of,
)
from nbhelpers.checks.pipeline.audit.placement import FITS, border_of, placement_of
from nbhelpers.checks.pipeline.audit.registration import MATCHES, Registration, Symmetry, cells_at
from nbhelpers.checks.pipeline.audit.scenes import Grid, Scene, readings_of
from nbhelpers.checks.pipeline.audit.subject import Target, key_of
from nbhelpers.loaders.pipelines import library_of
from nbhelpers.loaders.resources import attributes
from nbhelpers.measure.base import StepCall

_WARPS = re.compile("Elastic|Perspective|Distortion|ThinPlate|Deformation")
Mirrored = tuple[tuple[Symmetry, float], ...]


class StepSeen(NamedTuple):
    name: str
    library: str = ""
    keys: tuple[str, ...] = ()
    """Those that a MONAI or TorchIO step was told to change."""
    target_type: str = ""
    """The type in which the step got the target. Empty if it did not get it."""


class Parting(NamedTuple):
    comparison: Comparison
    step: StepSeen | None = None
    is_proof: bool = True
    """If not, it only names a step: later code may make up for it."""
    draw: int = 0


class Framing(NamedTuple):
    """Where the target lies in one draw."""

    share: float = 0.0
    """Of the picture that it covers. For keypoints, the share of them that is in view."""
    centre: tuple[float, ...] = ()
    """Of the box around all of it."""
    is_erased: bool = False
    """Whether the picture is blank there."""


class TargetLoss(NamedTuple):
    step: str
    is_erased: bool


class TargetRecord(NamedTuple):
    field: str
    framings: tuple[Framing, ...] = ()
    fits: tuple[float, ...] = ()
    """The z-score of each draw whose target is not empty."""
    mirrored: tuple[Mirrored, ...] = ()
    """For each of those, the z-scores of its mirror images. They are left out where it fits well as it is."""
    partings: tuple[Parting, ...] = ()
    unswapped: tuple[Partners, ...] = ()
    """For each mirrored pair of draws."""
    best_fit: float = 0.0
    """Wherever it was tried. It is high for a mask that was drawn on this picture."""
    is_generic: bool = False
    """Whether a mask is made of blocks or is one ellipse, as a region that is hidden on purpose may be."""
    has_own_size: bool = False
    losses: tuple[TargetLoss, ...] = ()
    """For each draw in which a step took most of the target away."""
    loaded: int = 0
    """The draws in which the target was seen as loaded, and was not empty."""
    at_loading: tuple[float, Mirrored] | None = None
    """The z-scores of a mask as loaded, if it fits in no draw and every step has moved it with its picture."""
    changes: bool = False
    """Whether the target differs between draws."""
    follows: bool = False
    """Whether it has followed a motion of the picture in some draw."""


def seen_step(call: StepCall, field: str) -> StepSeen:
    keys = attributes(call.step).get("keys") or attributes(call.step).get("include")
    keys = tuple(map(str, keys)) if isinstance(keys, list | tuple) else ()
    given = call.given.targets.get(field) if call.given else None
    return StepSeen(call.name, library_of(call.step), keys, "" if given is None else given.form.type)


def target_record(
    target: Target, scenes: list[Scene], calls: list[list[StepCall]], searches: Searches
) -> TargetRecord | None:
    """`calls` are those of each draw."""
    kept = [(pair, own) for scene, own in zip(scenes, calls, strict=True) if (pair := _pair_in(scene, target))]
    if not kept:
        return None
    pairs = [pair for pair, _ in kept]
    placements = [placement_of(pair.picture, target, pair.target) for pair in pairs]
    fits = [each.fit() if each else 0.0 for each in placements]
    mirrored = [
        tuple(each.mirrored_fits(target.kind != "mask").items()) if fit < 1.5 * FITS else ()
        for each, fit in zip(placements, fits, strict=True)
        if each
    ]
    stepwise = [
        each._replace(draw=draw)
        for draw, ((pair, own), fit) in enumerate(zip(kept, fits, strict=True))
        for each in _by_step(target, pair, own, fit, searches)
    ]
    found, is_proven = list(stepwise), any(_has_parted(each) and each.is_proof for each in stepwise)
    for (a, first), (b, second) in itertools.islice(itertools.combinations(enumerate(pairs), 2), 4):
        both_fit = min(fits[a], fits[b]) >= FITS and target.kind != "keypoints"
        comparison = compare(target, first, second, searches, may_search=not (both_fit or is_proven))
        found += [Parting(comparison)] * (comparison.outcome == "follows" or not both_fit)
    partings = [each for each in found if _has_parted(each)]
    if any(each.is_proof for each in partings) and not any(each.step for each in partings):
        partings += _moves_picture(target, [own for _, own in kept])
    best_fit = max([*fits, *(fit for draw in mirrored for _, fit in draw)])
    border = border_of(pairs[0].target) if target.kind == "mask" else None
    has_own_size = target.kind == "mask" and pairs[0].target.size != pairs[0].picture.size
    is_generic = bool(border and (border.is_blocky or _is_ellipse(target, pairs[0].target)))
    may_be_unrelated = border and (is_generic or has_own_size) and best_fit < 1.5 * FITS
    if may_be_unrelated and any(each.is_proof for each in partings):
        best_fit = max(best_fit, _fit_elsewhere(target, *kept[0]))
    losses = [_target_loss(target, own) for _, own in kept]
    return TargetRecord(
        target.field,
        tuple(_framing(target, pair) for pair in pairs),
        tuple(fit for fit, each in zip(fits, placements, strict=True) if each),
        tuple(mirrored),
        tuple(partings),
        tuple(
            each.comparison.unswapped
            for each in found
            if each.is_proof and each.comparison[:2] == ("follows", "flipped")
        ),
        best_fit,
        is_generic,
        has_own_size,
        tuple(loss for _, loss in losses if loss),
        sum(was_there for was_there, _ in losses),
        _at_loading(target, kept[0][1]) if border and best_fit < FITS and not partings else None,
        not all(is_unchanged(pairs[0].target, pair.target) for pair in pairs[1:]),
        any(each.comparison.outcome == "follows" and each.comparison.motion for each in found),
    )


def _at_loading(target: Target, calls: list[StepCall]) -> tuple[float, Mirrored] | None:
    """After a crop, a mirrored mask is no longer a mirror image of the right one."""
    steps = _steps_on_both(target, calls)
    if not steps or any(a.picture.equals(b.picture) and not is_unchanged(a.target, b.target) for _, a, b in steps):
        return None
    picture, mask = steps[0][1]
    placement = placement_of(picture, target, mask) if picture.size == mask.size else None
    return (placement.fit(), tuple(placement.mirrored_fits(in_pixels=False).items())) if placement else None


def _is_ellipse(target: Target, mask: Grid) -> bool:
    """An ellipse has the largest area for its second moments. A field named as a label may hold a round lesion."""
    cells = np.argwhere(mask.labels > 0)
    if mask.labels.ndim != 2 or len(cells) < 10 or re.search("(?i)label|seg|target", key_of(target.field)):
        return False
    return bool(len(cells) > 0.99 * 4 * np.pi * np.sqrt(np.linalg.det(np.cov(cells.T, bias=True) + np.eye(2) / 12)))


def _has_parted(parting: Parting) -> bool:
    return parting.comparison.outcome in ("stays", "strays")


def _pair_in(scene: Scene | None, target: Target) -> Pair | None:
    if scene and scene.picture and target.field in scene.targets:
        return Pair(scene.picture, scene.targets[target.field])
    return None


def _steps_on_both(target: Target, calls: list[StepCall]) -> list[tuple[StepCall, Pair, Pair]]:
    pairs = ((call, _pair_in(call.given, target), _pair_in(call.result, target)) for call in calls)
    return [(call, before, after) for call, before, after in pairs if before and after]


def _by_step(target: Target, served: Pair, calls: list[StepCall], fit: float, searches: Searches) -> list[Parting]:
    steps, found = _steps_on_both(target, calls), []
    changes_target = [not is_unchanged(before.target, after.target) for _, before, after in steps]
    for (call, before, after), changes in zip(steps, changes_target, strict=True):
        if fit >= FITS and not changes and target.kind == "mask":
            continue
        # Two draws show a step that moves both. Only a flip is worth a look here, for left and right.
        if changes and not before.picture.equals(after.picture) and not _may_have_sides(target, before, after):
            continue
        comparison = compare(target, before, after, searches, may_search=not changes)
        if comparison.outcome == "unknown" and not changes and _WARPS.search(call.name):
            is_warped = searches.match(before.picture, after.picture)[1].correlation < 0.9
            if is_warped and placement_of(after.picture, target, after.target):
                comparison = Comparison("stays", "warped")
        if comparison.outcome != "unknown":
            found.append((call, before, after, comparison))
    # A second step may move the target alone in the same way, and so may the code after the pipeline.
    alone = sum(
        changes and before.picture.equals(after.picture) and not _is_at_same_place(target, before, after)
        for (_, before, after), changes in zip(steps, changes_target, strict=True)
    )
    is_last = not steps or _is_at_same_place(target, steps[-1][2], served)
    partings = []
    for call, before, after, comparison in found:
        is_proof = is_last and alone <= (comparison.outcome == "strays")
        if comparison.outcome != "follows":
            # A step may be there to bring the two together, so they must have fitted better before it.
            earlier, later = (placement_of(pair.picture, target, pair.target) for pair in (before, after))
            if not earlier or not later or fit >= FITS + 2 * (target.kind != "mask"):
                continue
            is_proof &= earlier.fit() > later.fit() + 1 or target.kind != "mask"
            is_proof &= sum(each[3].outcome not in ("follows", comparison.outcome) for each in found) == 0
        partings.append(Parting(comparison, seen_step(call, target.field), is_proof))
    return partings


def _is_at_same_place(target: Target, first: Pair, second: Pair) -> bool:
    """Coordinates may have gone from pixels to fractions of the picture, or have got a column of classes."""
    if (unchanged := is_unchanged(first.target, second.target)) or target.kind == "mask":
        return unchanged
    ours, theirs = (readings_of(target, each.target, each.picture.size)[:1] for each in (first, second))
    return bool(ours) and np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, atol=1e-4, equal_nan=True)


def _may_have_sides(target: Target, before: Pair, after: Pair) -> bool:
    if target.kind != "mask":
        return target.kind == "keypoints"
    old, new = before.target.labels, after.target.labels
    return bool(old.max() > 1 and old.shape == new.shape and abs(old.sum() - new.sum()) < 0.05 * old.sum())


def _moves_picture(target: Target, calls: list[list[StepCall]]) -> list[Parting]:
    """The first step that moves the picture and is not given the target."""
    searches = Searches(2)
    for draw, call in ((draw, call) for draw, own in enumerate(calls) for call in own):
        before, after = (scene and scene.picture for scene in (call.given, call.result))
        if before and after and target.field not in call.given.targets and not before.equals(after):
            match = searches.match(before, after)[1]
            motion = motion_in_words(match.motion, before, after)
            if match.correlation >= MATCHES and motion not in ("", "resized"):
                return [Parting(Comparison("stays", motion), seen_step(call, target.field), False, draw)]
    return []


def _fit_elsewhere(target: Target, served: Pair, calls: list[StepCall]) -> float:
    """A mask's best z-score on the picture as loaded, or in the place where its regions match the picture's."""
    loaded = [call.given for call in calls if call.given and call.given.picture][:1]
    placements = [placement_of(each.picture, target, each.targets.get(target.field, served.target)) for each in loaded]
    fits = [each.fit() for each in placements if each]
    if max(fits, default=0) < 1.5 * FITS and (placement := placement_of(served.picture, target, served.target)):
        for sign in (1, -1):
            sizes = served.target.size, served.picture.size
            match = Registration(regions_of(served.target), sign * served.picture.grey, sizes).search()
            if match.correlation:
                fits.append(placement.fit(match.motion) - 1)  # a search finds some fit in any picture
    return max(fits, default=0.0)


def _framing(target: Target, pair: Pair) -> Framing:
    points: np.ndarray
    boxes: np.ndarray
    shape = pair.picture.grey.shape
    if isinstance(pair.target, Grid):
        labels = pair.target.labels
        # Beside other classes, 255 marks what the loss ignores.
        inside = (labels > 0) & (labels < 255)
        inside = inside if inside.any() else labels > 0
        cells = np.flatnonzero(inside)
        points = np.stack(np.unravel_index(cells[:: len(cells) // 500 + 1], inside.shape), -1)
        points, share = (points + 0.5) / inside.shape * 2 - 1, len(cells) / inside.size
    else:
        boxes = next(iter(readings_of(target, pair.target, pair.picture.size)), np.zeros((0, 2, len(shape))))
        boxes = boxes[np.isfinite(boxes).all(axis=(1, 2))]
        if target.kind == "keypoints":
            points = boxes[(np.abs(boxes[:, 0]) <= 1).all(axis=1), 0]
            share = len(points) / max(len(boxes), 1)
        else:
            boxes = boxes.clip(-1, 1)
            areas = (np.abs(boxes[:, 1] - boxes[:, 0]) / 2).prod(axis=1)
            boxes, along = boxes[areas > 0], np.random.default_rng(0).random((60, 1, len(shape)))
            points, share = (boxes[:, 0] + along * (boxes[:, 1] - boxes[:, 0])).reshape(-1, len(shape)), areas.sum()
    if not len(points):
        return Framing()
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return Framing(float(share), tuple(centre.tolist()), _is_blank(pair.picture, points))


def _is_blank(picture: Grid, points: np.ndarray) -> bool:
    """Whether most points have one value, which also extends past them. An object of one colour would end there."""
    grey = picture.grey
    under = grey.ravel()[cells_at(points, grey.shape)]
    fill = np.median(under)
    if np.mean(under == fill) < 0.7:
        return False
    beside = (points - points.mean(axis=0)) * 1.5 + points.mean(axis=0)
    return bool(np.mean(grey.ravel()[cells_at(beside, grey.shape)] == fill) > 0.6)


def _target_loss(target: Target, calls: list[StepCall]) -> tuple[bool, TargetLoss | None]:
    """Whether the target was there as loaded, and the step that cut it off or blanked the picture under it."""
    steps = _steps_on_both(target, calls)
    if not steps or not (last := _framing(target, steps[0][1])).share:
        return False, None
    end = _framing(target, steps[-1][2])
    if end.share and (last.is_erased or not end.is_erased):
        return True, None
    for call, _, after in steps:
        now = _framing(target, after)
        if not now.share or (now.is_erased and not last.is_erased):
            return True, TargetLoss(call.name, now.is_erased)
        last = now
    return True, None


def labels_in(value: Any) -> np.ndarray | None:
    """The distinct values of a mask that has one channel and a few flat regions."""
    if not isinstance(value, Grid) or len(value.values) > 1 or value.flatness < 0.6:
        return None
    found = np.unique(value.values)
    return found if len(found) <= 160 and np.isfinite(found).all() else None
