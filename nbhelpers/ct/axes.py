"""See any array or tensor as (batch, channel, z, y, x), without copying it."""

from typing import Any

import numpy as np

ORDER = "bczyx"
MOST_CHANNELS = 4  # a longer axis is taken for a spatial one


def as_array(data: Any) -> np.ndarray:
    """The numbers in an array, tensor, image or nested list. Memory maps stay on disk."""
    kind = type(data).__name__
    if hasattr(data, "detach"):
        data = data.detach().cpu().to_dense()
        if data.is_floating_point() and data.element_size() < 4:  # NumPy has no bfloat16
            data = data.float()
    try:
        array = data if isinstance(data, np.memmap) else np.asarray(data)
    except ValueError:
        array = np.empty((), object)
    if array.dtype.kind not in "biuf":
        found = f"{array.dtype} values" if isinstance(data, np.ndarray) or array.dtype.kind == "c" else f"a {kind}"
        advice = " If this is a sample, pick its image first." if isinstance(data, dict | tuple | list) else ""
        raise TypeError(f"Expected a path, a Volume, or an array or tensor of real numbers, but got {found}.{advice}")
    return array


def guess_axes(shape: tuple[int, ...]) -> str:
    """Name the axes of a bare array from its shape. This is a guess, so views must show it.

    >>> [guess_axes(shape) for shape in [(64, 64), (30, 64, 64), (64, 64, 3), (1, 30, 64, 64), (30, 1, 64, 64)]]
    ['yx', 'zyx', 'yxc', 'czyx', 'zcyx']
    """
    if not 2 <= len(shape) <= len(ORDER):
        raise ValueError(
            f"An array of shape {shape} cannot be shown as slices. It needs 2 to 5 axes, "
            "from (y, x) to (batch, channel, z, y, x)."
        )
    short = [0 < size <= MOST_CHANNELS for size in shape]
    if len(shape) > 2 and short[-1] and min(shape[-3:-1]) > MOST_CHANNELS:
        return "bzyxc"[-len(shape) :]
    if len(shape) == 4 and short[1] and not short[0]:
        return "zcyx"
    return ORDER[-len(shape) :]


def check_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Return `axes` in lower case, with PyTorch's letters (NCDHW) turned into ours, or raise if it does not fit."""
    letters = str(axes).lower().translate(str.maketrans("ndhw", "bzyx"))
    if not (len(letters) == len(set(letters)) == len(shape) and {"y", "x"} <= set(letters) <= set(ORDER)):
        raise ValueError(
            f"axes={axes!r} does not fit the shape {shape}. Give one letter for each axis, such as "
            f"{guess_axes(shape)!r}: y and x, and any of z (slices), c (channels) and b (batch)."
        )
    return letters


def arrange(array: np.ndarray, axes: str) -> np.ndarray:
    """A (batch, channel, z, y, x) view of an array whose axes are named by `axes`."""
    named = axes + "".join(letter for letter in ORDER if letter not in axes)
    padded = array[(..., *[None] * (len(ORDER) - array.ndim))]
    return padded.transpose([named.index(letter) for letter in ORDER])
