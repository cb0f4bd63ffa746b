"""Why is my batch a list?"""

from typing import Any

import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from nbhelpers.examples.course.marking import Grader, as_tensor, call, close, equals, require


def _column_sums(function: Any) -> str:
    for rows, batch_size in ((5, 2), (9, 4)):
        table = torch.arange(3.0 * rows).reshape(rows, 3) * 1.25 - 4
        loader, what = DataLoader(TensorDataset(table), batch_size), f"{rows} rows in batches of {batch_size}"
        advice = "Each batch is a list of one tensor, and the last one may be short."
        sums = as_tensor(call(function, loader, on=what, advice=advice))
        require(sums.shape == (3,), f"Three columns should give shape (3,), not {tuple(sums.shape)}.")
        wrong = f"On {what}, it gives {sums.tolist()} and should give {table.sum(0).tolist()}."
        require(close(sums, table.sum(0)), f"{wrong} Start from zero, and add up every row of every batch.")
    return "One comma does it, with no dummy column."


def _as_rows(function: Any) -> str:
    for samples in ([[1, 2], [3, 4]], [[1, 2, 3], [4, 5, 6]], [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]], [[7, 8, 9]]):
        what, advice = f"the batch of the samples {samples}", "Each tensor in the list is a column."
        rows = as_tensor(call(function, default_collate(samples), on=what, advice=advice)).tolist()
        require(rows == samples, f"The samples {samples} came back as {rows}. {advice}")
    return "Better still, have the dataset return a tensor in the first place."


GRADERS: dict[str, Grader] = {
    "5.1": equals(
        [(8, 3), (8,)],
        "The list has one item for each field, whatever the batch size.",
        "There is one shape for each tensor given to TensorDataset, and each starts with the batch size.",
        ([(8, 3), (8, 1)], "One label is a single number with no axes. Stacking adds just one."),
        ([(8, 3), 8], "Nearly. In Python, (8) is just the number 8. A tuple of one item needs a comma."),
        ([(100, 3), (100,)], "Those are the shapes of the whole data. A batch holds 8 samples."),
        ([(3,), ()], "Those are the shapes in one sample. A batch has one more axis."),
    ),
    "5.2": _column_sums,
    "5.3": _as_rows,
}
