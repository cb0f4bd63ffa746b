"""Keeps the result of a long search for as long as its scans live, since several checks and stages need the same."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from nbhelpers.checks.evidence import Evidence
from nbhelpers.scan.table import Scan

T = TypeVar("T")
_RESULTS: WeakKeyDictionary[Scan, WeakKeyDictionary[Scan, dict[Hashable, Any]]] = WeakKeyDictionary()


def remembered(search: Callable[[], T], evidence: Evidence, other: Evidence, *key: Hashable) -> T:
    """The result must not refer to a scan. Only a finished scan is searched, since another still changes."""
    evidence.require(evidence.scan.finished, "The scan did not finish.")
    known = _RESULTS.setdefault(evidence.scan, WeakKeyDictionary()).setdefault(other.scan, {})
    if key not in known:
        known[key] = search()
    return known[key]
