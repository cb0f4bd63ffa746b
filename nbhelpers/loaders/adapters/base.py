"""What a family of loaders can say about itself. An adapter overrides only the methods that its family needs."""

from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.torch_internals import Epoch

SpecOf = Callable[[Any], LoaderSpec]
NarrowSampler = Callable[[Any, Any], Any]
"""From a sampler and its dataset to a sampler that leaves the unwanted keys out."""


class Adapter:
    """Loaders are peeled from the outside in, by the first adapter in the list that matches, then by the next.

    Importing an adapter imports no library: whoever holds one of its loaders has imported it already.
    """

    nests = False
    """Whether it may apply again to the loader inside."""

    def matches(self, loader: Any) -> bool:
        """Whether the methods from here to `failed_epoch` apply to this loader."""
        return False

    def unwrap(self, loader: Any) -> Any:
        """The loader inside a wrapper, or a torch DataLoader that serves the same batches. It reads nothing."""
        return loader

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        """How to read an epoch. `spec_of` gives the answer of the remaining adapters for any loader."""
        return spec_of(self.unwrap(loader))

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        """The reverse of `unwrap`: a loader like `loader` around `rebuilt`, a changed copy of what it held.

        Raises ValueError, with the reason as half a sentence, if that cannot be done faithfully.
        """
        return rebuilt

    def leave_out(self, loader: Any, narrow: NarrowSampler) -> dict[str, Any] | None:
        """DataLoader arguments that leave samples out, where narrowing the loader's own sampler would not."""
        return None

    def serve(self, loader: Any, batch: Any) -> Any:
        """What the loop gets from `loader` when the loader inside yields `batch`."""
        return batch

    def runs(self, loader: Any, epoch: Epoch) -> bool:
        """Whether this epoch, found on one of torch's iterators, is one of `loader`."""
        known = vars(loader) if issubclass(type(loader), DataLoader) else {}
        sources = known.get("batch_sampler"), known.get("sampler")
        return known.get("dataset") is epoch.dataset and any(source is epoch.source for source in sources)

    def failed_epoch(self, loader: Any, epoch: Epoch) -> Epoch:
        """What torch's iterator knows of the epoch, corrected to the batches and keys of `unwrap(loader)`."""
        return epoch

    def is_part_of_loop(self, wrapper: Any) -> bool:
        """Whether a training loop put this around the user's loader, so that `why` should look inside it."""
        return False

    # Objects with several loaders.

    def members(self, target: Any) -> dict[str, Any]:
        """The loaders by the expression that leads to each, such as `.train`. Empty for any other object."""
        return {}

    def with_member(self, target: Any, old: Any, new: Any, name: str) -> Any:
        """What to use in place of `target` once its member `name` has been repaired."""
        raise NotImplementedError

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

    def named_fields(self, value: Any) -> dict[str, Any]:
        """The fields of a sample that does not keep them as plain attributes. Empty for any other value."""
        return {}

    def is_metadata(self, field: str) -> bool:
        """Whether the field describes the data, so that its values are not to be judged."""
        return False


def reads_ahead(loader: Any) -> bool:
    """Whether this wrapper fetches the next batch before it hands one over."""
    return is_instance(loader, "accelerate", "DataLoaderAdapter") or is_instance(loader, "timm", "PrefetchLoader")
