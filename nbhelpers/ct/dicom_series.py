"""Read a DICOM series: choose it among the folder's files, and rescale each slice to HU."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nbhelpers.ct.dicom_frames import Frame, looks_like_dicom, read_frames, read_pixels
from nbhelpers.ct.dicom_stack import stack
from nbhelpers.ct.stored import COPY_AGAIN, Stored, check_size, compact, counted, finding, listed
from nbhelpers.ct.volume import VolumeError
from nbhelpers.model.findings import Finding, Severity


def read_series(path: Path, files: list[Path], series: int | None) -> Stored:
    """Read the largest series among `files`, or the one with this SeriesNumber. `path` names them in errors."""
    dicom = [file for file in files if looks_like_dicom(file)]
    frames = [frame for file in dicom for frame in read_frames(file)]
    if not frames:
        held = f"it holds only {listed([file.name for file in files])}" if files else "the folder is empty"
        if path.is_file():
            held = "it is a DICOM file without pixels, such as a report or a directory"
        raise VolumeError(f"{path} has no slices: {held}. Copy the series again, or remove it.")
    _refuse_broken_slices(frames, sorted(set(files) - set(dicom)))
    groups = _groups(frames)
    wanted = [group for group in groups if series in (None, group[0].series_number)]
    if not wanted:
        raise VolumeError(f"{path} has no series {series}. It holds {listed([_describe(g) for g in groups], 10)}.")
    chosen = wanted[0]
    if chosen[0].is_colour:
        raise VolumeError(f"{chosen[0].path} is a colour picture, such as a screenshot. Export the CT series itself.")
    check_size(path, (len(chosen), *chosen[0].size))
    ordered, affine, findings = stack(chosen)
    findings += [*_left_out(chosen, wanted[1:]), *_scale_findings(chosen)]
    first = ordered[0]
    spacing = (abs(first.thickness), *first.pixel_spacing) if first.thickness and first.pixel_spacing else None
    in_hu = first.modality == "CT" and not first.is_scout
    in_hu &= all(frame.intercept is not None and frame.rescale_type.upper() in ("HU", "US") for frame in chosen)
    return Stored(_rescaled(ordered), affine, spacing if affine is None else None, findings, in_hu)


def _refuse_broken_slices(frames: list[Frame], others: list[Path]) -> None:
    """A slice whose copy has only begun has no DICOM marker yet. Its name gives it away."""
    patterns = {re.sub(r"\d+", "0", frame.path.name) for frame in frames}
    for file in others:
        if re.sub(r"\d+", "0", file.name) in patterns:
            raise VolumeError(f"{file} is named like the slices beside it, but is half-copied or damaged. {COPY_AGAIN}")


def _groups(frames: list[Frame]) -> list[list[Frame]]:
    """Frames that can be stacked, the likeliest scan first."""
    by_series: dict[tuple, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        groups = by_series[frame.series_uid, frame.size, frame.is_scout, frame.is_colour]
        group = next((group for group in groups if _same_grid(group[0], frame)), None)
        if group:
            group.append(frame)
        else:
            groups.append([frame])
    every = [group for groups in by_series.values() for group in groups]
    return sorted(every, key=lambda g: (g[0].is_scout, g[0].is_colour, g[0].modality != "CT", -len(g)))


def _same_grid(one: Frame, other: Frame) -> bool:
    a, b = ((*(frame.orientation or ()), *(frame.pixel_spacing or ())) for frame in (one, other))
    return len(a) == len(b) and all(abs(x - y) < 1e-3 for x, y in zip(a, b, strict=True))


def _describe(group: list[Frame]) -> str:
    first = group[0]
    series = "a series" if first.series_number is None else f"series {first.series_number}"
    return f"{series} ({counted(len(group), 'slice')} of {first.size[0]} x {first.size[1]}, such as {first.path.name})"


def _left_out(chosen: list[Frame], others: list[list[Frame]]) -> Iterator[Finding]:
    if chosen[0].is_scout:
        message = "This is a scout, the flat overview that is taken to plan a scan. Its values are not HU."
        yield finding("only_scout", "geometry", "warning", "is only a scout", message, "Use the study's axial series.")
        return
    if scouts := [frame.path.name for group in others if group[0].is_scout for frame in group]:
        message = f"Left out of the array: {listed(scouts)}, a scout (the flat overview that is taken to plan a scan)."
        remedy = "Nothing to do here. Code that stacks every file in the folder will trip over it."
        yield finding("scout", "geometry", "note", "has a scout among its slices", message, remedy)
    if rest := [_describe(group) for group in others if not group[0].is_scout]:
        message = (
            f"The files differ in series, size or orientation. The array holds {_describe(chosen)}. "
            f"Left out: {listed(rest)}."
        )
        remedy = "Give each series its own folder, or choose one by its number with read_volume(path, series=...)."
        yield finding("several_series", "geometry", "warning", "is one of several series", message, remedy)


def _scale_findings(frames: list[Frame]) -> Iterator[Finding]:
    units = sorted({frame.rescale_type for frame in frames if frame.rescale_type.upper() != "HU"})
    if frames[0].modality != "CT":
        message = f"The modality is {frames[0].modality[:16]!r}, not CT, so the values are not HU."
        yield finding("not_ct", "values", "warning", "is not a CT scan", message, "Leave it out of a CT dataset.")
    elif units:
        message = f"RescaleType is {units[0][:16]!r}, not 'HU', so the values may be in other units."
        remedy = "Check that air is near -1000 and water near 0, or use the study's ordinary CT series."
        # "US" means unspecified, and GDCM writes it on ordinary CT slices when it compresses them.
        severity: Severity = "note" if units == ["US"] else "warning"
        yield finding("rescale_type", "values", severity, "is not marked as HU", message, remedy)
    bare = [frame.path.name for frame in frames if frame.intercept is None]
    if 0 < len(bare) < len(frames):
        message = f"There is no RescaleIntercept in {listed(bare)}, unlike the other slices. Values are left as stored."
        remedy = "Export the series again."
        yield finding("no_rescale", "values", "warning", "has slices that cannot be rescaled", message, remedy)


def _rescaled(frames: list[Frame]) -> np.ndarray:
    places = defaultdict(list)
    for k, frame in enumerate(frames):
        places[frame.path].append((k, frame))
    array = np.zeros((len(frames), *frames[0].size), np.int16)
    for path, in_file in places.items():
        pixels = read_pixels(path)
        for k, frame in in_file:
            plane = _rescale(pixels[frame.number_in_file], frame.slope or 1, frame.intercept or 0)
            array = array.astype(np.result_type(array, plane), copy=False)
            array[k] = plane
    return array


def _rescale(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if (
        slope == 1
        and stored.dtype.kind in "iu"
        and stored.itemsize <= 2
        and abs(intercept) < 1e6
        and intercept % 1 == 0
    ):
        return compact(stored.astype(np.int32) + int(intercept))
    return compact(stored.astype(np.float64) * slope + intercept)
