"""The values in a failed line and in the loops around it. None of the user's functions is called to get them."""

import ast
import itertools
import linecache
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import TracebackType
from typing import Any

import torch

UNKNOWN = object()


class Call:
    """One entry of a traceback."""

    def __init__(self, entry: TracebackType) -> None:
        self.frame, self._entry = entry.tb_frame, entry
        self.function = self.frame.f_code.co_name
        self.variables = {**self.frame.f_globals, **self.frame.f_locals}
        self.in_torch = str(self.frame.f_globals.get("__name__")).partition(".")[0] == "torch"

    @property
    def named(self) -> list[Any]:
        """The variables that its code names. In a notebook, that leaves out those of other cells."""
        code = self.frame.f_code
        names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names)
        return [self.variables[name] for name in dict.fromkeys(names) if name in self.variables]

    @cached_property
    def _nodes(self) -> list[Any]:
        try:
            return list(ast.walk(ast.parse("".join(linecache.getlines(self.frame.f_code.co_filename)))))
        except (SyntaxError, ValueError):  # the file has changed since
            return []

    @cached_property
    def failed(self) -> ast.expr | None:
        """The expression that raised. None where the source is not at hand."""
        span = next(itertools.islice(self.frame.f_code.co_positions(), self._entry.tb_lasti // 2, None))
        ending = [
            node
            for node in self._nodes
            if isinstance(node, ast.Call | ast.Subscript | ast.BinOp)
            and (node.end_lineno, node.end_col_offset) == (span[1], span[3])
        ]
        return next((node for node in ending if node.col_offset == span[2]), ending[-1] if ending else None)

    @property
    def loops(self) -> list[ast.expr]:
        """What the loops around the failed line go over, innermost first."""
        line, found = self._entry.tb_lineno, []
        for node in self._nodes:
            if isinstance(node, ast.For) and node.lineno <= line <= (node.end_lineno or 0):
                found.append(node.iter)
            elif hasattr(node, "generators") and node.lineno <= line <= node.end_lineno:
                found += [generator.iter for generator in node.generators]
        return found[::-1]

    def value_of(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.variables.get(name, UNKNOWN)
            case ast.Attribute(owner, name) if (held := self.value_of(owner)) is not UNKNOWN:
                return getattr(held, name, UNKNOWN)
            case ast.Subscript(owner, key):
                return _item(self.value_of(owner), self.value_of(key))
            case ast.UnaryOp(ast.USub(), operand) if isinstance(number := self.value_of(operand), int):
                return -number
            case ast.BinOp(left, ast.Add(), right):
                terms = self.value_of(left), self.value_of(right)
                return sum(terms) if all(isinstance(term, int) for term in terms) else UNKNOWN
            case ast.Call(ast.Name("len"), [sized]) if isinstance(held := self.value_of(sized), list | tuple | dict):
                return len(held)
            case ast.Call(ast.Attribute(owner, "size"), [axis]) if torch.is_tensor(held := self.value_of(owner)):
                return _item(held.shape, self.value_of(axis))
        return UNKNOWN

    def values_in(self, node: ast.AST | None) -> Iterator[Any]:
        """The value of an expression or, where that is unknown, the values of its parts."""
        if node is not None and (value := self.value_of(node)) is not UNKNOWN:
            yield value
        elif node is not None:
            parts: Any = ast.iter_child_nodes(node)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):  # the x of x.long()
                parts = [node.func.value, *node.args, *node.keywords]
            for part in parts:
                yield from self.values_in(part)


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, Mapping) and isinstance(key, str | int) and key in container:
        return container[key]
    is_there = isinstance(container, list | tuple) and isinstance(key, int) and -len(container) <= key < len(container)
    return container[key] if is_there else UNKNOWN


def calls_of(error: BaseException) -> list[Call]:
    """Innermost first."""
    calls, entry = [], error.__traceback__
    while entry is not None:
        calls.append(Call(entry))
        entry = entry.tb_next
    return calls[::-1]
