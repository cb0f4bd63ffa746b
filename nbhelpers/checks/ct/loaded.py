"""What is recorded of each sample's scan and mask as they are loaded, before a window or a crop hides their faults."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct import hu
from nbhelpers.ct.slice_order import order_of, slice_axis
from nbhelpers.ct.slopes import rescaled_band
from nbhelpers.loaders.loading.hooks import Stage
from nbhelpers.measure.as_loaded import Loaded, LoadObserver
from nbhelpers.measure.hashes import digest
from nbhelpers.measure.label_counts import LABEL_COUNTS, MOST_VALUES

GRID_POINTS = 2**14
MIN_SIDE = 16
MIN_POINTS = 40
"""A label needs this many points of the grid before the scan's values under it are recorded."""

Affine = tuple[tuple[float, ...], ...]


class LoadedScan(NamedTuple):
    shape: tuple[int, ...]
    low: float
    high: float
    hu: int
    """A `hu.Verdict`, from `judge(strict=False)`."""
    is_final: bool
    """Whether it was seen going into the transforms. Straight from its file, the dataset may still correct it."""
    affine: Affine | None = None
    band: tuple[int, int] | None = None
    intercept_unread: bool = False
    """Whether it is stored DICOM values, whose rescale no code has looked up."""
    series: int = 0
    """A hash of the DICOM series' UID."""
    order: int = 0
    """A `slice_order.Order`."""
    is_monochrome1: bool | None = None
    """None unless it was read with pydicom."""


class LoadedMask(NamedTuple):
    shape: tuple[int, ...]
    values: tuple[int, ...]
    affine: Affine | None = None
    spreads: tuple[tuple[int, float, float], ...] = ()
    """For each label, the median of the scan's values under it, and the width of their middle 80%."""


class LoadedSample(NamedTuple):
    scan: LoadedScan | None
    mask: LoadedMask | None


class _Note(NamedTuple):
    record: Any
    grid: np.ndarray
    stage: Stage
    rescale: Any = None


