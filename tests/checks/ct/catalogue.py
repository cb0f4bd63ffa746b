"""Faulty and healthy loaders for checks of CT, laid out as in `tests/checks/labels/catalogue.py`."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pydicom

from nbhelpers.examples import head_phantom
from nbhelpers.examples.scan_files import write_series
from tests.loaders import loader_of

BY_NAME = sorted(range(24), key=str)


@cache
def windowed(index):
    """The upper part of a head, so that its two ends differ."""
    return ((head_phantom(index, (40, 48, 48))[14:38].clip(-160, 240) + 160) / 400).astype(np.float32)


def heads(order_of):
    return lambda: loader_of(lambda index: windowed(index)[order_of(index)].copy(), 12)


def dicom_slices(negatives, invert=False):
    """Scaled by their own range, which hides the scale. These indices are MONOCHROME1."""
    folder = tempfile.TemporaryDirectory()
    slices = head_phantom(0, (3, 48, 48))[1] + np.random.default_rng(0).integers(20, size=(12, 48, 48))
    paths = write_series(Path(folder.name), slices, (5, 5, 5))
    for index in negatives:
        file = pydicom.dcmread(paths[index])
        file.set_pixel_data(4095 - file.pixel_array, "MONOCHROME1", 16)
        file.save_as(paths[index])

    def read(index):
        file = pydicom.dcmread(Path(folder.name, paths[index].name))
        x = file.pixel_array.astype(np.float32) + file.RescaleIntercept
        x = -x if invert and file.PhotometricInterpretation == "MONOCHROME1" else x
        return (x - x.min()) / np.ptp(x)

    return loader_of(read, 12)


VALUES = {"kind": "values"}
CASES = {
    "slice_order": (heads(lambda i: BY_NAME if i == 5 else ...), [5], None, VALUES, heads(lambda i: ...)),
    "negative_images": (lambda: dicom_slices([3, 8]), [3, 8], None, VALUES, lambda: dicom_slices([])),
}
