"""Join names with scans on one part of the scans' paths, the same for every name.

Matching each name wherever it fits would give `007/2/ct.nii` the label of patient 2.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbhelpers.ct.names import Key, exact_key_of, key_of
from nbhelpers.ct.stored import listed

_REMEDY = "Write each scan's path below the folder of scans in place of these names."


@dataclass(frozen=True)
class Join:
    """How a list of names fits one part of the paths."""

    level: int
    """Which part. From 0 up, the names start at that folder; from -1 down, they end at that part from the end."""
    scans: dict[int, Key]
    """For each scan that is named, by its index, the longest name that fits."""
    places: dict[Key, set[Key]]
    """For each name that fits, the folders or files that it fits."""

    @property
    def unique_names(self) -> int:
        return sum(len(places) == 1 for places in self.places.values())

    @property
    def strength(self) -> tuple[int, int, int]:
        return self.unique_names, len(self.places), len(self.scans)

    def fits_as_well_as(self, best: "Join") -> bool:
        covers_more = len(self.scans) > len(best.scans) and 2 * self.unique_names >= best.unique_names
        return covers_more or self.strength[:2] == best.strength[:2]

    @property
    def by_number(self) -> bool:
        """Whether all its names are numbers, which may fit a numbered folder by accident."""
        return all(map(_is_number, self.places))


class ScanNames:
    """The scans that a name can mean. A patient's folder means every scan in it."""

    def __init__(self, names: list[str], root: Path) -> None:
        self.names = names
        # Letter case and leading zeros are ignored, unless they are all that tells two folders or files apart.
        exact = {key[:end] for key in map(exact_key_of, names) for end in range(1, len(key) + 1)}
        self._key_of = key_of if len({key_of("/".join(key)) for key in exact}) == len(exact) else exact_key_of
        self._root = self._key_of(root.name)
        self._keys = [self._key_of(name) for name in names]
        self._parts: dict[Key, list[tuple[int, int]]] = defaultdict(list)
        for index, key in enumerate(self._keys):
            for start in range(len(key)):
                for stop in range(start + 1, len(key) + 1):
                    self._parts[key[start:stop]].append((index, start))
        self._resolved: dict[str, Key | None] = {}

    def resolve(self, name: object) -> Key | None:
        """The name as a key, if it is any part of any scan's path."""
        text = str(name)
        if text not in self._resolved:
            key, whole = self._key_of(text), self._key_of(_as_whole_number(text))
            # A path may start above the folder of scans.
            tails = (key[k + 1 :] for k in range(len(key)) if key[k : k + 1] == self._root)
            self._resolved[text] = next((each for each in (key, whole, *tails) if each in self._parts), None)
        return self._resolved[text]

    def joins(self, names: Iterable[object]) -> list[Join]:
        """A join for each part of the paths that any of the names fits, the best first."""
        joins: dict[int, Join] = {}
        for name in sorted({key for key in map(self.resolve, names) if key}, key=lambda key: (len(key), key)):
            for index, start in self._parts[name]:
                path, stop = self._keys[index], start + len(name)
                for level in (start, stop - len(path) - 1):
                    join = joins.setdefault(level, Join(level, {}, defaultdict(set)))
                    join.scans[index] = name
                    join.places[name].add(path[:stop])
        return sorted(joins.values(), key=lambda join: (join.strength, -abs(join.level)), reverse=True)

    def join(self, names: Sequence[object], source: object) -> Join:
        """The best join. It raises ValueError if there is none, or if another would fit as well."""
        joins = self.joins(names)
        if not joins:
            raise ValueError(f"No name in {source} matches a scan. The scans are called {listed(self.names)}.")
        best = joins[0]
        for doubt in self._doubts(best, joins[1:], names):
            raise ValueError(f"{source} is ambiguous: {doubt}. {_REMEDY}")
        return best

    def assign(self, pairs: Iterable[tuple[Any, Any]], source: object) -> tuple[dict[int, Any], list[str]]:
        """Each scan's value by its index, and the names that mean no scan."""
        pairs = list(pairs)
        join = self.join([name for name, _ in pairs], source)
        unused = [str(name) for name, _ in pairs if self.resolve(name) not in join.places]
        return self.values(join, pairs, source), unused

    def values(self, join: Join, pairs: Iterable[tuple[Any, Any]], source: object) -> dict[int, Any]:
        """Each scan's value by its index. It raises ValueError if one name has two values."""
        values: dict[Key | None, Any] = {}
        for name, value in pairs:
            key = self.resolve(name)
            if key in join.places and repr(values.setdefault(key, value)) != repr(value):
                raise ValueError(f"{source} gives {name!r} both {values[key]!r} and {value!r}. Keep one of them.")
        return {index: values[name] for index, name in join.scans.items() if name in values}

    def _doubts(self, best: Join, others: list[Join], names: Sequence[object]) -> Iterator[str]:
        for other in (other for other in others if other.fits_as_well_as(best)):
            for index, name in other.scans.items():
                if not _overlap(name, best.scans.get(index, name)):
                    one, another = ("/".join(join.scans[index]) for join in (best, other))
                    yield f"the scan {self.names[index]} could be {one!r} or {another!r}"
        for name, places in best.places.items():
            if _is_number(name) and len(places) > 1:
                scans = [self.names[index] for index in sorted(best.scans) if best.scans[index] == name]
                yield f"the number {name[0]} is in different folders, as in {listed(scans)}"
        if best.by_number:
            # Patient 2 may be the folder P002, while the folder that is called 2 is a series.
            numbers = {int(text) for text in map(str, names) if text.isdecimal()}
            firsts = {key[0] for key in self._keys if not key[0].isdecimal() and _number_in(key[0]) in numbers}
            for index, name in best.scans.items():
                first = self._keys[index][0]
                if len(firsts) >= len(best.places) and first in firsts and _number_in(first) != int(name[0]):
                    yield f"the scan {self.names[index]} could be number {name[0]} or number {_number_in(first)}"


def _as_whole_number(text: str) -> str:
    """Undo a number format on an id: pandas writes 7 as `7.0`, and a spreadsheet writes 1200 as `1,200`."""
    if re.fullmatch(r"[1-9]\d{0,2}([.,'\s]\d{3})+", text) and not re.fullmatch(r"\d+[.,]000", text):
        return re.sub(r"\D", "", text)
    return re.sub(r"^(\d+)[.,]00?$", r"\1", text)


def _is_number(name: Key) -> bool:
    return len(name) == 1 and name[0].isdecimal()


def _overlap(one: Key, other: Key) -> bool:
    """Whether two names are one, or a folder and a path through it."""
    return one == other or (len(one) != len(other) and not set(one).isdisjoint(other))


def _number_in(part: str) -> int | None:
    numbers = re.findall(r"\d+", part)
    return int(numbers[-1]) if numbers else None
