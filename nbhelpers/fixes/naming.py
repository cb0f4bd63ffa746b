"""Gives code to paste the name that the user has for the loader.

All such code is written for a variable named `loader`, and is renamed here. Otherwise the repair of a validation loader
would change the training loader.
"""

import ast
import contextlib
import itertools
import keyword
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders.adapters import is_loader
from nbhelpers.loaders.holders import items_in
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.watched import unwatched
from nbhelpers.process.faults import is_users_code

UNNAMED = "your_loader"
_ADDED: ContextVar[Mapping[str, Any] | None] = ContextVar("variables", default=None)


@contextlib.contextmanager
def with_variables(variables: Mapping[str, Any]) -> Iterator[None]:
    """Look here first, for a caller whose loader belongs to another module, as the command's does."""
    token = _ADDED.set(variables)
    try:
        yield
    finally:
        _ADDED.reset(token)


def name_of(loader: Any) -> str:
    """A variable, item or attribute of the caller's that holds this very loader, or else a name that is not in use."""
    scopes, loader = _scopes(), unwatched(loader)
    for places in (_variables, _members):
        for variable, name in (place for scope in scopes for place in places(scope, loader)):
            if not _is_ambiguous(variable, scopes):
                return name
    unused = (UNNAMED + f"_{number}" * (number > 1) for number in itertools.count(1))
    return next(name for name in unused if not any(name in scope for scope in scopes))


def renamed(code: str, name: str) -> str:
    """`code` with `name` for the variable `loader`. Strings, comments, attributes and keywords stay as they are."""
    if name == "loader":
        return code
    try:
        tree = ast.parse(code)
    except IndentationError:  # the first line of a loop
        tree = ast.parse(code + "\n pass")
    lines = code.encode().split(b"\n")  # ast counts columns in bytes
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "loader"]
    for node in sorted(uses, key=lambda node: -node.col_offset):
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = line[: node.col_offset] + name.encode() + line[node.end_col_offset :]
    hint = f"\n# Put the name of your DataLoader in place of {name}." * bool(uses and is_placeholder(name))
    return b"\n".join(lines).decode() + hint


def is_placeholder(name: str) -> bool:
    return name.rstrip("_0123456789") == UNNAMED


def _scopes() -> list[dict[str, Any]]:
    """The variables of the user's calls. Globals come first, since a cell is pasted beside them."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_users_code(frame.f_code.co_filename)]
    scopes = [dict(_ADDED.get() or {})]
    for frame in frames:
        variables = dict(frame.f_globals)
        # Of two names for one loader, prefer the one that the calling code uses.
        scopes.append({name: variables[name] for name in frame.f_code.co_names if name in variables} | variables)
    return scopes + [dict(frame.f_locals) for frame in frames if frame.f_locals is not frame.f_globals]


def _holds(value: Any, loader: Any) -> bool:
    # A lazy proxy may run code when isinstance asks for its class, so only a watched loader's kind is unwrapped.
    return value is loader or (issubclass(type(value), type(loader)) and unwatched(value) is loader)


def _is_ambiguous(variable: str, scopes: list[dict[str, Any]]) -> bool:
    """Whether the name also stands for another of its kind, as when a helper's argument is named like a global."""
    values = {id(unwatched(scope[variable])): scope[variable] for scope in scopes if variable in scope}
    kinds = [DataLoader if is_loader(value) else type(value) for value in values.values()]
    return len(set(kinds)) < len(kinds)


def _is_public(name: Any) -> bool:
    """IPython keeps earlier results in `_`, `_3` and `Out`."""
    if type(name) is not str or name.startswith("_") or name == "Out":
        return False
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))


def _variables(scope: dict[str, Any], loader: Any) -> Iterator[tuple[str, str]]:
    return ((name, name) for name, value in scope.items() if _holds(value, loader) and _is_public(name))


def _members(scope: dict[str, Any], loader: Any) -> Iterator[tuple[str, str]]:
    """(variable, expression) for what can be assigned to, as `loaders["val"]` and `self.val_loader` can."""
    for name, holder in scope.items():
        if not _is_public(name):
            continue
        if type(holder) in (list, dict):
            keys = (key for key, value in items_in(holder) if type(key) in (int, str) and _holds(value, loader))
            yield from ((name, f"{name}[{key!r}]") for key in keys)
        elif not issubclass(type(holder), type):
            yield from ((name, f"{name}.{key}") for key, _ in _variables(attributes(holder), loader))
