"""How long the texts are in their batches, and how much of them is padding and targets."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, Texts, has_texts, texts_in
from nbhelpers.model.records import Field


def _texts(evidence: Evidence) -> Texts | None:
    return texts_in(evidence) if has_texts(evidence) and not evidence.scan.failed_measures else None


def _parts(texts: Texts) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each with the whole that it is a share of. Sequence-to-sequence labels have places of their own."""
    parts = {"padding": (texts["width"] - texts["length"], texts["width"])} if texts.names.ids else {}
    if texts.task is not Task.UNLABELLED:
        parts["targets"] = texts.targets, texts["label_width"]
    return parts


def measurements(evidence: Evidence) -> Iterator[tuple[str, np.ndarray]]:
    if not (texts := _texts(evidence)) or not (known := texts.rows >= 0).any():
        return

    def mean_by_row(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total, weight = (np.bincount(texts.rows[known], a[known], len(evidence.scan.state)) for a in (values, weights))
        return total / np.where(weight > 0, weight, np.nan)

    if texts.names.ids:
        yield "tokens without padding", mean_by_row(texts["length"], np.ones(len(texts)))
    for name, (part, whole) in _parts(texts).items():
        yield f"share of {name} in the batch, %", (100 * mean_by_row(part, whole)).round(1)


def shares(evidence: Evidence, field: Field) -> dict[str, float]:
    if not (texts := _texts(evidence)):
        return {}
    # A collate function may give the ids another name than the samples do.
    candidates = texts.names.ids, "prompt_ids", *evidence.roles
    if field != next((name for name in candidates if name in evidence.roles), None):
        return {}
    return {name: float(f"{part.sum() / max(whole.sum(), 1):.3g}") for name, (part, whole) in _parts(texts).items()}
