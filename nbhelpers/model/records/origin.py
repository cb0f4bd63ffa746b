"""Where a sample comes from."""

from dataclasses import dataclass
from typing import Any

from nbhelpers.model import words

FILES_SHOWN = 4


@dataclass(frozen=True)
class Origin:
    """An index followed through `Subset` and `ConcatDataset`, with what identifies the sample."""

    hops: tuple[tuple[str, Any], ...]
    """(dataset, index) from the loader's dataset inwards."""
    path: str = ""
    """The file that the sample was seen to read, or the folder of its slices. Of a culprit's several files, the one at
    fault, and empty if that is not known."""
    names: tuple[tuple[str, str], ...] = ()
    """(field, value) of the sample's identifying fields."""
    files: tuple[str, ...] = ()
    """All of the sample's files."""
    inferred: bool = False
    """Whether `path` was inferred, as from a list that the dataset holds, and not observed."""

    def __str__(self) -> str:
        route = " -> ".join(f"{dataset}[{index!r}]" for dataset, index in self.hops)
        noun = "file" if self.path in self.files or len(self.files) < 2 else "folder"
        files = f"{noun} {self.path}" if self.path else self.files and f"reads {words.listed(self.files, FILES_SHOWN)}"
        named = [f"{field} {value}" for field, value in self.names]
        return ", ".join(filter(None, [route, f"{'probably ' * self.inferred}{files}" if files else "", *named]))
