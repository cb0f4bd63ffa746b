"""Tells the channels of an array from its height, width and depth."""

import math

from nbhelpers.model.records import Form

MAX_CHANNELS = 4
MAX_LEADING_BANDS = 32
Shape = tuple[int, ...]


def is_picture(shape: Shape) -> bool:
    """An image, a volume or a mask: at least two axes are too long to be channels."""
    return len(shape) <= 5 and sum(size > MAX_CHANNELS for size in shape) >= 2


def is_window(form: Form) -> bool:
    """Many steps of a few features. With the features first, more than 12 are more likely a spectrogram's bands."""
    if len(form.shape) != 2 or "float" not in form.dtype:
        return False
    return max(form.shape) >= 2 * min(form.shape) and (form.shape[0] <= 12 or form.shape[1] <= 24)


def channel_axis(shape: Shape) -> int | None:
    """None for a single channel. Axis 1 holds the channels of a video."""
    if len(shape) < 3 or not is_picture(shape):
        return None
    return next((axis for axis in (0, len(shape) - 1, 1) if 2 <= shape[axis] <= MAX_CHANNELS), None)


def band_axis(shape: Shape) -> int | None:
    """For three axes that are all too long to be channels: the one that is least like the other two."""
    if len(shape) != 3 or min(shape) <= MAX_CHANNELS:
        return None
    first, middle, last = shape
    if first <= MAX_LEADING_BANDS and first < min(middle, last):
        return 0
    return 2 if abs(math.log(first / middle)) < abs(math.log(middle / last)) else 0


def height_and_width(shape: Shape) -> tuple[int, int] | None:
    if band_axis(shape) == 2:
        return shape[0], shape[1]
    sizes = [size for size in shape if size > MAX_CHANNELS]
    return (sizes[-2], sizes[-1]) if len(sizes) >= 2 else None