class AsLoaded(LoadObserver[_Note, LoadedSample]):
    """Records each sample's first scan and mask. A scan has one channel, and is DICOM, 3-D or over 8 bits."""

    name = "as loaded"
    record_type = LoadedSample

    def is_needed(self, pilot: list[LoadedSample]) -> bool:
        """It is for volumes, CT slices, DICOM files and masks."""
        scans = [each.scan for each in pilot if each.scan]
        is_medical = any(len(scan.shape) == 3 or scan.hu or scan.is_monochrome1 is not None for scan in scans)
        return is_medical or any(each.mask for each in pilot)

    def note(self, loaded: Loaded) -> _Note | None:
        shape = tuple(size for size in loaded.form.shape if size != 1)
        if len(shape) not in (2, 3) or sorted(shape)[-2] < MIN_SIDE or min(shape) <= 4 or loaded.array is None:
            return None
        array = loaded.array.reshape(shape)
        step = max(round((array.size / GRID_POINTS) ** (1 / array.ndim)), 1)
        grid = array[(slice(min(step, *shape) // 2, None, step),) * array.ndim].astype(np.float32)
        low, high = float(grid.min()), float(grid.max())
        has_affine = loaded.affine is not None and len(shape) == 3
        affine = tuple(map(tuple, np.asarray(loaded.affine, float)[:3].tolist())) if has_affine else None
        if loaded.is_label or (low >= 0 and _looks_like_mask(array, grid, step)):
            return _Note(LoadedMask(shape, _values_of(array), affine), grid, loaded.stage)
        if len(shape) == 2 and array.dtype.itemsize == 1 and not loaded.rescale:
            return None
        axis = int(np.abs(affine[2][:3]).argmax()) if affine else slice_axis(shape) if len(shape) == 3 else None
        band = rescaled_band(array, axis) if axis is not None and high - low >= hu.MIN_RANGE else None
        order = order_of(array, axis if affine else None)
        series = digest(loaded.series.encode()) if loaded.series else 0
        verdict = 0 if high - low < hu.MIN_RANGE else int(hu.judge(grid, strict=False))
        is_final = loaded.stage is Stage.PIPELINE
        scan = LoadedScan(shape, low, high, verdict, is_final, affine, band, series=series, order=int(order))
        return _Note(scan, grid, loaded.stage, loaded.rescale)

    def records(self, notes: list[_Note], sample: Any) -> list[LoadedSample]:
        scans, masks = ([note for note in notes if type(note.record) is kind] for kind in (LoadedScan, LoadedMask))
        scan, mask = _latest(scans), _latest(masks)
        if scan and (stored := scans[0]).stage is Stage.FILE:
            rescale = stored.rescale and stored.rescale()
            unread = bool(rescale and rescale.intercept and not rescale.looked_up)
            is_monochrome1 = rescale.is_monochrome1 if rescale else None
            scan = scan._replace(intercept_unread=unread, series=stored.record.series, is_monochrome1=is_monochrome1)
        for image, labels in ((a, b) for a in scans[:2] for b in masks[:2] if a.record.shape == b.record.shape):
            mask = mask._replace(spreads=_spreads(image.grid, labels.grid) if image.record.hu else ())
            break
        return [LoadedSample(scan, mask)]


def _latest(notes: list[_Note]) -> Any:
    """The record of the array that went into the transforms, or else of the file. It keeps the file's affine."""
    if not notes:
        return None
    first, final = notes[0].record, next((note for note in notes if note.stage is Stage.PIPELINE), notes[0]).record
    return final._replace(affine=final.affine or (first.affine if first.shape == final.shape else None))


def _looks_like_mask(array: np.ndarray, grid: np.ndarray, step: int) -> bool:
    flat = grid.reshape(-1)
    differs = flat[1:] != flat[:-1]
    if np.count_nonzero(differs) >= 0.3 * len(flat) or ((changes := flat[1:][differs]) % 1).any():
        return False
    if len(np.unique(changes)) <= MOST_VALUES:
        return True
    # A mask of many organs has as many values as a windowed scan, but neighbouring voxels mostly share theirs.
    lines = array[(slice(None, None, step),) * (array.ndim - 1)].reshape(-1)
    inside = (lines[1:] > 0) & (lines[1:] < changes.max())
    return bool(inside.any() and (lines[1:] == lines[:-1])[inside].mean() > 0.75)


def _values_of(mask: np.ndarray) -> tuple[int, ...]:
    """Empty for a mask with fractions or with many instances."""
    if mask.dtype.kind == "f" and not np.isfinite(mask.sum()):
        return ()
    counts = np.array(LABEL_COUNTS.of(mask), LABEL_COUNTS.columns)
    is_plain = counts["distinct"] <= MOST_VALUES and not counts["fractions"]
    return tuple(counts["values"][: counts["distinct"]].tolist()) if is_plain else ()


def _spreads(scan: np.ndarray, mask: np.ndarray) -> tuple[tuple[int, float, float], ...]:
    labels, counts = np.unique(mask[mask > 0], return_counts=True)
    found = []
    for label in labels[counts >= MIN_POINTS][:MOST_VALUES].tolist():
        values = np.sort(scan[mask == label])
        low, middle, high = values[(np.array([0.1, 0.5, 0.9]) * len(values)).astype(int)].tolist()
        found += [(int(label), middle, high - low)] if math.isfinite(high - low + label) else []
    return tuple(found)


AS_LOADED = AsLoaded()


def scans_of(evidence: Evidence) -> dict[int, LoadedScan]:
    records, fine = sorted(evidence.scan.observations(AS_LOADED).items()), evidence.scan.fine
    return {row: held[0].scan for row, held in records if held[0].scan and fine[row]}


def masks_of(evidence: Evidence) -> dict[int, LoadedMask]:
    records, fine = sorted(evidence.scan.observations(AS_LOADED).items()), evidence.scan.fine
    return {row: held[0].mask for row, held in records if held[0].mask and fine[row]}


def require_ct(evidence: Evidence) -> dict[int, LoadedScan]:
    scans = scans_of(evidence)
    is_ct = scans and sum(bool(scan.hu) for scan in scans.values()) >= len(scans) / 4
    evidence.require(is_ct, "No CT scan was seen as it was loaded.")
    return scans
