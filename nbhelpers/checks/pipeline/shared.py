"""What the checks of the pipeline share: how they are declared, and how they speak of steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.base import Check, Merge, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import AUDIT, Audited, Read, draws
from nbhelpers.checks.pipeline.audit.recipes import Recipe
from nbhelpers.checks.pipeline.audit.subject import Target
from nbhelpers.checks.pipeline.audit.values import Effect
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Kind
from nbhelpers.model.highlights import ShowDraws

NOUNS = {"mask": "masks", "boxes": "boxes", "keypoints": "keypoints"}


def pipeline_check(
    name: str,
    looks_for: str,
    kind: Kind,
    stage: Stage,
    find: Callable[[Evidence], Iterable[Finding]],
    explains: Mapping[str, Merge] | None = None,
) -> Check:
    return Check(name, looks_for, stage, find, measures=[AUDIT], draws=draws, explains=explains or {}, kinds=(kind,))


def in_same_field(own: Finding, later: Finding) -> Finding | None:
    """For `Check.explains`: what follows from a fault of every sample is no fault of its own."""
    return own if own.field == later.field and own.severity != "note" and later.severity != "error" else None


def named(target: Target) -> str:
    return f"the {NOUNS[target.kind]} in {words.named(target.field)}"


def example(evidence: Evidence, shown: ShowDraws) -> tuple[str, str]:
    """A finding's detail that leads to its figure."""
    return "to see it", f"nbh.plots.draws(report, {words.key(evidence.scan.index(shown.row))})"


class StepRun(NamedTuple):
    """One call of a step, in the draw of which it was a part."""

    shown: ShowDraws
    read: Read
    place: int

    @property
    def effect(self) -> Effect:
        return self.read.effects[self.place]

    @property
    def table(self) -> tuple[str, str]:
        """A finding's detail: the values after each step, with this one marked."""
        effects = self.read.effects
        rows = [("as loaded", effects[0].before), *((effect.name, effect.after) for effect in effects)]
        widths = max(len(name) for name, _ in rows), max(len(values.form) for _, values in rows)
        return "transforms", "\n".join(
            f"{'>>' if place == self.place else '  '} {name:{widths[0]}}  {values.form:{widths[1]}}  "
            f"{words.span(values.low, values.high)}"
            for place, (name, values) in enumerate(rows, -1)
        )


def runs_by_step(records: Mapping[int, Audited]) -> list[list[StepRun]]:
    """For each step in order, its calls in all the draws. A name that comes twice is two steps."""
    found: dict[tuple[str, int], list[StepRun]] = defaultdict(list)
    for row, record in records.items():
        for draw, read in enumerate(record.reads):
            names = [effect.name for effect in read.effects]
            for place, name in enumerate(names):
                found[name, names[:place].count(name)].append(StepRun(ShowDraws(row, draw), read, place))
    return list(found.values())


def is_fixed(runs: list[StepRun]) -> bool:
    """Whether a step scales and shifts every picture by the same numbers."""
    lines = [run.effect.gain + run.effect.offset for run in runs if run.effect.gain]
    if len(lines) < max(len(runs) / 2, min(len(runs), 2)) or len(set(map(len, lines))) > 1:
        return False
    return bool(np.allclose(lines, lines[0], rtol=0.01, atol=0.01 * abs(lines[0][0])))


def has_unit_statistics(effect: Effect) -> bool:
    """Whether it normalises with a mean and a deviation that are meant for values from 0 to 1."""
    if not effect.gain:
        return False
    mean, std = effect.statistics
    return bool(((mean > 0.05) & (mean < 0.95) & (std > 0.02) & (std < 0.67)).all())


def normalises(runs: list[StepRun]) -> bool:
    """Whether a step centres the values on 0, with fixed statistics of 8-bit pictures or with each picture's own."""
    effects = [run.effect for run in runs if run.effect.gain]
    if is_fixed(runs):
        mean, std = effects[0].statistics
        is_8_bit = len(mean) == 3 and bool(((mean > 40) & (mean < 220) & (std > 20) & (std < 130)).all())
        return is_8_bit or has_unit_statistics(effects[0])
    standard = [abs(each.after.mean) < 0.15 and abs(each.after.std - 1) < 0.15 for each in effects]
    return sum(standard) >= max(0.8 * len(runs), 2)


def usual_recipe(records: Mapping[int, Audited]) -> Recipe | None:
    """The normalisation that at least half of the draws show, if there is one."""
    recipes = [read.recipe for record in records.values() for read in record.reads]
    commonest = Counter(filter(None, recipes)).most_common(1)
    return next((recipe for recipe, count in commonest if count >= len(recipes) / 2), None)


def most(found: Iterable[object], among: int, share: float = 0.75) -> bool:
    return sum(map(bool, found)) >= max(share * among, min(among, 2), 1)
