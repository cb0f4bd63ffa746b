"""Samples of different shapes."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from nbhelpers.examples.course.marking import Grader, Wrong, as_lists, call, equals, require, trying
from nbhelpers.examples.course.practice import practice_loader

_BATCH_SIZE = 16


def _pad_collate(function: Any) -> str:
    for rows in ([[4, 0, 6], [7]], [[5], [0, 2, 9, 0], [3, 0]], [[1, 2], [3, 4]]):
        result = call(function, [torch.tensor(row) for row in rows], on=f"the rows {rows}")
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        require(is_pair and all(map(torch.is_tensor, result)), "Return two tensors: tokens and mask.")
        tokens, mask = result
        width = max(map(len, rows))
        padded = torch.tensor([row + [0] * (width - len(row)) for row in rows])
        real = torch.tensor([[column < len(row) for column in range(width)] for row in rows])

        require(tokens.tolist() != padded.T.tolist(), "The tokens are transposed. Each sample should be a row.")
        require(tokens.tolist() == padded.tolist(), f"{rows} should give {padded.tolist()}, not {tokens.tolist()}.")
        require(tokens.dtype == padded.dtype, f"The tokens became {tokens.dtype}. Keep the dtype of the rows.")
        require(mask.shape == tokens.shape, "The mask should have the shape of the tokens, with one entry for each.")
        require(mask.tolist() != (~real).tolist(), "The mask is the wrong way round. True stands for a real token.")
        if mask.tolist() != real.tolist():
            from_values = mask.tolist() in ((padded != 0).tolist(), (padded == 0).tolist())
            require(not from_values, "A real token can be 0. Make the mask from the lengths, not the values.")
            raise Wrong(f"For {rows} the mask should be {real.tolist()}, not {mask.tolist()}.")
    return "The lengths tell where padding starts. The values cannot."


def _bucketed_loader(loader: Any) -> str:
    require(isinstance(loader, DataLoader), "Answer with a DataLoader.")
    with trying("an epoch", "Does the loader have a collate_fn that pads?"):
        batches = list(loader)
    require(batches, "The loader gives no batch. If its batch_sampler is a generator, make that a list.")
    is_table = all(torch.is_tensor(batch) and batch.ndim == 2 for batch in batches)
    require(is_table, "Each batch should be one padded tensor of shape (sentences, tokens), with no mask or lengths.")

    sentences = _without_padding(practice_loader("3.3").dataset)
    served = _without_padding(row for batch in batches for row in batch)
    if served != sentences:
        columns = _without_padding(column for batch in batches for column in batch.T)
        require(columns != sentences, "Each sentence is a column. Make it a row: pad_sequence has batch_first=True.")
        count = f"An epoch serves {served.total()} sentences, and there are {sentences.total()}."
        require(served.total() == sentences.total(), f"{count} Serve each one once.")
        tokens, wanted = (sum(map(len, each.elements())) for each in (served, sentences))
        require(tokens >= wanted, f"{wanted - tokens:,} tokens are missing. Serve every sentence whole.")
    require(served == sentences, "The rows are not the sentences. Serve each one once, and pad it with 0.")

    # Buckets may each end in a short batch, but small batches alone must not be what saves the padding.
    sizes = [len(batch) for batch in batches]
    held = f"The batches hold {np.mean(sizes):.3g} sentences on average, and at most {max(sizes)}."
    keeps_size = max(sizes) == _BATCH_SIZE and np.mean(sizes) >= 0.6 * _BATCH_SIZE
    require(keeps_size, f"{held} Keep the batch size at {_BATCH_SIZE}.")

    real = sum(map(len, served.elements()))
    waste = 1 - real / sum(batch.numel() for batch in batches)
    if waste >= 0.15:
        tight = all(batch.count_nonzero(dim=1).max() == batch.shape[1] for batch in batches)
        advice = "Put sentences of similar length together." if tight else "Pad a batch only to its own longest."
        raise Wrong(f"{waste:.0%} of the cells are padding. {advice}")
    require(list(loader), "A second epoch gives no batch. If the batch_sampler is a generator, make that a list.")
    return f"Only {waste:.0%} of the cells are padding, and nothing is lost."


def _without_padding(rows: Any) -> Counter[tuple[int, ...]]:
    return Counter(tuple(token for token in as_lists(row) if token) for row in rows)


GRADERS: dict[str, Grader] = {
    "3.1": equals(
        (12, 2),
        "The same sentences need a sixth of the padding.",
        "In each batch, every sentence is padded to the longest of that batch. Count only the added cells.",
        ((14, 14), "That pads to the longest of the whole dataset. Pad each batch to its own longest."),
        ((34, 24), "Those are all the cells. Count only the padding."),
        ((12, 0), "Sorted, the batches are (2, 3) and (8, 9). Each still needs a little padding."),
        ((2, 12), "Give the count for the original order first."),
    ),
    "3.2": _pad_collate,
    "3.3": _bucketed_loader,
}
