"""Windows: which range of values is spread over the grey levels from black to white."""

import math
from typing import Any, NamedTuple

import numpy as np


class Window(NamedTuple):
    """A range of values `width` wide, centred on `level`."""

    width: float
    level: float

    def __str__(self) -> str:
        return f"{self.width:g}/{self.level:g}"


WindowLike = str | tuple[float, float]

PRESETS = {
    "brain": Window(80, 40),
    "subdural": Window(254, 100),
    "stroke": Window(8, 32),
    "lung": Window(1500, -600),
    "mediastinum": Window(350, 50),
    "abdomen": Window(400, 50),
    "liver": Window(150, 30),
    "bone": Window(1800, 400),
}

# Rough ranges in HU, to find one's way in a histogram. They are not thresholds for segmentation.
TISSUES = {"air": (-1050, -950), "lung": (-950, -500), "fat": (-150, -30), "soft": (0, 100), "bone": (300, 3100)}


def as_window(window: Any) -> Window:
    """Turn a preset's name or a (width, level) pair into a `Window`.

    >>> as_window("Lung")
    Window(width=1500, level=-600)
    """
    advice = f"Give (width, level), or one of: {', '.join(PRESETS)}."
    if isinstance(window, str):
        if window.lower() not in PRESETS:
            raise ValueError(f"There is no window called {window!r}. {advice}")
        return PRESETS[window.lower()]
    try:
        width, level = map(float, window)
    except (TypeError, ValueError):
        raise ValueError(f"{window!r} is not a window. {advice}") from None
    if not (0 < width < math.inf and math.isfinite(level)):
        raise ValueError(f"A window is (width, level), both finite and the width above 0, not ({width:g}, {level:g}).")
    return Window(width, level)


def preset_name(window: tuple[float, float]) -> str | None:
    """The name of the preset that equals `window`, if there is one."""
    return next((name for name, preset in PRESETS.items() if preset == window), None)


def apply_window(values: Any, window: WindowLike, *, exact: bool = False) -> np.ndarray:
    """Map values to grey levels from 0 to 255 with DICOM's linear function (PS3.3 C.11.2.1.2). NaN becomes 0.

    That function counts in whole units, so it would turn data between 0 and 1 into black and white.
    `exact` selects DICOM's LINEAR_EXACT function, which suits any scale.

    >>> apply_window([-1000, 0, 40, 79, 3000], "brain").tolist()
    [0, 0, 129, 255, 255]
    """
    width, level = as_window(window)
    step = 0 if exact else 1
    with np.errstate(over="ignore", invalid="ignore"):
        offset = np.asarray(values, dtype=np.float64) - (level - step / 2)
        share = offset / (width - step) + 0.5 if width > step else (offset > 0).astype(np.float64)
    return np.floor(np.nan_to_num(share.clip(0, 1)) * 255 + 0.5).astype(np.uint8)
