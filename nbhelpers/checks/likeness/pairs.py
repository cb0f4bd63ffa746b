"""From signatures to confirmed pairs: which samples to read again, and what they show."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.likeness import candidates, pictures, texts
from nbhelpers.checks.likeness.alignment import thumbnail
from nbhelpers.checks.likeness.candidates import Candidates
from nbhelpers.checks.likeness.exact import without_exact
from nbhelpers.checks.likeness.memory import remembered
from nbhelpers.checks.likeness.signed import Medium, Signed, signed
from nbhelpers.checks.likeness.vectors import close_vectors, inferred
from nbhelpers.checks.splits import matching
from nbhelpers.measure.base import Draw, DrawMeasure
from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.measure.signatures import LoadedThumbnail
from nbhelpers.measure.thumbnails import grey_points, spatial_axes
from nbhelpers.model.records import Field
from nbhelpers.scan.needs import Draws
from nbhelpers.scan.origin import Origins

MAX_DISTANCE = {Medium.PICTURE: 0.4, Medium.VOLUME: 0.3, Medium.TEXT: 0.5}
MAX_READ = {Medium.PICTURE: matching.MAX_PAIRS, Medium.VOLUME: 400, Medium.TEXT: matching.MAX_PAIRS}
PANEL = {Medium.PICTURE: 4, Medium.VOLUME: 4, Medium.TEXT: 100}
"""Samples from all over the dataset, which show what its samples have in common."""
LIKELY = 0.1
"""Every pair with a lower ratio is read again, and a limited number of the others."""
MAX_SHARE = 0.4
"""Of the samples of one loader. More near copies are by design, as after augmenting on disk."""
MAX_MISSES = 150
"""In a row, after which the pairs that are still less likely are left."""


class Pair(NamedTuple):
    row: int
    match: int
    rivals: tuple[int, ...]
    distance: float
    ratio: float


class Match(NamedTuple):
    row: int
    match: int
    score: float
    is_turned: bool = False
    is_cropped: bool = False


class CloseUp(DrawMeasure[Any]):
    """A thumbnail, or the shingles of each text."""

    def __init__(self, side: Signed, fields: list[Field], as_loaded: bool, draws: int) -> None:
        self.name = f"close-up as {'loaded' if as_loaded else 'served'}, draw {draws}"
        self.observer, self.draws = LoadedThumbnail() if as_loaded else None, draws
        self._field, self._texts = side.field, fields if side.medium is Medium.TEXT else []

    def of(self, draws: list[Draw]) -> Any:
        if self.observer:
            return next(map(thumbnail, draws[-1].observed), None)
        found = {}
        for part, value in walk(draws[-1].sample):
            if part.field in self._texts or part.field == self._field:
                found[part.field] = value if part.form.family == "text" else numbers_of(value, part.form)
        if (value := found.pop(self._field, None)) is None:
            return None
        if self._texts:
            return [texts.shingles_of(each) for each in (value, *found.values()) if each is not None]
        return (
            thumbnail(grey_points(value, LoadedThumbnail.points[axes])) if (axes := spatial_axes(value.shape)) else None
        )


class Side:
    """The samples of one split and one medium."""

    def __init__(self, evidence: Evidence, own: Signed, is_other: bool) -> None:
        self.evidence, self.signed, self.is_other = evidence, own, is_other
        scan = evidence.scan
        fields = [each for each in matching.inputs_of(evidence) if scan.columns[each].commonest().family == "text"]
        # Both splits start from the same random state, so made-up samples would come out the same in the same draw.
        draws = 1 + (is_other and scan.randomness.is_random)
        self._measures = [CloseUp(own, [own.field, *fields], as_loaded, draws) for as_loaded in (False, True)]
        count = min(PANEL[own.medium], len(own.rows))
        self.panel = own.rows[np.unique((np.arange(count) * 0.618 % 1 * len(own.rows)).astype(int))].tolist()

    @property
    def is_at_hand(self) -> bool:
        return isinstance(self.evidence.origin, Origins)

    def draws(self, rows: set[int]) -> Iterator[Draws]:
        for measure in self._measures:
            if chosen := [row for row in sorted(rows) if self._measure(row) is measure]:
                yield Draws(measure, chosen, self.is_other)

    def close_up(self, row: int) -> Any:
        return self.evidence.drawn(self._measure(row)).get(row)

    def close_ups(self, rows: Any) -> list[Any]:
        return [each for each in map(self.close_up, rows) if each is not None]

    def signature(self, row: int) -> Any:
        assert self.signed.signatures is not None
        return self.signed.signatures[self.signed.place(row)]

    def _measure(self, row: int) -> CloseUp:
        return self._measures[int(self.signed.as_loaded[self.signed.place(row)])]


class Comparison:
    """Of one medium, within a split or between two."""

    def __init__(self, ours: Side, theirs: Side) -> None:
        self.ours, self.theirs, self.medium = ours, theirs, ours.signed.medium
        self.is_within = theirs is ours
        self.pairs, self.left_out = remembered(
            self._search, ours.evidence, theirs.evidence, self.medium, self.is_within
        )

    def _search(self) -> tuple[list[Pair], int]:
        """The pairs to read again, and the number of likely ones beyond the limit."""
        ours, theirs, limit = self.ours.signed, self.theirs.signed, MAX_DISTANCE[self.medium]
        if self.is_within:
            found = candidates.within(ours.vectors, ours.turns, limit)
        else:
            found = candidates.between(ours.vectors, theirs.vectors, ours.turns, limit)
        found = without_exact(found.of_rows(ours.rows, theirs.rows), self.ours.evidence, self.theirs.evidence)
        likely = int(np.count_nonzero(found.ratios <= LIKELY))
        if self.is_within and likely > MAX_SHARE * len(ours.rows):
            return [], 0
        others = max(12, len(ours.rows) // 200) * (1 if self.is_within else 10) * (10 if ours.turns is None else 1)
        pairs = listed(found.only(slice(min(3 * likely + others, MAX_READ[self.medium]))))
        seen = {pair[:2] for pair in pairs}
        for pair in listed(close_vectors(self.ours.evidence, self.theirs.evidence, self.is_within).only(slice(others))):
            if pair[:2] not in seen and ours.has(pair.row) and theirs.has(pair.match) and self.theirs.is_at_hand:
                pairs.append(pair._replace(rivals=tuple(filter(theirs.has, pair.rivals)), ratio=1))
        return pairs, max(likely - MAX_READ[self.medium], 0)

    def draws(self) -> Iterator[Draws]:
        if self.pairs:
            own = {pair.row for pair in self.pairs} | set(self.ours.panel)
            others = {row for pair in self.pairs for row in (pair.match, *pair.rivals)} | set(self.theirs.panel)
            yield from self.ours.draws(own | others if self.is_within else own)
            yield from () if self.is_within else self.theirs.draws(others)

    def matches(self) -> list[Match]:
        if not self.pairs:
            return []
        was_read = self.ours.close_ups(pair.row for pair in self.pairs)
        self.ours.evidence.require(was_read, "The samples with close signatures could not be read again.")
        if self._is_one_template():
            return []
        found: dict[int, Match] = {}
        misses = 0
        for pair in self.pairs:
            if pair.row not in found and (match := self._confirmed(pair)):
                found[pair.row], misses = match, 0
            elif (misses := misses + 1) >= MAX_MISSES and self.medium is not Medium.TEXT:
                break
        is_by_design = self.is_within and len(found) > MAX_SHARE * len(self.ours.signed.rows)
        return [] if is_by_design else sorted(found.values())

    def _is_one_template(self) -> bool:
        side = self.theirs if self.theirs.is_at_hand else self.ours
        return self.medium is not Medium.TEXT and pictures.are_one_template(side.close_ups(side.panel))

    @cached_property
    def _template(self) -> texts.Shingles:
        sides = {self.ours, self.theirs}
        return frozenset().union(*(texts.template_of(each[0] for each in side.close_ups(side.panel)) for side in sides))

    def _confirmed(self, pair: Pair) -> Match | None:
        ours, theirs, edits = self.ours.close_up(pair.row), self.theirs.close_up(pair.match), (False, False)
        rivals = self.theirs.close_ups(pair.rivals)
        if ours is None or (theirs is None and self.theirs.is_at_hand):
            return None
        if self.medium is Medium.TEXT and theirs is None:
            score = texts.score_by_signature(ours[0], pair.distance, self._template) * (pair.ratio <= 0.5)
        elif self.medium is Medium.TEXT:
            # One passage with another question is no copy. Between splits, the passage is a leak even so.
            rest = map(texts.likeness, ours[1:], theirs[1:]) if self.is_within else ()
            score = texts.score_of(ours[0], theirs[0], self._template, [each[0] for each in rivals])
            score *= min(rest, default=1) >= texts.MIN_ALIKE
        elif theirs is None:
            others = [*map(self.theirs.signature, pair.rivals)]
            score = pictures.score_by_signature(ours, self.theirs.signature(pair.match), others)
        else:
            found = pictures.confirmed(ours, theirs, rivals, pair.ratio, in_chain=not self.is_within)
            score, edits = (found.score, (found.is_turned, found.is_cropped)) if found else (0, edits)
        return Match(pair.row, pair.match, round(min(score, 1), 3), *edits) if score else None


def comparisons(evidence: Evidence, other: Evidence | None = None) -> list[Comparison]:
    ours = {medium: Side(evidence, each, False) for medium, each in signed(evidence).items()}
    theirs = {medium: Side(other, each, True) for medium, each in signed(other).items()} if other else ours
    return [Comparison(side, theirs[medium]) for medium, side in ours.items() if medium in theirs]


def listed(found: Candidates) -> list[Pair]:
    pairs = zip(*(each.tolist() for each in found), strict=True)
    return [Pair(row, match, tuple(set(rivals) - {-1}), *rest) for row, match, rivals, *rest in pairs]


def matches_by_vectors(evidence: Evidence, other: Evidence, named: set[int]) -> list[Match]:
    """Beside those that were confirmed on the samples."""
    pairs = listed(inferred(close_vectors(evidence, other, other is evidence)))
    return sorted(Match(pair.row, pair.match, round(1 - pair.ratio, 3)) for pair in pairs if pair.row not in named)
