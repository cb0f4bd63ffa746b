"""`read_volume` as a share of SimpleITK's time for the same files. Interleaved medians of one run."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK
import torch

import nbhelpers as nbh
from benchmarks.speed import medians
from nbhelpers.examples import head_phantom
from tests.ct.files import compress, nifti


def write_series(folder: Path, hu: np.ndarray, syntax: str | None = None) -> Path:
    """Each slice gets the header of pydicom's example, which is as long as a scanner's."""
    folder.mkdir()
    for number, plane in enumerate(hu):
        file = pydicom.dcmread(pydicom.examples.get_path("ct"))
        file.set_pixel_data((plane + 1100).clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
        file.InstanceNumber, file.ImagePositionPatient, file.RescaleIntercept = number, [0, 0, 1.25 * number], -1100
        del file.PixelPaddingValue
        file.save_as(folder / f"{number}.dcm")
        if syntax:
            compress(folder / f"{number}.dcm", syntax)
    return folder


def read_series(folder: Path) -> SimpleITK.Image:
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def compare(name: str, path: Path, peer: Callable[[Path], SimpleITK.Image], target: float) -> None:
    assert np.array_equal(nbh.read_volume(path), SimpleITK.GetArrayFromImage(SimpleITK.DICOMOrient(peer(path), "LPS")))
    times = medians({"ours": lambda: nbh.read_volume(path), "peer": lambda: SimpleITK.GetArrayFromImage(peer(path))})
    print(f"| {name} | {times['ours'] / times['peer']:.2f} | {target} | {times['peer']:.2f} s |", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    hu = head_phantom(0, (200, 512, 512))
    print("| Files | read_volume | Target | SimpleITK |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        compare("200 DICOM slices", write_series(folder / "plain", hu), read_series, 0.5)
        lossless = write_series(folder / "lossless", hu[70:130], "JPEGLosslessProcess14_1")
        compare("60 JPEG Lossless slices", lossless, read_series, 0.8)
        compare("200 slices in a .nii.gz", nifti(folder / "scan.nii.gz", hu, axes="RAS"), SimpleITK.ReadImage, 0.7)


if __name__ == "__main__":
    main()
