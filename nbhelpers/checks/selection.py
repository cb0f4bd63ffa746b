"""Turns `select=` and `ignore=` into the names of the checks to leave out."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from nbhelpers.checks.base import Check


def left_out(checks: Mapping[str, Check], select: Any, ignore: Any) -> dict[str, str]:
    """By name, why each is left out. A check's name outweighs its kind, and else `ignore` outweighs `select`."""
    known = {*checks, *(kind for check in checks.values() for kind in check.kinds), "custom"}
    selected, ignored = _names("select", select, known), _names("ignore", ignore, known)
    if select is not None and not selected:
        raise ValueError("select= is empty, so nothing would be checked. Name a check or a kind, or leave it out.")
    reasons = {}
    for name, check in checks.items():
        if name in ignored or (name not in selected and check.kinds and ignored.issuperset(check.kinds)):
            reasons[name] = "It is left out by ignore=."
        elif select is not None and selected.isdisjoint({name, *check.kinds}):
            reasons[name] = "It is left out by select=."
    return reasons


def nearest(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name, sorted(known), 1, cutoff=0)[0]


def _names(option: str, given: Any, known: set[str]) -> set[str]:
    names = [] if given is None else list(given) if isinstance(given, Iterable) and type(given) is not str else [given]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{option} takes the names of checks or kinds, as in {option}=['copies'], not {name!r}.")
        if name not in known:
            raise ValueError(
                f"{option} has {name!r}, which is no check and no kind. Did you mean {nearest(name, known)!r}? "
                "report.checks lists the checks."
            )
    return set(names)
