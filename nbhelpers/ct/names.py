"""Match the names that people give to scans, in a table or on a mask file, with the scans' paths."""

import re
import unicodedata
from collections.abc import Iterator

from nbhelpers.ct.discover import without_suffix

Key = tuple[str, ...]

_MASK = "(?:masks?|segs?|segmentations?|labels?|gt)(?:tr|ts)?"
_IMAGE = "(?:images?|imaging|imgs?|volumes?|scans?|ct|0000)(?:tr|ts)?"


def _at_either_end(word: str) -> re.Pattern[str]:
    return re.compile(f"^{word}(?:[-_. ]|$)|[-_. ]{word}$")


_MASK_WORD, _ROLE_WORD = _at_either_end(_MASK), _at_either_end(f"(?:{_MASK}|{_IMAGE})")


def exact_key_of(name: object) -> Key:
    """The folders and the file name in a path, without the file's extension."""
    text = without_suffix(unicodedata.normalize("NFKC", str(name)).strip())
    parts = (part.strip() for part in re.split(r"[/\\]", text))
    return tuple(part for part in parts if part not in ("", "."))


def key_of(name: object) -> Key:
    """The same, without what typing or a spreadsheet changes: letter case and leading zeros."""
    return tuple(part.lstrip("0") or "0" if part.isdecimal() else part.casefold() for part in exact_key_of(name))


def aliases(key: Key) -> Iterator[Key]:
    """What a scan may be called, most exact first: any run of the folders and the name on its path."""
    for length in range(len(key), 0, -1):
        for start in range(len(key) - length, -1, -1):
            yield key[start : start + length]


def is_mask_name(key: Key) -> bool:
    return any(_MASK_WORD.search(part) for part in key)


def subject_of(key: Key) -> Key:
    """What an image's and its mask's names share: `case1` for `images/case1_0000` and for `case1/segmentation`."""
    return key_of("/".join(_ROLE_WORD.sub("", part) for part in key))
