"""The measure that all checks of the pipeline share, and how many samples and draws it gets."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.checks.pipeline.audit.following import Searches
from nbhelpers.checks.pipeline.audit.placement import FITS, border_of, edges_of
from nbhelpers.checks.pipeline.audit.recipes import Recipe, recipe_of
from nbhelpers.checks.pipeline.audit.registration import smoothed
from nbhelpers.checks.pipeline.audit.scenes import Grid, Scene, grid_of, leaves_in, scene_in_step, served_scene
from nbhelpers.checks.pipeline.audit.subject import Subject, Target, subject_of
from nbhelpers.checks.pipeline.audit.targets import StepSeen, TargetRecord, labels_in, seen_step, target_record
from nbhelpers.checks.pipeline.audit.values import Effect, Values, effects_of, values_of
from nbhelpers.measure.base import Draw, DrawMeasure, Observer, Recording, StepCall
from nbhelpers.measure.statistics import RANGE
from nbhelpers.process.patching import LibraryPatches
from nbhelpers.scan.needs import Draws
from nbhelpers.scan.table import Scan

T = TypeVar("T")
ROWS, ROWS_WITH_TARGETS, ROWS_WITH_COORDINATES, LEAST_ROWS = 8, 12, 36, 3
DRAWS, DRAWS_WITH_TARGETS = 2, 4
SECONDS, MOST_SECONDS, SHARE_OF_SWEEP = 2.0, 15.0, 0.1
"""For reading. Only samples that take over 40 ms get fewer draws, so the clock does not decide on small ones."""
LARGE_SAMPLE, ROWS_OF_LARGE = 2**22, 4
SEARCHES = 2
_READS_RGB = 256
"""OpenCV's flag IMREAD_COLOR_RGB."""


class Read(NamedTuple):
    """The picture in one draw."""

    served: Values
    effects: tuple[Effect, ...] = ()
    recipe: Recipe | None = None
    file_tint: float | None = None
    """That of the one colour picture that OpenCV has read, in its BGR order."""


class RescaledMask(NamedTuple):
    field: str
    low: float
    high: float
    step: StepSeen | None = None
    """The one that was given whole numbers."""


class Scrambled(NamedTuple):
    step: str
    shape: tuple[int, ...]
    true_shape: tuple[int, ...]


class Audited(NamedTuple):
    reads: tuple[Read, ...]
    targets: tuple[TargetRecord, ...] = ()
    rescaled_masks: tuple[RescaledMask, ...] = ()
    scrambled: Scrambled | None = None
    varies: bool = False
    """Whether the draws differ, and are more than noise that is made anew for each."""


