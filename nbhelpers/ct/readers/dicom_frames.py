"""What one DICOM file's header says about each slice in it. Nothing about the patient is read."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.ct.stored import COPY_AGAIN, check_size, reading
from nbhelpers.ct.volume import VolumeError

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
MAX_PAGES = 5
"""Up to this many images without a position count as pages of a report. More are a scan that lost its positions."""
# Most of a header is of no use here, and parsing it takes longer than reading the pixels.
_KEYWORDS = (
    "SOPClassUID", "ImageType", "Modality", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "Rows", "Columns",
    "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation",
    "PhotometricInterpretation", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness",
    "SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept", "RescaleType", "ModalityLUTSequence",
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "PixelPaddingValue", "PixelPaddingRangeLimit",
    "FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit",
)  # fmt: skip
_DEFERRED_BYTES = 4096  # pydicom reads a longer value, such as the pixels, only when it is asked for
_SCREEN_TYPES = {"SCREEN SAVE", "SCREENSAVE", "DOSE_INFO", "DOSE REPORT", "DOSE_REPORT"}


class Content(Enum):
    """What an image shows, the likeliest to be the scan first. The value describes it in a message."""

    SLICE = "a slice of a scan"
    PAGE = "an image with no position in the patient, such as a dose report"
    SCOUT = "a scout (the flat overview that is taken to plan a scan)"
    SCREEN = "a saved screen, such as a dose report"
    SEGMENTATION = "a DICOM segmentation"
    DOSE = "a radiotherapy dose map"
    COLOUR = "a colour picture, such as a screenshot"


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
    content: Content
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_spacing: tuple[float, ...] | None
    thickness: float | None
    slope: float | None
    intercept: float | None
    has_lookup_table: bool
    rescale_type: str
    padding: tuple[float, float] | None
    """The lowest and the highest stored value that marks a pixel as outside the field of view."""
    is_monochrome1: bool
    """Whether the lowest value is meant to be shown as white."""


@dataclass(frozen=True)
class DicomFile:
    """A file whose header is parsed. Its pixels are still on disk."""

    path: Path
    dataset: Any
    header: dict[str, Any]
    """The values that are not blank, by keyword."""
    frames: list[Frame]
    """Empty for a report, a directory or the like."""


def looks_like_dicom(path: Path) -> bool:
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    with reading(path, "a DICOM file"), path.open("rb") as file:
        start = file.read(132)
    # Old exports have no preamble, and begin with a tag of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_file(path: Path) -> DicomFile:
    import pydicom

    with reading(path, "a DICOM file"):
        dataset = pydicom.dcmread(path, _DEFERRED_BYTES, force=True, specific_tags=list(_tags()))
        header, meta = _values(dataset), dataset.file_meta
        if not (header.get("Rows") and header.get("Columns") and header.get("BitsAllocated")):
            # A file that is cut inside its meta header has no transfer syntax, and perhaps half a class UID.
            whole = "SOPClassUID" in header or "TransferSyntaxUID" in meta
            kind = meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if kind and whole and "Image Storage" not in kind.name:
                return DicomFile(path, dataset, header, [])
            raise VolumeError(f"{path} is half-copied or not DICOM: it ends before its image does. {COPY_AGAIN}")
        count = int(header.get("NumberOfFrames") or 1)
        syntax = meta.get("TransferSyntaxUID")
        packed = syntax and (not syntax.is_transfer_syntax or syntax.is_compressed or syntax.is_deflated)
        itemsize = 0 if packed else header["BitsAllocated"] // 8
        check_size(path, (count, header["Rows"], header["Columns"]), itemsize, path.stat().st_size)
        return DicomFile(path, dataset, header, [_frame(path, header, number, count) for number in range(count)])


@cache
def _tags() -> dict[Any, str]:
    from pydicom.tag import Tag

    return {Tag(keyword): keyword for keyword in (*_KEYWORDS, *PIXEL_KEYWORDS)}


def _values(dataset: Any) -> dict[str, Any]:
    values = {}
    for element in list(dataset.values()):
        keyword = _tags().get(element.tag)
        if keyword is None or keyword in PIXEL_KEYWORDS:
            continue
        plain = element.is_raw and element.value and not keyword.endswith("Sequence")
        value = _converted(element._replace(value_tell=0)) if plain else dataset[element.tag].value
        if value is not None and value != "":
            values[keyword] = value
    return values


@lru_cache(maxsize=256)
def _converted(raw: Any) -> Any:
    """The slices of a series repeat most of their values byte for byte, and converting one is slow."""
    from pydicom.dataelem import convert_raw_data_element

    return convert_raw_data_element(raw).value


def _frame(path: Path, header: dict[str, Any], number: int, count: int) -> Frame:
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*own[number : number + 1], *(header.get("SharedFunctionalGroupsSequence") or [])]

    def value(sequence: str, keyword: str) -> Any:
        """Enhanced files keep a value with the frame or with all frames; plain files keep it at the top."""
        for holder in (item for group in groups for item in group.get(sequence) or []):
            if holder.get(keyword) not in (None, ""):
                return holder.get(keyword)
        return header.get(keyword)

    rescale, measures = "PixelValueTransformationSequence", "PixelMeasuresSequence"
    # Without per-frame groups, the file's one position is only that of its first frame.
    position = _numbers(value("PlanePositionSequence", "ImagePositionPatient"), 3) if own or number == 0 else None
    pixel_spacing = _numbers(value(measures, "PixelSpacing"), 2)
    tables = header.get("ModalityLUTSequence")
    return Frame(
        path=path,
        number_in_file=number,
        series_uid=str(header.get("SeriesInstanceUID", "")),
        series_number=_whole_number(header.get("SeriesNumber")),
        instance_number=_whole_number(header.get("InstanceNumber")),
        modality=str(header.get("Modality", "CT")),
        size=(int(header["Rows"]), int(header["Columns"])),
        content=_content(header, placed=bool(position or own) or count > MAX_PAGES, scaled=bool(pixel_spacing)),
        position=position,
        orientation=_numbers(value("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
        pixel_spacing=pixel_spacing,
        thickness=_number(value(measures, "SpacingBetweenSlices") or value(measures, "SliceThickness")),
        slope=_number(value(rescale, "RescaleSlope")),
        intercept=_number(value(rescale, "RescaleIntercept")),
        has_lookup_table=bool(tables),
        rescale_type=str((tables[0].get("ModalityLUTType") if tables else value(rescale, "RescaleType")) or "HU"),
        padding=_padding(header),
        is_monochrome1=header.get("PhotometricInterpretation") == "MONOCHROME1",
    )


def _padding(header: dict[str, Any]) -> tuple[float, float] | None:
    prefix = "Float" if "FloatPixelPaddingValue" in header else ""
    if (value := header.get(f"{prefix}PixelPaddingValue")) is None:
        return None
    ends = [value, header.get(f"{prefix}PixelPaddingRangeLimit", value)]
    if not prefix:
        # Scanners write -2000 as 63536 and the other way round, whatever the sign of their pixels.
        words = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends]
        ends = np.array(words).astype(np.int16 if header.get("PixelRepresentation") else np.uint16).tolist()
    return min(ends), max(ends)


def _content(header: dict[str, Any], placed: bool, scaled: bool) -> Content:
    storage = header["SOPClassUID"].name if "SOPClassUID" in header else ""
    image_type = header.get("ImageType", ())
    types = {image_type} if isinstance(image_type, str) else set(image_type)
    if header.get("SamplesPerPixel", 1) != 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return Content.COLOUR
    if header.get("Modality") == "SEG" or "Segmentation" in storage:
        return Content.SEGMENTATION
    if header.get("Modality") == "RTDOSE" or "RT Dose" in storage:
        return Content.DOSE
    if "LOCALIZER" in types:
        return Content.SCOUT
    if types & _SCREEN_TYPES:
        return Content.SCREEN
    if not placed and ("Secondary Capture" in storage or not (scaled or "ORIGINAL" in types)):
        return Content.PAGE
    return Content.SLICE


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def _whole_number(value: Any) -> int | None:
    """Anonymisers blank these numbers, or fill them with text."""
    return int(value) if isinstance(value, int) else None


def _numbers(value: Any, count: int) -> tuple[float, ...] | None:
    if value is None or isinstance(value, str | float) or len(value) != count or "" in value:
        return None
    numbers = tuple(map(float, value))
    return numbers if all(map(math.isfinite, numbers)) else None
