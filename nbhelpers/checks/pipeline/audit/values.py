"""What each step does to a picture's values. A step is known by its effect, whoever wrote it."""

import math
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.scenes import Grid
from nbhelpers.measure.base import StepCall

PIXELS = 600


class Values(NamedTuple):
    form: str
    low: float
    high: float
    mean: float
    std: float
    """Within a channel."""
    means: tuple[float, ...] = ()
    is_rgb: bool = False
    """Whether its type says so, as a PIL image's does."""
    is_whole: bool = False

    @property
    def tint(self) -> float:
        """The first channel's mean less the third's, as a share of the range."""
        return (self.means[0] - self.means[2]) / (self.span or 1) if len(self.means) == 3 else 0.0

    @property
    def span(self) -> float:
        return self.high - self.low


class Effect(NamedTuple):
    """Of one call of one step."""

    name: str
    before: Values
    after: Values
    changes: bool = True
    is_random: bool = False
    """Whether it made something else of the same input in another draw."""
    gain: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    """For each channel, where the result is `gain * x + offset`, clipped or not. Else both are empty."""
    reverses_channels: bool = False
    negative: float = 0.0
    """The share of its input that is below 0."""
    loses_negatives: bool = False
    """Whether those values were clipped or wrapped round."""

    @property
    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation with which it normalises."""
        return -np.divide(self.offset, self.gain), 1 / np.array(self.gain)


@lru_cache(32)
def values_of(grid: Grid) -> Values:
    some, low, high = grid.some_pixels(PIXELS), float(grid.values.min()), float(grid.values.max())
    means, form = some.mean(axis=1), grid.form
    text = f"{form} {form.dtype}" if form.family == "image" else str(form)
    return Values(
        text,
        low,
        high,
        float(means.mean()),
        float(some.std(axis=1).mean()),
        tuple(means.tolist()),
        form.dtype == "RGB",
        not (some % 1).any(),
    )


def effects_of(draws: list[list[StepCall]]) -> list[tuple[Effect, ...]]:
    """For each draw of one sample, those of the steps that were given its picture."""
    seen = [
        [(call, call.given.picture, call.result.picture) for call in calls if _has_pictures(call)] for calls in draws
    ]

    def is_random(call: StepCall, before: Grid, after: Grid) -> bool:
        same = (result for other, given, result in chain(*seen) if other.step is call.step and given.equals(before))
        return not all(map(after.equals, same))

    return [tuple(_effect(each[0].name, *each[1:], is_random(*each)) for each in own) for own in seen]


def _has_pictures(call: StepCall) -> bool:
    return bool(call.given and call.result and call.given.picture and call.result.picture)


def _effect(name: str, before: Grid, after: Grid, is_random: bool) -> Effect:
    effect = Effect(name, values_of(before), values_of(after), not before.equals(after), is_random)
    if not effect.changes or not math.isfinite(effect.before.span + effect.after.span):
        return effect
    if before.values.shape != after.values.shape:
        return effect
    x, y = before.some_pixels(PIXELS), after.some_pixels(PIXELS)
    line = _line(x, y)
    if not line and len(x) == 3 and (line := _line(x[::-1], y)):
        effect = effect._replace(reverses_channels=True)
    if line:
        effect = effect._replace(gain=line[0], offset=line[1])
    below = x < 0
    if below.sum() < 20 or effect.after.low < 0 or effect.reverses_channels:
        return effect._replace(negative=float(below.mean()))
    # Scaling to the range 0 to 1 also leaves no negatives, but keeps their order.
    channel = below.sum(axis=1).argmax()
    ours, theirs = x[channel, below[channel]], y[channel, below[channel]]
    keeps_order = ours.std() == 0 or (theirs.std() > 0 and np.corrcoef(ours, theirs)[0, 1] > 0.8)
    wraps = theirs.mean() > y[channel].mean() + 0.1 * effect.after.span
    return effect._replace(negative=float(below.mean()), loses_negatives=bool(wraps or not keeps_order))


def _line(x: np.ndarray, y: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """Each channel's gain and offset, if `y` is linear in `x`. The extremes are not fitted, as they may be clipped."""
    low, high = y.min(axis=1, keepdims=True), y.max(axis=1, keepdims=True)
    inner = (y > low) & (y < high)
    inner |= inner.sum(axis=1, keepdims=True) < 12
    x_mean, y_mean = (each.mean(axis=1, keepdims=True, where=inner) for each in (x, y))
    spread = np.square(x - x_mean).sum(axis=1, keepdims=True, where=inner)
    if not (spread > 0).all():
        return None
    gain = ((x - x_mean) * (y - y_mean)).sum(axis=1, keepdims=True, where=inner) / spread
    offset = y_mean - gain * x_mean
    slack = 3e-3 * (high - low) + 1e-6 * np.abs(y).max()
    is_line = (gain > 0).all() and (np.abs((gain * x + offset).clip(low, high) - y) <= slack).all()
    return (tuple(gain.ravel().tolist()), tuple(offset.ravel().tolist())) if is_line else None
