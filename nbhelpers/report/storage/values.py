"""Keys and other plain Python values as JSON that keeps their types."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.report.storage.archive import Archive, require


@dataclass(frozen=True)
class Opaque:
    """Stands for an object of the user's own class, which only unpickling could bring back."""

    text: str
    row: int
    """Tells apart keys that print alike."""

    def __repr__(self) -> str:
        return self.text


def dump_value(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, np.number | np.bool_ | np.str_):
        return dump_value(value.item())
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, list):
        return [*map(dump_value, value)]
    if isinstance(value, tuple):
        return {"tuple": [*map(dump_value, value)]}
    if isinstance(value, Mapping):
        return {"dict": [[dump_value(key), dump_value(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return {"path": value.as_posix()} if isinstance(value, Path) else {"repr": repr(value)}


def load_value(data: Any, row: int = 0) -> Any:
    if isinstance(data, list):
        return [load_value(item, row) for item in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "tuple":
        return tuple(load_value(item, row) for item in content)
    if tag == "dict":
        return {load_value(key, row): load_value(item, row) for key, item in content}
    require(isinstance(content, str), f"a {tag!r} value is not text")
    return (
        Opaque(content, row) if tag == "repr" else {"float": float, "bytes": bytes.fromhex, "path": Path}[tag](content)
    )


def dump_keys(archive: Archive, name: str, keys: np.ndarray) -> str | list[Any]:
    """A key for each row: the name of an array where all are integers, or else a list."""
    if keys.dtype == object:
        return [*map(dump_value, keys)]
    archive.put_array(name, keys, "<i8")
    return f"{name}.npy"


def load_keys(archive: Archive, data: str | list[Any], length: int) -> np.ndarray:
    if isinstance(data, str):
        return archive.take_array(data.removesuffix(".npy"), "<i8", length)
    require(len(data) == length, "a list of keys has the wrong length")
    return np.fromiter((load_value(item, row) for row, item in enumerate(data)), object, length)
