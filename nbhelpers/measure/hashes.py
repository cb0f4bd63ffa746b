"""The one way to a hash of an array, a text, or a sample."""

from typing import Any

import numpy as np
import xxhash

from nbhelpers.measure.forms import TEXTS, numbers_of, walk
from nbhelpers.model.records import Field


def digest(data: np.ndarray | bytes | str, seed: int = 0) -> int:
    """64 bits, and the same in every process."""
    if isinstance(data, np.ndarray):
        return xxhash.xxh3_64_intdigest(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data, seed)
    return xxhash.xxh3_64_intdigest(data.encode(errors="surrogatepass") if isinstance(data, str) else data, seed)


def digest_of_each(stacked: np.ndarray) -> np.ndarray:
    """The `digest` of each array along the first axis, several times more quickly."""
    rows = np.ascontiguousarray(stacked).reshape(len(stacked), -1)
    as_bytes = rows.view(f"V{rows[0].nbytes}")[:, 0].tolist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, as_bytes), np.uint64, len(rows))


def digests_of(root: Any) -> dict[Field, int]:
    """Of each leaf. Objects that cannot be looked into are left out."""
    digests: dict[Field, int] = {}
    for part, value in walk(root):
        if (numbers := numbers_of(value, part.form)) is not None:
            digests[part.field] = digest(numbers)
        elif part.form.family in (*TEXTS, "none") or part.form.dtype:
            digests[part.field] = digest(ascii(value))
    return digests
