"""Decode one DICOM file's pixels."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from nbhelpers.ct.readers.dicom_frames import PIXEL_KEYWORDS, DicomFile
from nbhelpers.ct.stored import COPY_AGAIN, reading
from nbhelpers.ct.volume import VolumeError


def read_pixels(file: DicomFile) -> np.ndarray:
    """A file's stored values as (frames, rows, columns). The file's dataset gives up its pixels, to free the memory."""
    from pydicom import uid

    dataset, header = file.dataset, file.header
    with reading(file.path, "a DICOM file"):
        keyword = next((keyword for keyword in PIXEL_KEYWORDS if keyword in dataset), None)
        if keyword is None:
            raise VolumeError(f"{file.path} is half-copied: it ends before its pixels do. {COPY_AGAIN}")
        element = dataset[keyword]
        del dataset[keyword]
        plain = uid.ImplicitVRLittleEndian if dataset.original_encoding[0] else uid.ExplicitVRLittleEndian
        syntax = dataset.file_meta.get("TransferSyntaxUID", plain)
        shape = len(file.frames), header["Rows"], header["Columns"]
        if syntax == uid.JPEGExtended12Bit and header.get("BitsStored") != 8 and not find_spec("libjpeg"):
            return _decode_12_bit_jpeg(file).reshape(shape)
        pixels, _ = _decoder(file, syntax).as_array(
            element.value,
            number_of_frames=shape[0],
            rows=shape[1],
            columns=shape[2],
            samples_per_pixel=1,
            bits_allocated=header["BitsAllocated"],
            bits_stored=header.get("BitsStored", header["BitsAllocated"]),
            pixel_representation=header.get("PixelRepresentation", 0),
            photometric_interpretation=header.get("PhotometricInterpretation", "MONOCHROME2"),
            pixel_keyword=keyword,
            pixel_vr=element.VR,
        )
        return pixels.reshape(shape)


def apply_lookup_table(file: DicomFile, stored: np.ndarray) -> np.ndarray:
    """Map stored values through the file's Modality LUT, which takes the place of a slope and an intercept."""
    from pydicom.pixels import apply_modality_lut

    with reading(file.path, "a DICOM file"):
        return apply_modality_lut(stored.astype(np.int32), file.dataset)


def _decoder(file: DicomFile, syntax: Any) -> Any:
    from pydicom.pixels import get_decoder

    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise VolumeError(
            f"{file.path} is compressed as {syntax.name}, which has no decoder. Export it uncompressed."
        ) from None
    if not decoder.is_available:
        package = "pylibjpeg pylibjpeg-openjpeg" if "2000" in syntax.name else "python-gdcm"
        raise VolumeError(f"{file.path} is compressed as {syntax.name}, which needs a decoder: pip install {package}")
    return decoder


def _decode_12_bit_jpeg(file: DicomFile) -> np.ndarray:
    """pydicom offers this format only to pylibjpeg, which is GPL. GDCM decodes it when it is called directly."""
    try:
        import gdcm
    except ImportError:
        raise VolumeError(
            f"{file.path} is compressed as 12-bit JPEG, which needs a decoder: pip install python-gdcm"
        ) from None

    reader = gdcm.ImageReader()
    reader.SetFileName(str(file.path))
    text = reader.GetImage().GetBuffer() if reader.Read() else None
    if text is None:
        raise ValueError("its 12-bit JPEG data cannot be decoded")
    # GDCM's Python binding returns bytes as text.
    words = np.frombuffer(text.encode("utf-8", "surrogateescape"), np.uint16)
    spare_bits = 16 - file.header["BitsStored"]
    return (words << spare_bits).view(np.int16 if file.header.get("PixelRepresentation") else np.uint16) >> spare_bits
