"""Read a DICOM series: choose it among the folder's files, and rescale each slice to HU."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nbhelpers.ct.hu import AIR
from nbhelpers.ct.readers.arrays import mostly_filled, trailing_zeros
from nbhelpers.ct.readers.dicom_frames import MAX_PAGES, Content, DicomFile, Frame, looks_like_dicom, read_file
from nbhelpers.ct.readers.dicom_pixels import apply_lookup_table, read_pixels
from nbhelpers.ct.readers.dicom_stack import stack
from nbhelpers.ct.stored import COPY_AGAIN, Stored, check_size, compact, finding, listed
from nbhelpers.ct.volume import VolumeError
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Severity

ZERO_TAIL_SHARE = 0.2
"""A slice is suspect if this share of it is trailing zeros. The corners outside the scan circle make up less."""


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
    is_ct = first.modality == "CT" and _content(chosen) is Content.SLICE
    array, zeros, padded = _rescaled(ordered, dicom, fill_padding=is_ct)
    findings += [*_negatives(ordered, array), *_zero_tails(ordered, zeros, array), *_padding_note(padded, array)]
    in_hu = is_ct and all(each.intercept is not None and each.rescale_type.upper() in ("HU", "US") for each in chosen)
    return Stored(array, affine, spacing if affine is None else None, findings, in_hu)


def _refuse_broken_slices(frames: list[Frame], others: list[Path]) -> None:
    """A slice that was cut off before its DICOM marker can be recognised only by its file name."""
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
    """A slice without a position is classed as `PAGE`, but must still be grouped with its series."""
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
    return (
        f"{series} ({words.count(len(group), 'slice')} of {first.size[0]} x {first.size[1]}, such as {first.path.name})"
    )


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


def _rescaled(
    frames: list[Frame], files: dict[Path, DicomFile], *, fill_padding: bool
) -> tuple[np.ndarray, list[int], int]:
    """The slices in HU, how many stored zeros each ends with, and how many voxels of padding became air."""
    places = defaultdict(list)
    for k, frame in enumerate(frames):
        places[frame.path].append((k, frame))
    array, zeros, padded = np.empty((len(frames), *frames[0].size), np.int16), [0] * len(frames), 0
    for path, in_file in places.items():
        pixels = read_pixels(files[path])
        for k, frame in in_file:
            stored = pixels[frame.number_in_file]
            zeros[k] = trailing_zeros(stored.reshape(-1))
            if frame.has_lookup_table:
                plane = compact(apply_lookup_table(files[path], stored))
            else:
                plane = _rescale(stored, frame.slope or 1, frame.intercept or 0)
            if fill_padding and frame.padding:
                outside = _padding_in(stored, plane, frame.padding, files[path].header.get("BitsStored", 16))
                plane, padded = compact(np.where(outside, AIR, plane)), padded + int(outside.sum())
            array = array.astype(np.result_type(array, plane), copy=False)
            array[k] = plane
    return array, zeros, padded


def _padding_in(stored: np.ndarray, plane: np.ndarray, padding: tuple[float, float], bits: int) -> np.ndarray:
    """The pixels that the header marks as padding, and that are not air already."""
    low, high = padding
    if stored.dtype.kind == "u" and low >= 2**bits:  # decoding drops the bits beyond BitsStored
        low, high = low % 2**bits, high % 2**bits
    marked = (stored >= low) & (stored <= high) & ((plane < -1024) | (plane > AIR))
    if marked.any() and (rest := plane[~marked]).size and rest.min() < plane[marked].min() < rest.max():
        # The anatomy has this value too, as where a header gives 0 and that is water. Padding reaches the edge.
        return _joined_to_edge(marked, 0) | _joined_to_edge(marked, 1)
    return marked


def _joined_to_edge(marked: np.ndarray, axis: int) -> np.ndarray:
    """The marked pixels that an unbroken run of them joins to either end of their row or column."""
    forwards, backwards = (np.logical_and.accumulate(each, axis) for each in (marked, np.flip(marked, axis)))
    return forwards | np.flip(backwards, axis)


def _padding_note(padded: int, array: np.ndarray) -> Iterator[Finding]:
    if padded:
        message = (
            f"The header's PixelPaddingValue marks {100 * padded / array.size:.2g}% of the voxels as outside the field "
            f"of view. They are served as air ({AIR} HU)."
        )
        remedy = "Nothing to do here. Code that reads these files with pydicom has to replace the padding itself."
        yield finding("pixel_padding", "values", "note", "has padding, which is served as air", message, remedy)


def _negatives(frames: list[Frame], array: np.ndarray) -> Iterator[Finding]:
    """MONOCHROME1 only says how to display a slice, so its values may be right. The nearest other slice tells."""
    marked = np.array([frame.is_monochrome1 for frame in frames])
    if not marked.any():
        return
    plain, names = np.flatnonzero(~marked), []
    # In a CT scan that is not inverted, the edge of the picture is air, and so darker than the rest.
    if not plain.size and (frames[0].modality != "CT" or np.median(array[:, [0, -1]]) > array.mean()):
        names = [frame.path.name for frame in frames]
    for k in np.flatnonzero(marked) if plain.size else ():
        own, nearest = (array[each].astype(np.float32) for each in (k, plain[np.abs(plain - k).argmin()]))
        if np.sum((own - own.mean()) * (nearest - nearest.mean())) < 0:
            names.append(frames[k].path.name)
    if names:
        message = (
            f"{listed(list(dict.fromkeys(names)))}: these are MONOCHROME1, so air has the highest values and bone "
            "the lowest, the other way round than in MONOCHROME2 files. The values are left as they are."
        )
        remedy = "Export the series again, all as MONOCHROME2, or leave the scan out."
        yield finding("negative_slices", "values", "warning", "has slices that are negatives", message, remedy)
    else:
        first = frames[int(marked.argmax())].path.name
        message = f"Some files, such as {first}, are MONOCHROME1, though their values are not inverted."
        remedy = "Nothing to do here. A reader that inverts MONOCHROME1, as SimpleITK does, makes negatives of them."
        yield finding("monochrome1", "values", "note", "has slices that are marked as negatives", message, remedy)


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
