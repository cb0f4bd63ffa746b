"""Works out from served values alone how 8-bit pixels were normalised, for code that has no list of steps.

Only the right formula takes every value back to a whole number from 0 to 255.
"""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from nbhelpers.checks.pipeline.audit.scenes import Grid

STATISTICS = {
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "CLIP": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    "CIFAR-10 (pooled)": ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)),
    "CIFAR-100": ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
    "MNIST": ((0.1307,), (0.3081,)),
    "0.5": ((0.5,), (0.5,)),
}
MIN_LEVELS = 12
Slip = Literal["", "unscaled", "twice", "divided", "scaled twice", "clipped"]


class Recipe(NamedTuple):
    """A served value is `gain * pixel + offset`."""

    statistics: str
    """A key of `STATISTICS`. Empty if the pixels were only scaled."""
    slip: Slip
    gain: tuple[float, ...]
    offset: tuple[float, ...]


def _recipes() -> Iterator[Recipe]:
    yield Recipe("", "", (1 / 255,), (0.0,))
    yield Recipe("", "scaled twice", (1 / 255**2,), (0.0,))
    for name, (mean, std) in STATISTICS.items():
        gain, offset = 1 / np.array(std), -np.divide(mean, std)
        lines: list[tuple[Slip, np.ndarray, np.ndarray]] = [
            ("", gain / 255, offset),
            ("unscaled", gain, offset),
            ("twice", gain**2 / 255, offset * gain + offset),
            ("divided", gain / 255, offset / 255),
            ("divided", gain / 255**2, offset / 255),
            ("scaled twice", gain / 255**2, offset),
        ]
        yield from (Recipe(name, slip, tuple(gain.tolist()), tuple(offset.tolist())) for slip, gain, offset in lines)


RECIPES = tuple(_recipes())


@cache
def _table(channels: int) -> tuple[list[Recipe], np.ndarray, np.ndarray]:
    recipes = [each for each in RECIPES if len(each.gain) in (1, channels)]
    gains = np.array([np.broadcast_to(each.gain, channels) for each in recipes])
    offsets = np.array([np.broadcast_to(each.offset, channels) for each in recipes])
    return recipes, gains[..., None], offsets[..., None]


def recipe_of(picture: Grid) -> Recipe | None:
    some = picture.some_pixels(150)
    if "float" not in picture.form.dtype or len(some) not in (1, 3) or not np.isfinite(some).all():
        return None
    # Padding, erasing and clipping give values that no pixel has.
    free = (some != 0) & (some != 1)
    if len(np.unique(some[0, free[0]])) < MIN_LEVELS:
        return None
    recipes, gains, offsets = _table(len(some))
    pixels = ((some - offsets) / gains)[:, free]
    shares = ((np.abs(pixels - pixels.round()) < 0.03) & (np.abs(pixels - 127.5) < 128)).mean(axis=1)
    if not len(found := np.flatnonzero(shares > 0.95)):
        return None
    recipe = recipes[found[0]]
    is_clipped = len(recipe.gain) == 3 and not recipe.slip and some.min() == 0 and np.mean(some == 0) > 0.15
    return recipe._replace(slip="clipped") if is_clipped else recipe
