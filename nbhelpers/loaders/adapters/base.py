"""What a family of loaders can say about itself. An adapter overrides only the methods that its family needs."""

from collections.abc import Callable
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec

SpecOf = Callable[[Any], LoaderSpec]
NarrowSampler = Callable[[Any, Any], Any]
"""From a sampler and its dataset to a sampler that leaves the unwanted keys out."""


class Adapter:
    """Loaders are peeled from the outside in, by the first adapter in the list that matches, then by the next.

    Adapters never import their library: whoever holds one of its loaders has imported it already.
    """

    def matches(self, loader: Any) -> bool:
        """Whether the four methods below apply to this loader."""
        return False

    def unwrap(self, loader: Any) -> Any:
        """The loader inside a wrapper, or a torch DataLoader that serves the same batches. It reads nothing."""
        return loader

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        """How to read an epoch. `spec_of` gives the answer of the remaining adapters for any loader."""
        return spec_of(self.unwrap(loader))

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        """The reverse of `unwrap`: a loader like `loader` around `rebuilt`, a changed copy of what it held."""
        return rebuilt

    def leave_out(self, loader: Any, narrow: NarrowSampler) -> dict[str, Any] | None:
        """DataLoader arguments that leave samples out, where narrowing the loader's own sampler would not."""
        return None

    # The rest is about the library's datasets and samples, whichever loader serves them.

    def is_table(self, store: Any) -> bool:
        """Whether `row_of` can look into this dataset or attribute of a dataset."""
        return False

    def row_of(self, table: Any, index: int) -> dict[str, Any]:
        """The columns that may name a row's files, without opening a file or running a transform."""
        raise NotImplementedError

    def is_array(self, value: Any) -> bool:
        """Whether this is an array, with a `shape` and a `dtype`, that needs `to_numpy`."""
        return False

    def to_numpy(self, array: Any) -> Any:
        raise NotImplementedError

    def is_metadata(self, field: str) -> bool:
        """Whether the field describes the data, so that its values are not to be judged."""
        return False


def is_instance(value: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class of a package that may not be installed."""
    return any(kind.__name__ == name and kind.__module__.split(".")[0] == package for kind in value.__class__.__mro__)