class OpenCVReads(Observer[float]):
    name, record_type = "opencv reads", float

    @contextlib.contextmanager
    def recording(self, dataset: Any) -> Iterator[list[Any]]:
        notes: list[float] = []

        def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
            def read(*arguments: Any, **named: Any) -> Any:
                pixels, flags = function(*arguments, **named), named.get("flags", (*arguments[1:], 1)[0])
                if isinstance(pixels, np.ndarray) and pixels.shape[2:] == (3,) and not max(flags, 0) & _READS_RGB:
                    some = pixels[:: len(pixels) // 32 + 1, :: pixels.shape[1] // 32 + 1].astype(float)
                    notes.append(float((some[..., 0] - some[..., 2]).mean() / (np.ptp(some) or 1)))
                return pixels

            return read

        with LibraryPatches([("cv2", "imread", wrap), ("cv2", "imdecode", wrap)]):
            yield notes


@dataclass(frozen=True)
class Audit(DrawMeasure[Audited], Recording[Audited]):
    name, record_type, observer = "pipeline audit", Audited, OpenCVReads()  # type: ignore[misc]
    subject: Subject
    draws: int = 1
    sees_steps: bool = False

    def kept(self, value: Any) -> Scene:
        return scene_in_step(value, self.subject)

    def of(self, draws: list[Draw]) -> Audited | None:
        try:
            with np.errstate(all="ignore"):
                return self._audited(draws)
        finally:
            for cached in (border_of, edges_of, values_of):
                cached.cache_clear()

    def _audited(self, draws: list[Draw]) -> Audited | None:
        leaves = [leaves_in(draw.sample) for draw in draws]
        scenes = [served_scene(each, self.subject) for each in leaves]
        pictures = [scene.picture for scene in scenes if scene.picture]
        if len(pictures) < len(scenes):
            return None
        calls, searches = [draw.calls for draw in draws], Searches(SEARCHES)
        tints = [draw.observed[0] if len(draw.observed) == 1 else None for draw in draws]
        reads = map(Read, map(values_of, pictures), effects_of(calls), map(recipe_of, pictures), tints)
        targets = [self._followed(each, leaves, scenes, calls, searches) for each in self.subject.targets]
        masks = [_rescaled(each.field, scenes[0], calls) for each in self.subject.targets]
        varies = not all(map(pictures[0].equals, pictures))
        return Audited(
            tuple(reads),
            tuple(filter(None, targets)),
            tuple(filter(None, masks)),
            _scrambled(pictures[0], calls[0]),
            varies and bool(smoothed(pictures[0].grey, pictures[0].grey.shape, 1.0).std() > 0.5),
        )

    def _followed(
        self, target: Target, leaves: list[Any], scenes: list[Scene], calls: list[list[StepCall]], searches: Searches
    ) -> TargetRecord | None:
        """Where a sample has several views or modalities, the record of the one that the target follows best."""
        record = target_record(target, scenes, calls, searches)
        for field in self.subject.pictures[1:]:
            if record is None or not (record.partings or min(record.fits, default=FITS) < FITS):
                break
            views = [
                scene._replace(
                    picture=grid_of(each[field][0], each[field][1], self.subject.dims) if field in each else None
                )
                for scene, each in zip(scenes, leaves, strict=True)
            ]
            other = target_record(target, views, [[] for _ in views], Searches(SEARCHES))
            if other and sum(other.fits) > sum(record.fits) + len(record.fits):
                record = other
        return record


AUDIT = Audit(Subject((None,), (), 2))
"""It stands for every `Audit`, since records are kept by name."""


def _scrambled(served: Grid, calls: list[StepCall]) -> Scrambled | None:
    """A later crop or resize hides it from the test, and a later reshape may undo it."""
    scenes = [("", call.given) for call in calls[:1]] + [(call.name, call.result) for call in calls]
    pictures = [(name, scene.picture) for name, scene in scenes if scene and scene.picture] + [("", served)]
    for place, (name, picture) in enumerate(pictures):
        is_undone = any(later.form.shape == picture.true_shape for _, later in pictures[place:])
        if picture.true_shape and not is_undone:
            return Scrambled(name, tuple(size for size in picture.form.shape if size > 1), picture.true_shape)
    return None


def _rescaled(field: str, served: Scene, calls: list[list[StepCall]]) -> RescaledMask | None:
    labels = labels_in(served.targets.get(field))
    if labels is None or not (labels % 1).any():
        return None
    step = None
    for call in calls[0]:
        before, after = (labels_in(scene and scene.targets.get(field)) for scene in (call.given, call.result))
        if before is None or after is None or (before % 1).any() or not (after % 1).any() or len(after) > len(before):
            continue
        if not (call.given.picture and call.result.picture and call.given.picture.equals(call.result.picture)):
            step = seen_step(call, field)
    is_divided = labels[0] == 0 and labels[-1] < 1 and np.allclose(labels * 255, (labels * 255).round(), atol=1e-3)
    if is_divided or not (step or len(labels) > 1):  # divided_masks finds those
        return None
    return RescaledMask(field, float(labels[0]), float(labels[-1]), step)


def _once(function: Callable[[Evidence], T]) -> Callable[[Evidence], T]:
    """Every check of the pipeline asks the same."""
    known: WeakKeyDictionary[Evidence, T] = WeakKeyDictionary()
    return lambda evidence: known[evidence] if evidence in known else known.setdefault(evidence, function(evidence))


_subject_of = _once(subject_of)
draws = _once(lambda evidence: list(_draws(evidence)))


def _draws(evidence: Evidence) -> Iterator[Draws]:
    scan, subject = evidence.scan, _subject_of(evidence)
    if subject is None or scan.side_effects.changes_data:
        return
    if scan.setup.stream:  # it is read from its start, and gives each sample once
        rows, is_random, sees_steps = np.flatnonzero(scan.fine[:ROWS_WITH_COORDINATES]).tolist(), False, False
    else:
        rows, is_random, sees_steps = _spread_rows(scan), scan.randomness.is_random, True
    if subject.targets and (ends := scan.columns[subject.targets[0].field].results(RANGE)) is not None:
        rows.sort(key=lambda row: not ends["low"][row] < ends["high"][row])  # empty targets last
    count = 1 if not is_random else DRAWS_WITH_TARGETS if subject.targets else DRAWS
    is_large = scan.cost.sample_bytes > LARGE_SAMPLE and not is_random
    most = ROWS_OF_LARGE if is_large else ROWS_WITH_TARGETS if subject.targets else ROWS
    allowed = np.clip(SHARE_OF_SWEEP * scan.seconds.sum(), SECONDS, MOST_SECONDS)
    reads = int(allowed / max(float(np.median(scan.seconds[rows])), 1e-6)) if rows else 0
    count = min(count, max(reads // (2 * LEAST_ROWS), DRAWS))
    most = min(most, max(reads // count, LEAST_ROWS))
    yield Draws(Audit(subject, count, sees_steps), rows[:most])
    # One box or keypoint says little about its place, so more samples are pooled.
    if any(target.kind != "mask" for target in subject.targets) and not is_large:
        yield Draws(Audit(subject), rows[most : min(ROWS_WITH_COORDINATES, most + max(reads - most * count, 0))])


def _spread_rows(scan: Scan) -> list[int]:
    """Chosen by index and not by the epoch's order, so that a shuffled loader gets the same answer every time."""
    fine = np.flatnonzero(scan.fine)
    places = (np.arange(8 * ROWS_WITH_COORDINATES) * 0.6180339887 % 1 * len(fine)).astype(int)
    return list(dict.fromkeys(fine[places].tolist()))


def audit_of(evidence: Evidence) -> tuple[Subject, dict[int, Audited]]:
    """It ends the check as not run if there is nothing to judge."""
    if (subject := _subject_of(evidence)) is None:
        raise NotRun("No field holds images or volumes.")
    records = evidence.drawn(AUDIT)
    evidence.require(records, "No sample was drawn again.")
    return subject, records


def records_by_target(evidence: Evidence) -> list[tuple[Target, dict[int, TargetRecord]]]:
    subject, records = audit_of(evidence)
    evidence.require(subject.targets, "No field holds masks, boxes or keypoints.")
    return [
        (target, {row: own for row, each in records.items() for own in each.targets if own.field == target.field})
        for target in subject.targets
    ]


def step_names(scan: Scan) -> set[str]:
    """Those that a finding may quote."""
    records = scan.draw_records(AUDIT).values()
    return {effect.name for record in records for read in record.reads for effect in read.effects}
