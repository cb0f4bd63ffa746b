"""Reprs that can be pasted as code."""

import inspect
import math
from typing import Any


def call(owner: object, *arguments: str, **options: Any) -> str:
    """`Name(arguments, option=value)`, without the options that have their default."""
    kind = next(kind for kind in type(owner).__mro__ if not kind.__name__.startswith("_"))
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    given = [f"{name}={literal(value)}" for name, value in options.items() if value != parameters[name].default]
    return f"{kind.__name__}({', '.join([*arguments, *given])})"


def literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__ if value.__name__.isidentifier() else "function"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    return repr(value)
