"""Small pieces of English that the messages share."""

from collections.abc import Iterable, Sequence, Sized
from typing import Any

from nbhelpers.model.records import Field

LISTED = 8


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _plural(noun)}"


def out_of(number: int, total: int, noun: str = "sample") -> str:
    """Such as "3 of 1,200 samples"."""
    return f"{number:,} of {count(total, noun)}"


def _plural(noun: str) -> str:
    return "indices" if noun == "index" else noun + ("es" if noun.endswith(("ch", "x")) else "s")


def named(field: Field) -> str:
    return "the sample" if field is None else f"field {field!r}"


def in_field(field: Field) -> str:
    """The end of a predicate. Empty where the sample has no fields."""
    return "" if field is None else f" in {named(field)}"


def and_more(first: str, total: int) -> str:
    return f"{first} and {total - 1:,} more" if total > 1 else first


def sentence(text: str) -> str:
    """With a capital and a full stop. The rest is left alone, since it may be the user's."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def listed(items: Sequence[Any], most: int = LISTED) -> str:
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(names: Iterable[Any], most: int = LISTED) -> str:
    return listed([*map(repr, names)], most)


def key(index: Any) -> str:
    text = repr(index)
    return text if len(text) <= 60 else text[:57] + "..."


def keys(items: Sequence[Any]) -> str:
    return listed([*map(key, items[:LISTED]), *items[LISTED:]])


def indices(items: Sequence[Any]) -> str:
    return ("index " if len(items) == 1 else "indices ") + keys(items)


def number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def span(low: float, high: float) -> str:
    """A range of values; empty where there are none."""
    if low != low:
        return "holds NaN"
    return "" if low > high else number(low) if low == high else f"{number(low)} to {number(high)}"


def these(items: Sized, noun: str = "sample") -> str:
    return f"this {noun}" if len(items) == 1 else f"these {_plural(noun)}"


def them(items: Sized) -> str:
    return "it" if len(items) == 1 else "them"


def skip(items: Sized, named_before: bool = False) -> str:
    """The remedy that many faults share, with its cost."""
    return f"skip {them(items) if named_before else these(items)}, which drops {them(items)} from training"
