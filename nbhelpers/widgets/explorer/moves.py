"""The clicks, keys and typed entries that only move the cursor."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nbhelpers.model import words
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.listing import Listing

Move = Callable[[Cursor], Cursor]


class NoSuchPlace(Exception):
    """What was typed names no batch or sample. The message is for the user."""


def moved(cursor: Cursor, action: str, argument: str) -> Cursor:
    if action in _BY_NUMBER:
        return _BY_NUMBER[action](cursor, int(argument))
    try:
        return _BY_TEXT[action](cursor, argument)
    except LookupError as error:
        raise NoSuchPlace(error.args[0]) from None


def _at_typed_batch(cursor: Cursor, typed: str) -> Cursor:
    """Where there are ranks, the number counts the batches of the one on show."""
    results, number = cursor.results, _parsed(typed)
    if (rank := results.scan.rank_of(cursor.batch or 0)[0]) is None:
        return cursor.at_batch(results.batches.checked(number))
    own = results.scan.ranks[rank].batches
    if type(number) is not int or not 0 <= number < len(own):
        raise IndexError(f"Rank {rank} has no batch {words.key(number)}. Choose one from 0 to {len(own) - 1:,}.")
    if own[number] < 0:
        raise IndexError("The samples of that batch are those of another rank, and were read there.")
    return cursor.at_batch(own[number])


def _at_typed_index(cursor: Cursor, typed: str) -> Cursor:
    """The text itself is tried first, since a key may be a string that looks like a number."""
    row = cursor.results.plan.keys.row(typed)
    return cursor.at_row(cursor.results.samples.row_of(_parsed(typed)) if row is None else row)


def _parsed(typed: str) -> Any:
    if re.fullmatch(r"\d{1,3}(,\d{3}){1,5}|\d{1,18}", typed.strip()):  # as the page writes numbers
        return int(typed.replace(",", ""))
    try:
        return ast.literal_eval(typed.strip()[:1000])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return typed


_BY_NUMBER: dict[str, Callable[[Cursor, int], Cursor]] = {
    "batch": Cursor.at_batch,
    "row": Cursor.at_row,
    "page": Cursor.paged,
    "field": lambda cursor, number: replace(cursor, field=cursor.results.fields.names[number]),
    "finding": lambda cursor, number: cursor.listed(
        Listing.of_finding(cursor.results, cursor.results.findings[number])
    ),
    "first": lambda cursor, _: cursor.stepped(-cursor.results.batches.count),
    "previous": lambda cursor, _: cursor.stepped(-1),
    "next": lambda cursor, _: cursor.stepped(1),
    "last": lambda cursor, _: cursor.at_batch(cursor.results.batches.count - 1),
    "previous_failure": lambda cursor, _: cursor.to_bad_batch(-1),
    "next_failure": lambda cursor, _: cursor.to_bad_batch(1),
    "left": lambda cursor, _: cursor.stepped_in_table(-1) if cursor.listing else cursor.stepped(-1),
    "right": lambda cursor, _: cursor.stepped_in_table(1) if cursor.listing else cursor.stepped(1),
    "up": lambda cursor, _: cursor.stepped_in_table(-1),
    "down": lambda cursor, _: cursor.stepped_in_table(1),
}
_BY_TEXT: dict[str, Callable[[Cursor, str], Cursor]] = {
    "typed_batch": _at_typed_batch,
    "typed_index": _at_typed_index,
    "tab": lambda cursor, tab: cursor.listed(None if tab == "batches" else Listing.whole(cursor.results, tab)),
    "reverse": lambda cursor, _: cursor.listed(
        cursor.listing and replace(cursor.listing, descending=not cursor.listing.descending)
    ),
}
MOVES = {*_BY_NUMBER, *_BY_TEXT}
