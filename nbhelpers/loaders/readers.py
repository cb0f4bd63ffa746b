"""Shows which file a library reads where Python's `open` does not: in native code, or inside an archive."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from nbhelpers.model.file_names import FileName
from nbhelpers.process.patching import Patch

NamesOf = Callable[..., list[FileName]]
"""From the arguments of a call to the files that it reads."""


class Listener(Protocol):
    def opened(self, name: FileName) -> None: ...

    def failed(self, name: FileName, error: BaseException) -> None: ...


def path_in(value: Any) -> str:
    """Empty unless the value is a path."""
    return os.fsdecode(value) if isinstance(value, str | os.PathLike) else ""


def _first_path(*arguments: Any, **named: Any) -> list[FileName]:
    given = (*arguments[:2], *named.values())
    if {"w", "wb", "x", "w-"} & {each for each in (*arguments, *named.values()) if type(each) is str}:
        return []
    return [FileName(path) for path in map(path_in, given) if path][:1]


def _itk_files(reader: Any, *_: Any) -> list[FileName]:
    names = reader.GetFileNames() if hasattr(reader, "GetFileNames") else [reader.GetFileName()]
    return [FileName(name) for name in names]


def _hdf5_dataset(dataset: Any, *_: Any, **__: Any) -> list[FileName]:
    file = os.fsdecode(sys.modules["h5py"].h5f.get_name(dataset.id))
    return [] if file.startswith("<") else [FileName(file, dataset.name or "")]  # "<" starts a file object's repr


def _zip_member(archive: Any, name: Any, mode: str = "r", *_: Any, **__: Any) -> list[FileName]:
    path = path_in(archive.filename)
    return [FileName(path, getattr(name, "filename", name))] if path and mode == "r" else []


def _tar_member(archive: Any, member: Any) -> list[FileName]:
    return [FileName(path, getattr(member, "name", member))] if (path := path_in(archive.name)) else []


class Reader(NamedTuple):
    module: str
    function: str
    names_of: NamesOf = _first_path
    fails_quietly: bool = False
    """Whether it returns None for a file that it cannot read."""


READERS = (
    Reader("cv2", "imread", fails_quietly=True),
    Reader("cv2", "imreadmulti"),
    Reader("cv2", "VideoCapture.__init__"),
    Reader("SimpleITK", "ImageFileReader.Execute", _itk_files),
    Reader("SimpleITK", "ImageSeriesReader.Execute", _itk_files),
    Reader("itk.support.extras", "imread"),
    Reader("h5py", "File.__init__"),
    Reader("h5py", "Dataset.__getitem__", _hdf5_dataset),
    Reader("h5py", "Dataset.read_direct", _hdf5_dataset),
    Reader("torchvision.io.image", "read_file"),
    Reader("torchvision.io", "read_file"),
    Reader("torchvision.io", "read_video"),
    Reader("torchaudio", "load"),
    Reader("torchcodec.decoders", "VideoDecoder.__init__"),
    Reader("torchcodec.decoders", "AudioDecoder.__init__"),
    Reader("soundfile", "SoundFile.__init__"),
    Reader("rasterio", "open"),
    Reader("osgeo.gdal", "Open", fails_quietly=True),
    Reader("decord", "VideoReader.__init__"),
    Reader("av", "open"),
    Reader("openslide", "OpenSlide.__init__"),
    Reader("xarray", "open_dataset"),
    Reader("pyarrow.parquet", "read_table"),
    Reader("pyarrow.parquet", "ParquetFile.__init__"),
    Reader("safetensors.torch", "load_file"),
    Reader("safetensors.numpy", "load_file"),
    Reader("open3d.io", "read_point_cloud"),
    Reader("zipfile", "ZipFile.open", _zip_member),
    Reader("tarfile", "TarFile.extractfile", _tar_member),
)


def reader_patches(listener: Listener) -> list[Patch]:
    """They tell the listener about each call of `READERS`."""
    return [(each.module, each.function, functools.partial(_listening, each, listener)) for each in READERS]


def _listening(reader: Reader, listener: Listener, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **named: Any) -> Any:
        try:
            names = reader.names_of(*arguments, **named)
        except Exception:  # the arguments are wrong, and the reader itself says why
            return function(*arguments, **named)
        for name in names:
            listener.opened(name)
        try:
            result = function(*arguments, **named)
        except Exception as error:
            if len(names) == 1:
                listener.failed(names[0], error)
            raise
        if result is None and reader.fails_quietly and names:
            listener.failed(names[0], OSError(f"{reader.module}.{reader.function} returned None"))
        return result

    return wrapper
