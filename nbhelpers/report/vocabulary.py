"""The words that a shared report may hold: those of nbhelpers itself, of torch and Python, and of common errors."""

import builtins
import errno
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

_OF_ERRORS = """
abort aborted absent accepted access acceptable allocate allocated allocation allowed ambiguous append argument ascii
assertion assign assignment associated attempt attempted attribute available backend bounds broadcast broadcasting
callable casted checksum codec compatible compressed concatenate concatenation concatenated configuration continuation
conversion convert convertible corrupt corrupted corruption crc decode decoded decoding decompress decompression
defined denied desired determine dimension dimensional dimensionality dimensions directory divide division download
encode encoded encountered entry exceeded exceeds exhausted expect expected expecting expects extract greater
identify illegal implemented incompatible incomplete inconsistent incorrect indexer inhomogeneous initialized
insufficient integers invalid iterable keyword literal magic malformed marker mismatch mismatched multiplied
necessary numeric object operand operands operation overflow parse parsing permission pickled positional premature
prematurely processed proposed provided randrange received recognised recognized recursion refused reshape resizable
resize requested required roi sequence singleton slices specified subscriptable supported syntax timed token trailing
truncated truncation undefined unexpected unexpectedly unhashable unidentified unpack unpickling unreadable
unrecognized unsupported unable valid zip boundaries cowardly currently increasing putting rates serializing
"""


class Vocabulary(NamedTuple):
    words: frozenset[str]
    """Also with the capital that starts a sentence."""
    names: frozenset[str]
    """Those that have a capital within a sentence too, such as Subset and Python."""
    with_slash: frozenset[str]
    """Such as try/except."""


@cache
def vocabulary() -> Vocabulary:
    """It is read from the package's source, so that a new check's wording needs no entry here."""
    package = Path(__file__).parent.parent
    files = (path for path in package.rglob("*.py") if "examples" not in path.relative_to(package).parts)
    source = "\n".join(path.read_text(encoding="utf-8") for path in files)
    names = {*dir(builtins), *dir(torch), *dir(torch.nn), *dir(torch.nn.functional), *dir(torch.Tensor)}
    text = " ".join([source, _OF_ERRORS, *map(os.strerror, errno.errorcode)])
    of_torch = " ".join(
        path.read_text(encoding="utf-8") for path in Path(torch.utils.data.__file__).parent.glob("_utils/*.py")
    )
    words = frozenset(re.findall(r"\b[A-Za-z_]+\b", text) + re.findall(r"\b[a-z]+\b", of_torch)) | names
    within = re.findall(r"(?:[a-z,] |\w\.|[(\[=`])([A-Z][a-z]+)\b", source)
    return Vocabulary(
        words, frozenset([*within, "Tensors"]) | names, frozenset(re.findall(r"(?<= )\w+/\w+(?= )|/dev/\w+", source))
    )
