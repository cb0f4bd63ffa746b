"""Shows which file a library reads where Python's `open` audit event does not: in native code, or inside an archive.

Each function below is wrapped while a scan reads, and put back afterwards. No library is imported for it.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from nbhelpers.model.file_names import FileName
from nbhelpers.process.faults import is_users_code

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


class Wrapping:
    """Tells a listener about each call of `READERS`, until it is closed."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._waiting = listener, list(READERS)
        self._undo = contextlib.ExitStack()
        self._modules = 0

    def update(self) -> None:
        """Wrap the readers of libraries that were imported since the last call."""
        if len(sys.modules) != self._modules:
            self._modules = len(sys.modules)
            self._waiting = [reader for reader in self._waiting if not self._wrap(reader)]

    def close(self) -> None:
        self._undo.close()

    def _wrap(self, reader: Reader) -> bool:
        module, (owner_name, _, name) = sys.modules.get(reader.module), reader.function.rpartition(".")
        owner = vars(module).get(owner_name) if module and owner_name else module
        if owner is None or (function := vars(owner).get(name)) is None:
            return False
        wrapper = _listening(function, reader, self._listener)
        if owner is module:
            self._rebind(function, wrapper)
            self._replace(owner, name, function, wrapper)
        elif owner.__flags__ & _IMMUTABLE_CLASS:
            base: Any = owner
            self._replace(module, owner_name, owner, type(owner_name, (base,), {name: wrapper}))
        else:
            self._replace(owner, name, function, wrapper)
        return True

    def _rebind(self, function: Any, wrapper: Any) -> None:
        """For `from cv2 import imread`."""
        for module in _users_modules():
            for name in [name for name, value in vars(module).items() if value is function]:
                self._replace(module, name, function, wrapper)

    def _replace(self, owner: Any, name: str, original: Any, wrapper: Any) -> None:
        setattr(owner, name, wrapper)
        self._undo.callback(setattr, owner, name, original)


_IMMUTABLE_CLASS = 1 << 8


def _users_modules() -> Iterator[Any]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") if type(module) is type(sys) else None
        if name == "__main__" or (isinstance(file, str) and is_users_code(file)):
            yield module


def _listening(function: Callable[..., Any], reader: Reader, listener: Listener) -> Callable[..., Any]:
    @functools.wraps(function)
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
