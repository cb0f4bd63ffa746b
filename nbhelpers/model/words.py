"""Small pieces of English that the messages share."""

from collections.abc import Sequence
from typing import Any

from nbhelpers.model.records import Field

LISTED = 8


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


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


def key(index: Any) -> str:
    text = repr(index)
    return text if len(text) <= 60 else text[:57] + "..."


def indices(items: Sequence[Any]) -> str:
    shown = [*map(key, items[:LISTED]), *items[LISTED:]]
    return ("index " if len(items) == 1 else "indices ") + listed(shown)


def number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def span(low: float, high: float) -> str:
    """A range of values; empty where there are none."""
    if low != low:
        return "holds NaN"
    return "" if low > high else number(low) if low == high else f"{number(low)} to {number(high)}"


def for_one(remedy: str) -> str:
    """Remedies are written for several samples."""
    for several, one in (
        ("these samples missed", "this sample missed"),
        ("these samples were", "this sample was"),
        ("or use another unit", "or uses another unit"),
        ("these samples", "this sample"),
        ("these indices", "this index"),
        ("If they are", "If it is"),
        ("so they must", "so it must"),
        ("skip them", "skip it"),
        ("drops them", "drops it"),
    ):
        remedy = remedy.replace(several, one)
    return remedy
