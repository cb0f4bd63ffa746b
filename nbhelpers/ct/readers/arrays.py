"""What the readers of all formats check in an array and its header."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nbhelpers.ct.stored import COPY_AGAIN, Stored, finding
from nbhelpers.ct.volume import VolumeError, millimetres
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Severity

SPACING_TOLERANCE = 0.01
# Resampling leaves a last slice or two of zeros. Whole slices of zeros are a warning only beyond this share.
PADDED_SHARE = 0.1


def three_axes(path: Path, array: np.ndarray) -> np.ndarray:
    """The array as (slices, rows, columns), without its spare axes of length 1."""
    if array.dtype.kind not in "biuf":
        raise VolumeError(f"{path} holds {array.dtype} values. A CT scan has one real number per voxel.")
    while array.ndim > 3 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim not in (2, 3):
        raise VolumeError(
            f"{path} has the shape {array.shape}, and a scan has three axes. "
            "Save each time point or channel to a file of its own."
        )
    if array.size == 0:
        raise VolumeError(f"{path} has no voxels: its shape is {array.shape}. Export the scan again.")
    return array if array.ndim == 3 else array[None]


def without_slice_axis(array: np.ndarray, steps: int) -> Stored:
    """One slice at several times or in several channels. Its header's geometry does not describe the array."""
    message = (
        f"The header says that an axis of length {steps} is time or channels. "
        "The array has it in place of a spatial axis, so it is no stack of slices and has no spacing."
    )
    remedy = "Use a scan with three spatial axes, or treat that axis as time or channels in your model."
    fault = finding("time_axis", "geometry", "warning", "has a time or channel axis for slices", message, remedy)
    return Stored(array, findings=[fault])


def spacing_conflict(used: Sequence[float], other: Sequence[float], names: tuple[str, str]) -> Iterator[Finding]:
    """Compare two spacings (x, y, z) from one header. A size that is 0 or NaN counts as not given."""
    if any(
        theirs > 0 and abs(ours - theirs) > SPACING_TOLERANCE * ours for ours, theirs in zip(used, other, strict=False)
    ):
        first, second = (millimetres(tuple(sizes)[::-1]) for sizes in (used, other))
        message = (
            f"The header gives two voxel sizes (z, y, x): {first} in its {names[0]}, which is used here, and {second} "
            f"in its {names[1]}. Other programs may use the second."
        )
        remedy = "Look up the true spacing in the original series, and write the file again."
        yield finding("two_spacings", "geometry", "warning", "has two different spacings", message, remedy)


def trailing_zeros(values: np.ndarray) -> int:
    """How many zeros a flat array ends with. It is searched from the end, so the usual answer costs little."""
    stop, step = values.size, 1024
    while stop:
        start = max(stop - step, 0)
        filled = np.flatnonzero(values[start:stop])
        if filled.size:
            return values.size - start - int(filled[-1]) - 1
        stop, step = start, min(2 * step, 2**20)
    return values.size


def mostly_filled(values: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(values) > values.size)


def zero_tail(stored: np.ndarray) -> Iterator[Finding]:
    """Download tools set a file's full size aside as zeros, so one that stops leaves a file of the right length.

    `stored` holds the file's values before any rescale. Zeros are no fault where they are the scan's background.
    """
    stored = stored if stored.flags.c_contiguous else stored.T
    values, slice_size = stored.reshape(-1), stored[0].size
    zeros = trailing_zeros(values)
    start = values.size - zeros
    if zeros < 2 * stored.shape[-1] or not start:
        return
    slice_before = values[max(start - slice_size, 0) : start]
    rest_of_slice = zeros % slice_size
    inside_slice = rest_of_slice >= stored.shape[-1] and mostly_filled(slice_before[:rest_of_slice])
    padded_at_both_ends = not stored[0].any()
    if not inside_slice and (padded_at_both_ends or zeros < slice_size or not mostly_filled(slice_before)):
        return
    severity: Severity = "warning" if inside_slice or zeros > PADDED_SHARE * values.size else "note"
    extent = (
        words.count(zeros // slice_size, "slice")
        if zeros >= slice_size
        else words.count(zeros // stored.shape[-1], "row")
    )
    message = (
        f"The anatomy stops abruptly, and the file ends in {extent} of zeros ({zeros / values.size:.0%} of it). "
        "A download that stopped leaves this, and so does padding with 0."
    )
    remedy = f"{COPY_AGAIN} If the zeros are padding, pad with air (-1000): 0 HU is water."
    yield finding("zero_tail", "values", severity, "ends in zeros", message, remedy)
