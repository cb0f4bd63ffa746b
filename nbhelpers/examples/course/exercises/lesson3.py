"""Samples of different shapes."""

from collections import Counter
from random import Random
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_lists,
    as_pair,
    equals,
    raised,
    require,
)
from nbhelpers.examples.course.practice import practice_loader

_BATCH_SIZE = 16


class PadCollate(FunctionExercise):
    takeaway = "The lengths tell where padding starts. The values cannot."

    def solution(self, rows: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        tokens = pad_sequence(rows, batch_first=True)
        return tokens, torch.arange(tokens.shape[1]) < torch.tensor([[len(row)] for row in rows])

    def draw(self, random: Random, size: int) -> Inputs:
        lengths = [random.randint(1, 1 + size) for _ in range(random.randint(2, 2 + size // 2))]
        return {"rows": [torch.tensor(integers(random, 0, 5, length)) for length in lengths]}

    def judge(self, got: Any, wanted: tuple[torch.Tensor, torch.Tensor], rows: list[torch.Tensor]) -> None:
        (tokens, mask), (padded, real) = as_pair(got, "Return two tensors: tokens and mask."), wanted
        require(torch.is_tensor(tokens) and torch.is_tensor(mask), "Return two tensors: tokens and mask.")
        if tokens.tolist() != padded.tolist():
            require(tokens.tolist() != padded.T.tolist(), "The tokens are transposed. Each sample should be a row.")
            raise Wrong("Pad each row at its end with 0, up to the longest row of the batch.")
        require(tokens.dtype == padded.dtype, f"The tokens became {tokens.dtype}. Keep the dtype of the rows.")
        require(mask.shape == tokens.shape, "The mask should have the shape of the tokens, with one entry for each.")
        if mask.tolist() != real.tolist():
            from_values = mask.tolist() == (padded != 0).tolist()
            require(not from_values, "A real token can be 0. Make the mask from the lengths, not the values.")
            require(mask.tolist() != (~real).tolist(), "The mask is the wrong way round. True stands for a real token.")
            raise Wrong("Row by row, the mask is True for as many tokens as that row had, and then False.")


def _bucketed_loader(loader: Any) -> str:
    require(isinstance(loader, DataLoader), "Answer with a DataLoader.")
    try:
        batches = list(loader)
    except Exception as error:
        raise Wrong(f"An epoch {raised(error)} Does the loader have a collate_fn that pads?") from error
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
    "3.2": PadCollate(),
    "3.3": _bucketed_loader,
}
