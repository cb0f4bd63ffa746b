"""Where a sample comes from."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Origin:
    """An index followed through `Subset` and `ConcatDataset`, with what identifies the sample."""

    hops: tuple[tuple[str, Any], ...]
    """(dataset, index) from the loader's dataset inwards."""
    path: str = ""
    names: tuple[tuple[str, str], ...] = ()
    """(field, value) of the sample's identifying fields."""

    def __str__(self) -> str:
        route = " -> ".join(f"{dataset}[{index!r}]" for dataset, index in self.hops)
        named = [f"{field} {value}" for field, value in self.names]
        return ", ".join(filter(None, [route, self.path and f"file {self.path}", *named]))
