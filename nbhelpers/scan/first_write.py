"""Reads one sample of a dataset that writes twice, to learn where the rest can be read and whether all must be."""

from typing import Any, NamedTuple

from nbhelpers.loaders.resources import contents, reachable
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.process import files
from nbhelpers.scan.reader import Key, Reader, attempt


class FirstWrite(NamedTuple):
    keeps_state: bool = True
    """Whether reading leaves something in the process, such as an open file or a counter, which a child would lose."""
    hits_differ: bool = False
    """Whether a sample from the cache and a fresh one make another batch together than each does alone."""


def first_write(reader: Reader, key: Key) -> FirstWrite:
    before = _state_of(reader.spec.dataset)
    (miss, fault), (hit, later_fault) = reader.read(key), reader.read(key)
    keeps_state = _state_of(reader.spec.dataset) != before
    if fault or later_fault or not reader.spec.setup.batched or _kinds_in(miss) == _kinds_in(hit):
        return FirstWrite(keeps_state)
    mixed, alone = (
        [reader.collate(list(pair)) for pair in pairs]
        for pairs in ([(miss, hit), (hit, miss)], [(miss, miss), (hit, hit)])
    )
    kinds = [None if fault else [dtype for _, dtype in _kinds_in(batch)] for batch, fault in (*mixed, *alone)]
    return FirstWrite(keeps_state, hits_differ=any(each != kinds[0] for each in kinds))


def _kinds_in(value: Any) -> list[tuple[str, str]]:
    return [(part.form.type, part.form.dtype) for part in attempt(anatomy_of, value)[0] or ()]


def _state_of(dataset: Any) -> Any:
    held = list(reachable(dataset))
    sizes = [(path, type(each), len(each) if type(each) in (list, dict, set) else 0) for path, each in held]
    counters = [inner for _, each in held for _, inner in contents(each) if type(inner) is int]
    return sizes, counters, files.open_paths()
