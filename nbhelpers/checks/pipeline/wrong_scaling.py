"""Every picture is normalised twice or without scaling to one, or is squeezed by a step meant for larger values."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import Audited, audit_of
from nbhelpers.checks.pipeline.audit.recipes import RECIPES, Recipe
from nbhelpers.checks.pipeline.audit.values import Effect
from nbhelpers.checks.pipeline.shared import (
    StepRun,
    example,
    has_unit_statistics,
    in_same_field,
    is_fixed,
    most,
    normalises,
    pipeline_check,
    runs_by_step,
    usual_recipe,
)
from nbhelpers.checks.values.intensities import intensities_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws
from nbhelpers.model.records import Field

SCALED = 20
"""The widest range of values that have been scaled or normalised already."""
SQUEEZED, NEARLY_CONSTANT = 40, 0.015
_SCALE_FIRST = (
    "Scale to the range 0 to 1 first: v2.ToDtype(torch.float32, scale=True), ToTensor() on 8-bit pixels, or "
    "image = image / 255."
)
_ONCE = (
    "Scale once, before normalising. ToTensor, ToDtype(scale=True) and Albumentations' Normalize each divide by 255."
)
_WINDOW = "Apply one window, to the values in Hounsfield units, before any other scaling."
# slip: (what happens to the pictures, the remedy)
_SLIPS = {
    "unscaled": ("are normalised without scaling to one", _SCALE_FIRST),
    "twice": ("are normalised twice", "Remove one of the two normalisations."),
    "divided": ("are divided by 255 after normalising", _ONCE),
    "scaled twice": ("are divided by 255 twice", _ONCE),
    "window": ("get a window on values that are already scaled", _WINDOW),
    "flat": ("are nearly constant", f"Look for a window or a scaling of values that are already scaled. {_WINDOW}"),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    subject, records = audit_of(evidence)
    steps = runs_by_step(records)
    for place, runs in enumerate(steps):
        if found := _slip_of(runs, [each for each in steps[:place] if normalises(each)]):
            slip, run, cause = found
            yield _finding(evidence, subject.picture, slip, cause, run.shown, records, run)
            return
    if found_in_values := _from_values(evidence, subject.picture, records):
        yield _finding(evidence, subject.picture, *found_in_values, ShowDraws(next(iter(records))), records)


def _slip_of(runs: list[StepRun], normalisers: list[list[StepRun]]) -> tuple[str, StepRun, str] | None:
    runs = [run for run in runs if run.effect.before.span > 0]
    lines = [run for run in runs if run.effect.gain]
    fixed = is_fixed(runs) if runs else False
    if fixed and has_unit_statistics(lines[0].effect) and _is_off_standard(lines):
        run = max(lines, key=lambda run: run.effect.before.span)
        given = f"{run.effect.name} has a mean and a deviation for values from 0 to 1, but is given {_span(run)}."
        if normalisers and most(
            (each.effect.before.low < 0 or each.effect.before.high > 1.05 for each in lines), len(lines), 0.5
        ):
            return "twice", run, f"{normalisers[-1][0].effect.name} has normalised the values already. Then {given}"
        if most((each.effect.before.high > SCALED for each in lines), len(lines)):
            late = [each.name for each in run.read.effects[run.place + 1 :] if _divides_by_255(each)]
            return ("divided", run, f"{given} {late[0]} divides by 255 too late.") if late else ("unscaled", run, given)
        if most((each.effect.before.low < -0.6 for each in lines), len(lines), 0.6):
            return "twice", run, f"{given} Those have been normalised already."
    # Whole numbers with a narrow range are a dark picture, and not a scaled one.
    scaled = [run for run in runs if run.effect.before.span <= SCALED and not run.effect.before.is_whole]
    squeezed = [run for run in scaled if _is_squeezed(run)]
    if not most(squeezed, len(runs)) or not (fixed or not any(run.effect.after.span for run in squeezed)):
        return None
    run = max(squeezed, key=lambda run: (bool(run.effect.gain), run.effect.before.span))
    effect, slip = run.effect, "window"
    if _divides_by_255(effect):
        slip = "divided" if normalisers or effect.before.low < 0 else "scaled twice"
    elif len(effect.gain) == 3 or "Normalize" in effect.name:
        slip = "divided" if effect.before.low < 0 else "scaled twice"
    return slip, run, f"{effect.name} is meant for far larger values, but is given {_span(run)}."


def _divides_by_255(effect: Effect) -> bool:
    return bool(effect.gain) and abs(effect.gain[0] * 255 - 1) < 0.01 and abs(effect.offset[0]) < 1e-4


def _span(run: StepRun) -> str:
    return words.span(run.effect.before.low, run.effect.before.high)


def _is_off_standard(runs: list[StepRun]) -> bool:
    """Statistics that were worked out from the data itself give a mean of 0 and a deviation of 1, whatever they are."""
    means, stds = np.array([(run.read.served.mean, run.read.served.std) for run in runs]).T
    return bool(abs(means.mean()) > 0.5 or np.sqrt(np.mean(stds**2) + means.var()) > 1.4)


def _is_squeezed(run: StepRun) -> bool:
    """A later step may stretch the values out again."""
    before, after = run.effect.before, run.effect.after
    return after.std < before.std / SQUEEZED and not _is_stretched(run)


def _is_stretched(run: StepRun) -> bool:
    """Added noise widens the range too, but brings nothing back."""
    gain = np.prod([np.mean(effect.gain) for effect in run.read.effects[run.place + 1 :] if effect.gain])
    return bool(gain > SQUEEZED / 4 or run.read.served.span > 4 * run.read.effects[-1].after.span)


def _from_values(evidence: Evidence, field: Field, records: dict[int, Audited]) -> tuple[str, str] | None:
    """For code with no list of steps."""
    if recipe := usual_recipe(records):
        return (recipe.slip, _as_cause(recipe)) if recipe.slip in _SLIPS else None
    if (values := intensities_of(evidence.scan, field)) is None:
        return None
    channels = next((len(each.gain) for record in records.values() for each in record.reads[0].effects if each.gain), 3)
    low, high = values.low.min(), values.high.max()
    for recipe in RECIPES:
        if recipe.slip in _SLIPS and len(recipe.gain) == 3 == channels and _has_ends(recipe, low, high):
            return recipe.slip, _as_cause(recipe)
    level, spans = np.abs(values.low + values.high) / 2, values.high - values.low
    if np.mean((spans > 0) & (spans < NEARLY_CONSTANT * level) & (level < 3)) > 0.9:
        return "flat", "The values of a picture differ by less than 1.5% of their size."
    return None


def _has_ends(recipe: Recipe, low: float, high: float) -> bool:
    """After a resize no value is a pixel's any more, but black and white stay what they were."""
    black, white = min(recipe.offset), max(np.multiply(recipe.gain, 255) + recipe.offset)
    slack = 1e-3 * np.minimum(np.abs([black, white]), white - black)
    is_inside = low >= black - slack[0] and high <= white + slack[1] and high - low > 0.6 * (white - black)
    return bool(is_inside and (np.abs([low - black, high - white]) <= slack).any())


