"""Write the synthetic DICOM series that the lessons open: `python -m nbhelpers.examples.scan_files data`."""

import argparse
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.examples.phantom import head_phantom, phantom_spacing

SHAPE = (20, 96, 96)
PADDING = -3024
LABELS = {"clean": "normal", "missing_slice": "bleed", "tilted": "normal", "with_scout": "bleed"}
_TILT_DEGREES = 15


def write_scans(folder: str | os.PathLike[str]) -> Path:
    """Write four small head scans to `folder/scans` and their labels to `folder/labels.csv`. Return `folder/scans`."""
    scans = Path(folder) / "scans"
    spacing = phantom_spacing(SHAPE)
    heads = {name: head_phantom(seed, SHAPE, bleed=LABELS[name] == "bleed") for seed, name in enumerate(LABELS)}
    write_series(scans / "clean", _padded(heads["clean"]), spacing)
    write_series(scans / "missing_slice", heads["missing_slice"], spacing)[12].unlink()
    write_series(scans / "tilted", _sheared(heads["tilted"], spacing), spacing, tilt=_TILT_DEGREES)
    write_series(scans / "with_scout", heads["with_scout"], spacing)
    write_slice(
        scans / "with_scout" / "IM0",
        heads["with_scout"][::-1].mean(axis=2).astype(np.int16),
        ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
        SeriesInstanceUID=_uid("scout"),
        SeriesNumber=1,
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
        ImagePositionPatient=[0, -125, 152],
        PixelSpacing=_decimals(spacing[:2]),
    )
    rows = ["scan,label", *(f"{name},{label}" for name, label in LABELS.items())]
    (Path(folder) / "labels.csv").write_text("\n".join(rows) + "\n", encoding="utf-8", newline="\n")
    return scans


def write_series(folder: Path, hu: np.ndarray, spacing: tuple[float, ...], tilt: float = 0, **tags: Any) -> list[Path]:
    """Write one file a slice, named as scanners do: IM1, IM2 ... IM10, which do not sort into slice order."""
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    paths = [folder / f"IM{k + 1}" for k in range(len(hu))]
    for k, path in enumerate(paths):
        geometry = {
            "InstanceNumber": k + 1,
            "ImageOrientationPatient": _decimals([1, 0, 0, 0, cos, sin]),
            "ImagePositionPatient": _decimals([-125, -125, k * spacing[0]]),
            "PixelSpacing": _decimals(spacing[1:]),
            "SliceThickness": round(spacing[0], 5),
        }
        write_slice(path, hu[k], **(geometry | tags))
    return paths


def write_slice(path: Path, hu: np.ndarray, **tags: Any) -> None:
    """Write a CT slice with an intercept of -1024. `tags` add to or replace the header's values."""
    import pydicom

    header = {
        "SOPClassUID": pydicom.uid.CTImageStorage,
        "SOPInstanceUID": _uid(f"{path.parent.name}/{path.name}"),
        "StudyInstanceUID": _uid(f"study {path.parent.name}"),
        "SeriesInstanceUID": _uid(f"series {path.parent.name}"),
        "SeriesNumber": 2,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Modality": "CT",
        "PatientName": "Synthetic^Phantom",
        "PatientID": "SYNTHETIC",
        "Rows": hu.shape[0],
        "Columns": hu.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        "PixelData": (hu + 1024).astype("<i2").tobytes(),
    }
    dataset = pydicom.Dataset()
    for keyword, value in (header | tags).items():
        setattr(dataset, keyword, value)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    # Left alone, pydicom writes its own version here, and the bytes would change with it.
    dataset.file_meta.ImplementationClassUID = _uid("writer")
    dataset.file_meta.ImplementationVersionName = "NBHELPERS"
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def _uid(name: str) -> Any:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'nbhelpers {name}').int}"


def _decimals(values: Any) -> list[float]:
    return [round(float(value), 6) for value in values]


def _padded(head: np.ndarray) -> np.ndarray:
    y, x = (np.linspace(-1, 1, size) for size in head.shape[1:])
    return np.where(np.hypot(y[:, None], x) > 1, PADDING, head)


def _sheared(head: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """What a tilted gantry sees: each row of a slice comes from another height."""
    depth, height = head.shape[:2]
    rise = (np.arange(height) - height / 2) * spacing[1] * np.sin(np.radians(_TILT_DEGREES)) / spacing[0]
    levels = np.rint(np.arange(depth)[:, None] + rise).astype(int).clip(0, depth - 1)
    return head[levels, np.arange(height)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the synthetic DICOM series that the lessons open.")
    parser.add_argument("folder", type=Path)
    print(f"Wrote {write_scans(parser.parse_args().folder)}")
