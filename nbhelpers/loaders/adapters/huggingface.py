"""Hugging Face's datasets. They go into torch's own DataLoader, so only their tables need an adapter."""

from typing import Any

from nbhelpers.loaders.adapters.base import Adapter, is_instance
from nbhelpers.loaders.keys import IDENTIFIER


class HuggingFace(Adapter):
    def is_table(self, store: Any) -> bool:
        return is_instance(store, "datasets", "Dataset")

    def row_of(self, table: Any, index: int) -> dict[str, Any]:
        row = table.with_format("arrow")[index]  # in this format, nothing is decoded
        return {
            column.name: row[column.name][0].as_py()
            for column in row.schema
            if IDENTIFIER.search(column.name) or "path: string" in str(column.type)
        }
