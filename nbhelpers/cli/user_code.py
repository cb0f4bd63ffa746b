"""Imports what `module:name` and `file.py:name` stand for."""

import contextlib
import importlib
import importlib.util
import inspect
import itertools
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.utils.data import DataLoader, Dataset

from nbhelpers.model import words
from nbhelpers.report.text import printable


class UsersCodeFailed(Exception):
    """The user's module or function raised. The cause is shown with its traceback."""


def names_code(argument: str) -> bool:
    return ":" in argument and not Path(argument).expanduser().exists()


def find(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if ".ipynb" in reference:
        raise ValueError("A notebook cannot be imported. Call nbh.diagnose(loader) in it, or move the loader to a .py.")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        example = f"{place or name}:make_loader"
        raise ValueError(f"{reference!r} does not end in the name of a function or a variable, as {example} does.")
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    found = _import_file(Path(place).expanduser()) if place.endswith(".py") else _import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            known = [
                each for each, value in getattr(found, "__dict__", {}).items() if _could_be_target(each, value, found)
            ]
            raise ValueError(
                f"{place} has no {name!r}. It has {words.listed(known) or 'no function, loader or dataset'}. "
                "What is made under `if __name__ == '__main__'` or inside a function cannot be reached."
            )
        found = getattr(found, part)
    return found


def _could_be_target(name: str, value: Any, module: Any) -> bool:
    own = getattr(value, "__module__", None) == getattr(module, "__name__", "")
    is_data = isinstance(value, DataLoader | Dataset | list)
    return not name.startswith("_") and (own or is_data)


def _import_module(name: str) -> ModuleType:
    try:
        with _users_code(f"Importing {name}"):
            return importlib.import_module(name)
    except UsersCodeFailed as failed:
        if isinstance(failed.__cause__, ModuleNotFoundError) and f"{name}.".startswith(f"{failed.__cause__.name}."):
            raise ValueError(f"There is no module {name!r}. Run this in its folder, or write file.py:name.") from None
        raise


def _import_file(given: Path) -> ModuleType:
    """Import a file under the name that `import` would give it, so that relative imports and spawned workers work."""
    if not given.is_file():
        raise FileNotFoundError(f"There is no file {given}.")
    path = given.resolve()
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    name = ".".join([*(folder.name for folder in reversed(packages)), path.stem])
    sys.path[:0] = [str(path.parents[len(packages)]), str(path.parent)]
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    name = f"_checked_{path.stem}" if name in sys.modules else name  # such as the user's own code.py
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _users_code(f"Importing {given}"):
        spec.loader.exec_module(module)
    return module


def called_if_factory(found: Any, reference: str) -> Any:
    if isinstance(found, type) or (
        callable(found) and not hasattr(found, "__getitem__") and not hasattr(found, "__iter__")
    ):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise TypeError(f"{reference} needs arguments ({error}). Name a function that supplies them.") from None
        with _users_code(f"Calling {reference}"):
            found = found()
    inside = list(found.values()) if type(found) is dict else found if type(found) in (list, tuple) else []
    if any(isinstance(item, DataLoader | Dataset) for item in inside[:10]):
        raise TypeError(f"{reference} gives a {type(found).__name__} of loaders or datasets. Name just one of them.")
    return found


@contextlib.contextmanager
def _users_code(action: str) -> Iterator[None]:
    """A script that parses its arguments does not see ours, and one that exits does not choose our exit code."""
    argv, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    except (Exception, SystemExit) as error:
        raise UsersCodeFailed(f"{action} raised {type(error).__name__}, so nothing was checked.") from error
    finally:
        sys.argv = argv


def show_traceback(error: BaseException) -> None:
    shown = traceback.TracebackException.from_exception(error)
    ours = (__file__, importlib.__file__, "<frozen")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
    print(printable("".join(shown.format())), end="", file=sys.stderr)
