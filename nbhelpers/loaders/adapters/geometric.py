"""PyTorch Geometric's graphs. Its loaders are subclasses of torch's, and need nothing more."""

from typing import Any

from nbhelpers.loaders.adapters.base import Adapter
from nbhelpers.loaders.resources import is_instance


class Geometric(Adapter):
    def named_fields(self, value: Any) -> dict[str, Any]:
        if not is_instance(value, "torch_geometric", "BaseData"):
            return {}
        # A heterogeneous graph names an edge type by a tuple.
        return {"__".join(key) if isinstance(key, tuple) else key: held for key, held in value.to_dict().items()}
