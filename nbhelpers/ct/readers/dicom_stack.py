"""Put the slices of one series in order, and check that they make an even stack."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.ct.geometry import affine_from
from nbhelpers.ct.readers.dicom_frames import Frame
from nbhelpers.ct.stored import finding, listed
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

SAME_PLACE_MM = 0.01
GAP_TOLERANCE = 0.1


def stack(frames: list[Frame]) -> tuple[list[Frame], np.ndarray | None, list[Finding]]:
    """The frames in order along their normal, their affine if the headers give one, and what is wrong."""
    frames = sorted(frames, key=lambda frame: (frame.instance_number or 0, frame.number_in_file))
    first = frames[0]
    across, down = np.reshape(first.orientation or [0.0] * 6, (2, 3))
    normal = np.cross(across, down)
    if np.linalg.norm(normal) < 0.5 or not first.pixel_spacing or not all(frame.position for frame in frames):
        return frames, None, [_unplaced(frames)]
    normal /= np.linalg.norm(normal)
    positions = np.array([frame.position for frame in frames])
    order = np.argsort(positions @ normal, kind="stable")
    frames, positions = [frames[k] for k in order], positions[order]
    heights = positions @ normal
    gaps = np.diff(heights)
    usual = _usual_gap(gaps) or abs(first.thickness or 1.0)
    rise = heights[-1] - heights[0]
    direction = (positions[-1] - positions[0]) / rise if rise >= SAME_PLACE_MM else normal
    steps = np.array([direction * usual, down * first.pixel_spacing[0], across * first.pixel_spacing[1]])
    strays = np.linalg.norm(positions - positions[0] - np.outer(heights - heights[0], direction), axis=1)
    findings = [*_doubled(frames, gaps), *_uneven(frames, gaps, usual), *_shifted(frames, strays)]
    return frames, affine_from(steps, positions[0]), findings


def _usual_gap(gaps: np.ndarray) -> float | None:
    real = np.sort(gaps[gaps >= SAME_PLACE_MM])
    if not real.size:
        return None
    middle = real[(real.size - 1) // 2]
    # Positions are rounded, so the mean of the ordinary gaps is closer to the truth than any one of them.
    return float(real[np.abs(real - middle) <= GAP_TOLERANCE * middle].mean())


def _name(frame: Frame) -> str:
    return frame.path.name + (f" frame {frame.number_in_file}" if frame.number_in_file else "")


def _pairs(frames: list[Frame], where: np.ndarray) -> str:
    return listed([f"{_name(frames[k])} and {_name(frames[k + 1])}" for k in np.flatnonzero(where)])


def _unplaced(frames: list[Frame]) -> Finding:
    lacking = [frame for frame in frames if not frame.position] or frames
    message = (
        f"{_name(lacking[0])} has no usable position, orientation or pixel spacing. The slices are in the order of "
        "their instance numbers, so gaps, flips and a wrong order cannot be seen."
    )
    remedy = "Export the series again, keeping ImagePositionPatient, ImageOrientationPatient and PixelSpacing."
    return finding("no_positions", "geometry", "warning", "has no slice positions", message, remedy)


def _doubled(frames: list[Frame], gaps: np.ndarray) -> Iterator[Finding]:
    same = gaps < SAME_PLACE_MM
    if same.any():
        message = f"Two slices lie at the same position: {_pairs(frames, same)}. All are in the array."
        remedy = "Move the copies, or the second acquisition, out of the folder."
        predicate = f"has {words.count(int(same.sum()), 'doubled slice')}"
        yield finding("doubled_slices", "geometry", "warning", predicate, message, remedy)


def _uneven(frames: list[Frame], gaps: np.ndarray, usual: float) -> Iterator[Finding]:
    multiples = gaps / usual
    odd = (gaps >= SAME_PLACE_MM) & (np.abs(multiples - 1) > GAP_TOLERANCE)
    whole = odd & (multiples > 1.5) & (np.abs(multiples - np.rint(multiples)) <= GAP_TOLERANCE)
    # A long run of wider gaps is a protocol with two thicknesses, as many head scans have.
    if (whole[:-2] & whole[1:-1] & whole[2:]).any():
        whole[:] = False
    if whole.any():
        missing = int((np.rint(multiples[whole]) - 1).sum())
        message = (
            f"The slices are {usual:.3g} mm apart, but there is a gap of up to {gaps[whole].max():.3g} mm between "
            f"{_pairs(frames, whole)}. The array closes the gap, so the anatomy jumps there."
        )
        remedy = "Copy the series again. If the slices are lost, interpolate them or leave the scan out."
        predicate = f"is missing {words.count(missing, 'slice')}"
        yield finding("missing_slices", "geometry", "warning", predicate, message, remedy)
    if (odd & ~whole).any():
        real = gaps[gaps >= SAME_PLACE_MM]
        message = (
            f"The gaps between slices range from {real.min():.3g} to {real.max():.3g} mm. The spacing of "
            f"{usual:.3g} mm is wrong between {_pairs(frames, odd & ~whole)}."
        )
        remedy = "Resample the slices to even gaps, which interpolates values, or leave the scan out."
        yield finding("uneven_gaps", "geometry", "warning", "has uneven gaps between slices", message, remedy)


def _shifted(frames: list[Frame], strays: np.ndarray) -> Iterator[Finding]:
    if strays.max() > max(frames[0].pixel_spacing or [1]):
        message = f"{_name(frames[int(strays.argmax())])} lies {strays.max():.3g} mm to the side of the other slices."
        remedy = "Check that the folder holds one acquisition, or resample the slices onto one grid."
        yield finding("shifted_slices", "geometry", "warning", "has slices that do not line up", message, remedy)
