"""One DICOM file: what its header says about each slice in it, and its pixels. Nothing about the patient is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.ct.stored import COPY_AGAIN, check_size, reading
from nbhelpers.ct.volume import VolumeError

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
# The bulk of an enhanced file's header, and most of a plain one's, is of no use here.
_TAGS = [
    "SOPClassUID", "ImageType", "Modality", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "Rows", "Columns",
    "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "ImagePositionPatient", "ImageOrientationPatient",
    "PixelSpacing", "SliceThickness", "SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept", "RescaleType",
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
]  # fmt: skip


@dataclass(frozen=True)
class Frame:
    """One slice. A multi-frame file has many."""

    path: Path
    number_in_file: int
    series_uid: str
    series_number: int | None
    instance_number: int | None
    modality: str
    size: tuple[int, int]
    is_scout: bool
    is_colour: bool
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_spacing: tuple[float, ...] | None
    thickness: float | None
    slope: float | None
    intercept: float | None
    rescale_type: str


def looks_like_dicom(path: Path) -> bool:
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    with reading(path, "a DICOM file"), path.open("rb") as file:
        start = file.read(132)
    # Old exports have no preamble, and begin with a tag of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_frames(path: Path) -> list[Frame]:
    """The slices that a file's header describes; none if it is a report, a directory or the like."""
    import pydicom

    with reading(path, "a DICOM file"):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(_TAGS))
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not (header.get("Rows") and header.get("Columns") and header.get("BitsAllocated")):
            # A file that is cut inside its meta header has no transfer syntax, and perhaps half a class UID.
            whole = "SOPClassUID" in header or "TransferSyntaxUID" in header.file_meta
            kind = header.file_meta.get("MediaStorageSOPClassUID") or kind
            if kind and whole and "Image Storage" not in kind.name:
                return []
            raise VolumeError(f"{path} is half-copied or not DICOM: it ends before any image. {COPY_AGAIN}")
        count = int(header.get("NumberOfFrames") or 1)
        syntax = header.file_meta.get("TransferSyntaxUID")
        packed = syntax and (not syntax.is_transfer_syntax or syntax.is_compressed or syntax.is_deflated)
        itemsize = 0 if packed else header.BitsAllocated // 8
        check_size(path, (count, header.Rows, header.Columns), itemsize, path.stat().st_size)
        return [_frame(path, header, number) for number in range(count)]


def _frame(path: Path, header: Any, number: int) -> Frame:
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*own[number : number + 1], *(header.get("SharedFunctionalGroupsSequence") or [])]

    def value(sequence: str, keyword: str) -> Any:
        """Enhanced files keep a value with the frame or with all frames; plain files keep it at the top."""
        for holder in [*(item for group in groups for item in group.get(sequence) or []), header]:
            if holder.get(keyword) not in (None, ""):
                return holder.get(keyword)
        return None

    rescale, measures = "PixelValueTransformationSequence", "PixelMeasuresSequence"
    # Frames that share one position have none of their own.
    position = value("PlanePositionSequence", "ImagePositionPatient") if own or number == 0 else None
    return Frame(
        path=path,
        number_in_file=number,
        series_uid=str(header.get("SeriesInstanceUID", "")),
        series_number=_whole_number(header, "SeriesNumber"),
        instance_number=_whole_number(header, "InstanceNumber"),
        modality=str(header.get("Modality") or "CT"),
        size=(int(header.Rows), int(header.Columns)),
        is_scout="LOCALIZER" in (header.get("ImageType") or ()),
        is_colour=(header.get("SamplesPerPixel") or 1) != 1,
        position=_numbers(position, 3),
        orientation=_numbers(value("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
        pixel_spacing=_numbers(value(measures, "PixelSpacing"), 2),
        thickness=_number(value(measures, "SpacingBetweenSlices") or value(measures, "SliceThickness")),
        slope=_number(value(rescale, "RescaleSlope")),
        intercept=_number(value(rescale, "RescaleIntercept")),
        rescale_type=str(value(rescale, "RescaleType") or "HU"),
    )


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def _whole_number(header: Any, keyword: str) -> int | None:
    try:
        return int(header.get(keyword))
    except (TypeError, ValueError):  # anonymisers blank these, or fill them with text
        return None


def _numbers(value: Any, count: int) -> tuple[float, ...] | None:
    numbers = np.array(value if value is not None else [], float)
    return tuple(numbers.tolist()) if numbers.shape == (count,) and np.isfinite(numbers).all() else None


def read_pixels(path: Path) -> np.ndarray:
    """A file's stored values as (frames, rows, columns)."""
    import pydicom

    with reading(path, "a DICOM file"):
        dataset = pydicom.dcmread(path, force=True)
        if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
            raise VolumeError(f"{path} is half-copied: it ends before its pixels do. {COPY_AGAIN}")
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, uid = dataset.original_encoding[0], pydicom.uid
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        _require_decoder(path, dataset.file_meta.TransferSyntaxUID)
        return dataset.pixel_array.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)


def _require_decoder(path: Path, syntax: Any) -> None:
    from pydicom.pixels import get_decoder

    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise VolumeError(
            f"{path} is compressed as {syntax.name}, which has no decoder. Export it uncompressed."
        ) from None
    if not decoder.is_available:
        package = "pylibjpeg pylibjpeg-openjpeg" if "2000" in syntax.name else "python-gdcm"
        raise VolumeError(f"{path} is compressed as {syntax.name}, which needs a decoder: pip install {package}")
