"""Read a DICOM series: choose it among the folder's files, and rescale each slice to HU."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nbhelpers.ct.readers.arrays import mostly_filled, trailing_zeros
from nbhelpers.ct.readers.dicom_frames import MAX_PAGES, Content, DicomFile, Frame, looks_like_dicom, read_file
from nbhelpers.ct.readers.dicom_pixels import apply_lookup_table, read_pixels
from nbhelpers.ct.readers.dicom_stack import stack
from nbhelpers.ct.stored import COPY_AGAIN, Stored, check_size, compact, counted, finding, listed
from nbhelpers.ct.volume import VolumeError
from nbhelpers.model.findings import Finding, Severity

ZERO_TAIL_SHARE = 0.2  # of a slice; the corners outside the scan circle end it with fewer zeros


def read_series(path: Path, files: list[Path], series: int | None) -> Stored:
    """Read the largest series among `files`, or the one with this SeriesNumber. `path` names them in errors."""
    dicom = {file: read_file(file) for file in files if looks_like_dicom(file)}
    frames = [frame for file in dicom.values() for frame in file.frames]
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
    if chosen[0].content is Content.COLOUR:
        raise VolumeError(f"{chosen[0].path} is {Content.COLOUR.value}. Export the CT series itself.")
    check_size(path, (len(chosen), *chosen[0].size))
    ordered, affine, findings = stack(chosen)
    findings += [*_left_out(chosen, wanted[1:]), *_scale_findings(chosen)]
    first = ordered[0]
    spacing = (abs(first.thickness), *first.pixel_spacing) if first.thickness and first.pixel_spacing else None
    array, zeros = _rescaled(ordered, dicom)
    findings += _zero_tails(ordered, zeros, array)
    in_hu = first.modality == "CT" and _content(chosen) is Content.SLICE
    in_hu &= all(frame.intercept is not None and frame.rescale_type.upper() in ("HU", "US") for frame in chosen)
    return Stored(array, affine, spacing if affine is None else None, findings, in_hu)


def _refuse_broken_slices(frames: list[Frame], others: list[Path]) -> None:
    """A slice whose copy has only begun has no DICOM marker yet. Only its name shows that it is one."""
    patterns = {re.sub(r"\d+", "0", frame.path.name) for frame in frames}
    for file in others:
        if re.sub(r"\d+", "0", file.name) in patterns:
            raise VolumeError(f"{file} is named like the slices beside it, but is half-copied or damaged. {COPY_AGAIN}")


def _groups(frames: list[Frame]) -> list[list[Frame]]:
    """Frames that can be stacked, the likeliest scan first."""
    by_series: dict[tuple, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        groups = by_series[frame.series_uid, frame.size, _is_image(frame) or frame.content]
        group = next((group for group in groups if _same_grid(group[0], frame)), None)
        if group:
            group.append(frame)
        else:
            groups.append([frame])
    every = [group for groups in by_series.values() for group in groups]
    return sorted(every, key=lambda g: (list(Content).index(_content(g)), g[0].modality != "CT", -len(g)))


def _is_image(frame: Frame) -> bool:
    """A slice that lost its position looks like a page, and has to stay with its series."""
    return frame.content in (Content.SLICE, Content.PAGE)


def _content(group: list[Frame]) -> Content:
    is_scan = any(frame.content is Content.SLICE for frame in group) or (_is_image(group[0]) and len(group) > MAX_PAGES)
    return Content.SLICE if is_scan else group[0].content


def _same_grid(one: Frame, other: Frame) -> bool:
    a, b = ((*(frame.orientation or ()), *(frame.pixel_spacing or ())) for frame in (one, other))
    return len(a) == len(b) and all(abs(x - y) < 1e-3 for x, y in zip(a, b, strict=True))


def _describe(group: list[Frame]) -> str:
    first = group[0]
    series = "a series" if first.series_number is None else f"series {first.series_number}"
    return f"{series} ({counted(len(group), 'slice')} of {first.size[0]} x {first.size[1]}, such as {first.path.name})"


def _left_out(chosen: list[Frame], others: list[list[Frame]]) -> Iterator[Finding]:
    content = _content(chosen)
    if content is Content.SCOUT:
        message = "This is a scout, the flat overview that is taken to plan a scan. Its values are not HU."
        yield finding("only_scout", "geometry", "warning", "is only a scout", message, "Use the study's axial series.")
        return
    if content is not Content.SLICE:
        message = f"This is {content.value}, and not a scan."
        yield finding("no_scan", "geometry", "warning", "is not a scan", message, "Use the study's axial series.")
        return
    for extra in (each for each in Content if each is not Content.SLICE):
        names = list(dict.fromkeys(frame.path.name for group in others if _content(group) is extra for frame in group))
        if names:
            check, noun = ("scout", "a scout") if extra is Content.SCOUT else ("extra_images", "other images")
            message = f"Left out of the array: {listed(names)}, {extra.value}."
            remedy = "Nothing to do here. Code that stacks every file in the folder will trip over it."
            yield finding(check, "geometry", "note", f"has {noun} among its slices", message, remedy)
    if rest := [_describe(group) for group in others if _content(group) is Content.SLICE]:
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
    bare = [frame.path.name for frame in frames if frame.intercept is None and not frame.has_lookup_table]
    if 0 < len(bare) < len(frames):
        message = f"There is no RescaleIntercept in {listed(bare)}, unlike the other slices. Values are left as stored."
        remedy = "Export the series again."
        yield finding("no_rescale", "values", "warning", "has slices that cannot be rescaled", message, remedy)


def _rescaled(frames: list[Frame], files: dict[Path, DicomFile]) -> tuple[np.ndarray, list[int]]:
    """The slices in HU, and how many stored zeros each ends with."""
    places = defaultdict(list)
    for k, frame in enumerate(frames):
        places[frame.path].append((k, frame))
    array, zeros = np.empty((len(frames), *frames[0].size), np.int16), [0] * len(frames)
    for path, in_file in places.items():
        pixels = read_pixels(files[path])
        for k, frame in in_file:
            stored = pixels[frame.number_in_file]
            zeros[k] = trailing_zeros(stored.reshape(-1))
            if frame.has_lookup_table:
                plane = compact(apply_lookup_table(files[path], stored))
            else:
                plane = _rescale(stored, frame.slope or 1, frame.intercept or 0)
            array = array.astype(np.result_type(array, plane), copy=False)
            array[k] = plane
    return array, zeros


def _rescale(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if slope == 1 and intercept % 1 == 0 and stored.dtype.kind in "iu":
        extremes = (int(stored.min()) + intercept, int(stored.max()) + intercept, intercept)
        if all(-(2**15) <= value < 2**15 for value in extremes):
            # A stored value may wrap round in the cast, and then wraps back in the sum.
            return np.add(stored, np.int16(intercept), dtype=np.int16, casting="unsafe")
    return compact(stored.astype(np.float64) * slope + intercept)


def _zero_tails(frames: list[Frame], zeros: list[int], array: np.ndarray) -> Iterator[Finding]:
    """Slices that end in zeros where the others have anatomy, as a download that stopped leaves them."""
    planes = array.reshape(len(array), -1)
    intact = np.flatnonzero(np.array(zeros) < ZERO_TAIL_SHARE * planes.shape[1])
    names = []
    for k in np.setdiff1d(range(len(frames)), intact) if intact.size else ():
        nearest = intact[np.abs(intact - k).argmin()]
        if mostly_filled(planes[nearest, -zeros[k] :] != planes[k, -1]):
            names.append(frames[k].path.name)
    if names:
        message = (
            f"The pixels of {listed(list(dict.fromkeys(names)))} end in zeros where their neighbours have values. "
            "A download that stopped leaves this."
        )
        yield finding("zero_tail", "values", "warning", "has slices that end in zeros", message, COPY_AGAIN)
