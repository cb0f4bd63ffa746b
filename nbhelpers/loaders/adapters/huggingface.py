"""Hugging Face's datasets and trainers. Both use torch's own DataLoader, so only their tables need an adapter."""

from typing import Any, NamedTuple

from nbhelpers.loaders.adapters.base import Adapter
from nbhelpers.loaders.keys import IDENTIFIER
from nbhelpers.loaders.resources import is_instance
from nbhelpers.process.randomness import preserved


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


class TrainedModel(NamedTuple):
    """What a trainer's model does with tokens."""

    embeddings: int | None
    """How many ids it has an embedding for."""
    has_encoder: bool
    shifts_labels: bool
    """Whether it is a causal model, and the trainer leaves the loss to it."""


def is_trainer(target: Any) -> bool:
    return is_instance(target, "transformers", "Trainer")


def training_loader(trainer: Any) -> Any:
    # The accelerator lists each loader that it prepares, and saves their states in a checkpoint.
    prepared = getattr(trainer.accelerator, "_dataloaders", [])
    count = len(prepared)
    try:
        with preserved():
            return trainer.get_train_dataloader()
    finally:
        del prepared[count:]


def model_of(trainer: Any) -> TrainedModel:
    model = trainer.model
    try:
        embeddings = model.get_input_embeddings().num_embeddings
    except (AttributeError, NotImplementedError):  # any torch module can be trained
        embeddings = None
    is_causal = type(model).__name__.endswith(("ForCausalLM", "LMHeadModel"))
    has_own_loss = getattr(trainer, "compute_loss_func", None) or not trainer.compute_loss.__module__.startswith(
        ("transformers.", "trl.")
    )
    has_encoder = bool(getattr(getattr(model, "config", None), "is_encoder_decoder", False))
    return TrainedModel(embeddings, has_encoder, is_causal and not has_own_loss)