def _as_cause(recipe: Recipe) -> str:
    statistics = f" with the mean and the deviation of {recipe.statistics}" * bool(recipe.statistics)
    return (
        "The values are just what 8-bit pixels become if they "
        f"{_SLIPS[recipe.slip][0]}{',' * bool(statistics)}{statistics}."
    )


def _finding(
    evidence: Evidence,
    field: Field,
    slip: str,
    cause: str,
    shown: ShowDraws,
    records: dict[int, Audited],
    run: StepRun | None = None,
) -> Finding:
    (what, remedy), served = _SLIPS[slip], records[shown.row].reads[shown.draw].served
    is_narrow = not served.span > 0.02 * abs(served.high)
    ends = f"{served.low:.5g} to {served.high:.5g}" if is_narrow else words.span(served.low, served.high)
    if run and slip in ("twice", "window"):
        remedy = f"Remove step {run.place + 1}, {run.effect.name}, or the scaling before it. " + _WINDOW * (
            slip == "window"
        )
    return Finding(
        "values",
        "warning",
        f"{cause} So {evidence.index(shown.row)} is served with {ends}, and every other sample is like it. "
        "A model learns slowly or not at all from such values, and pretrained weights do not fit them.",
        remedy.strip(),
        field=field,
        headline=f"the pictures{words.in_field(field)} {what}",
        details=(*([run.table] if run else []), example(evidence, shown)),
        highlight=shown,
    )


CHECK = pipeline_check(
    "wrong_scaling",
    "pictures that are all normalised or scaled wrongly",
    "values",
    Stage.VALUES,
    find,
    dict.fromkeys(("blank_inputs", "off_scale", "wrong_hu", "scale_drift", "preprocessing_drift"), in_same_field),
)
