"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def destination(path: PathLike) -> Path:
    """The file that writing to `path` replaces. Raises where there can be none."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():
        kind = "a folder" if given.is_dir() else "not an ordinary file"
        raise OSError(f"Cannot write {given}: it is {kind}. Give the name of a file.")
    if not (target := given.resolve()).parent.is_dir():
        raise FileNotFoundError(f"Cannot write {given}: there is no folder {given.parent}. Create it first.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {given}: it or its folder is read-only. Choose another place.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    target = destination(path)
    draft = target.with_name(f".nbhelpers-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # a private report stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
