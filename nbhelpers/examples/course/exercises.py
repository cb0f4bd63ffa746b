"""Checks for the lessons' exercises. Reading this file spoils them."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from nbhelpers.examples.course.marking import (
    Feedback,
    Marker,
    Unanswered,
    Wrong,
    call,
    close,
    equals,
    index_set,
    plain,
    require,
)
from nbhelpers.examples.course.mysteries import MYSTERIES
from nbhelpers.examples.course.practice import SMALL_SCAN, practice_loader
from nbhelpers.examples.phantom import head_phantom


def check(exercise: str, answer: Any) -> Feedback:
    """Mark the answer to an exercise such as "1.2". An error in the answer becomes feedback, and is not raised."""
    if exercise not in MARKERS:
        raise ValueError(f"There is no exercise {exercise!r}. Choose from {', '.join(MARKERS)}.")
    try:
        if any(part is ... for part in (answer if isinstance(answer, tuple) else [answer])):
            raise Unanswered
        return Feedback("Correct", MARKERS[exercise](answer))
    except Unanswered:
        return Feedback("Not answered yet", "Replace the three dots, and run the cell again.")
    except Wrong as nudge:
        return Feedback("Not yet", str(nudge))
    except Exception as error:
        return Feedback("Not yet", f"Trying your answer raised {type(error).__name__}: {error}")


def _bad_records(answer: Any) -> str:
    named, records, training = index_set(answer), {31, 85}, practice_loader("1.2").dataset
    inner = {record - 20 for record in records}
    outer = {training.indices.index(index) for index in inner}  # type: ignore[attr-defined]
    require(not named & outer, "That is an index of the loader's dataset. Follow it through the splits.")
    require(not named & inner, "You went through one Subset. There is another inside it.")
    require(named <= records, "You have named a healthy record. Compare each shape with the usual one.")
    require(named == records, "There are two bad records, and only one of them is empty.")
    return "An index means something only together with the dataset that it indexes."


def _is_usable(function: Any) -> str:
    head = head_phantom(0, SMALL_SCAN)
    require(call(function, head, SMALL_SCAN), "It rejects a healthy scan.")
    require(not call(function, head[:0], SMALL_SCAN), "It accepts a scan with no slices.")
    require(not call(function, head[:, :-1], SMALL_SCAN), "It accepts a scan that lacks a row. Compare every axis.")
    for value in (0, -1000):
        require(not call(function, np.full_like(head, value), SMALL_SCAN), f"It accepts a scan that is all {value}.")
    return "Run such a test where the data is made, and a fault cannot travel as far as the loader."


def _odd_ones(function: Any) -> str:
    for sizes, odd, nudge in (
        ([3, 3, 2, 3, 4], {2, 4}, "It should give [2, 4] for samples of sizes 3, 3, 2, 3, 4."),
        ([2, 3, 3, 3], {0}, "It goes wrong when the first sample is the odd one. Compare with the commonest shape."),
        ([5, 5], set(), "It should give [] when all shapes agree."),
    ):
        require(index_set(call(function, [torch.ones(size) for size in sizes])) == odd, nudge)
    return "These few lines solve most shape errors."


def _strict_collate(function: Any) -> str:
    batch = call(function, [{"x": 1, "y": 2}, {"y": 4, "x": 3}])
    collated = isinstance(batch, dict) and plain(batch.get("x")) == [1, 3]
    require(collated, "When the keys agree, return what default_collate returns.")
    for last in ({"x": 1, "y": 2, "z": 3}, {"x": 1}, {"x": 1, "z": 2}):
        try:
            function([{"x": 1, "y": 2}, {"x": 1, "y": 2}, last])
        except ValueError:
            continue
        except KeyError:
            pass
        raise Wrong(f"It should raise ValueError when two samples have keys x, y and a third has {', '.join(last)}.")
    return "A loud failure is better than a lost field."


def _pad_collate(function: Any) -> str:
    result = call(function, [torch.tensor([4, 0, 6]), torch.tensor([7])])
    require(isinstance(result, tuple | list) and len(result) == 2, "Return two tensors: tokens and mask.")
    tokens, mask = map(plain, result)
    require(tokens == [[4, 0, 6], [7, 0, 0]], f"[4, 0, 6] and [7] should give [[4, 0, 6], [7, 0, 0]], not {tokens}.")
    require(mask != [[1, 0, 1], [1, 0, 0]], "A real token can be 0. Make the mask from the lengths, not the values.")
    require(mask == [[1, 1, 1], [1, 0, 0]], "The mask should be True for real tokens and False for padding.")
    return "The lengths tell where padding starts. The values cannot."


def _thrifty_loader(loader: Any) -> str:
    require(isinstance(loader, DataLoader), "Answer with a DataLoader.")
    batches = list(loader)
    require(all(isinstance(batch, torch.Tensor) for batch in batches), "Each batch should be one padded tensor.")
    require(max(map(len, batches), default=0) == 16, "Keep the batch size at 16.")
    served = Counter(int(row.count_nonzero()) for batch in batches for row in batch)
    whole: Counter[int] = Counter(map(len, practice_loader("3.3").dataset))  # type: ignore[call-overload]
    require(served == whole, "Serve every sentence once and whole, padded with 0.")
    waste = 1 - sum(served.elements()) / sum(batch.numel() for batch in batches)
    require(waste < 0.15, f"{waste:.0%} of the cells are padding. Put sentences of similar length together.")
    return f"Only {waste:.0%} of the cells are padding, and nothing is lost."


def _cut_tile(function: Any) -> str:
    grid = torch.arange(48).reshape(4, 6, 2)
    for index, (top, left) in enumerate((top, left) for top in (0, 2) for left in (0, 2, 4)):
        tile = call(function, grid, index, 2)
        require(tuple(tile.shape) == (2, 2, 2), f"Tile {index} of a (4, 6, 2) grid should have shape (2, 2, 2).")
        where = f"Tile {index} of a (4, 6, 2) grid, with size 2, starts at row {top}, column {left}."
        require(close(tile, grid[top : top + 2, left : left + 2]), where)
    return "With a __len__, that is a whole tile dataset."


def _column_sums(function: Any) -> str:
    table = torch.arange(15.0).reshape(5, 3)
    sums = call(function, DataLoader(TensorDataset(table), batch_size=2))
    require(np.shape(sums) == (3,), f"Three columns should give shape (3,), not {tuple(np.shape(sums))}.")
    require(close(sums, table.sum(0)), "The shape is right, but the sums are not. Add up every batch.")
    return "One comma does it, with no dummy column."


def _as_rows(function: Any) -> str:
    for rows in ([[1, 2], [3, 4]], [[1, 2, 3], [4, 5, 6]]):
        got = plain(call(function, default_collate(rows)))
        require(got == rows, f"The samples {rows} came back as {got}. Each tensor in the list is a column.")
    return "Better still, have the dataset return a tensor in the first place."


def _to_hu(function: Any) -> str:
    stored = np.array([0, 1024, 40000], np.uint16)
    unsigned = "The stored values are unsigned, and HU can be negative. Convert them to float first."
    for slope, intercept in ((1, -1024), (2, -1000)):
        try:
            hu = np.asarray(call(function, stored.copy(), slope, intercept))
        except OverflowError:
            raise Wrong(unsigned) from None
        require(hu.dtype.kind != "u", unsigned)
        wanted = stored.astype(float) * slope + intercept
        require(close(hu, wanted), f"With {slope=} and {intercept=}, {plain(stored)} should give {plain(wanted)}.")
    return "Convert first, then multiply, then add."


def _window(function: Any) -> str:
    for width, level in ((80, 40), (1500, -600)):
        grey = np.asarray(call(function, level + width * np.array([-9, -0.5, 0, 0.5, 9]), width, level))
        require(grey.min() >= 0 and grey.max() <= 1, "Every result should lie from 0 to 1. Scale, then clip.")
        ends = "Level - width / 2 should give 0, the level 0.5, and level + width / 2 should give 1."
        require(close(grey, [0, 0, 0.5, 1, 1], tolerance=0.02), ends)
    return "A fixed window gives a tissue the same number in every scan."


def _has_gap(function: Any) -> str:
    for positions, gap, nudge in (
        ([0.0, 5.0, 10.0, 15.0], False, "It finds a gap among slices that are evenly 5 mm apart."),
        ([0.0, 1.0, 2.0, 4.0, 5.0], True, "It misses the gap in [0, 1, 2, 4, 5]."),
        ([0.0, 15.0, 5.0, 20.0, 10.0], False, "The positions may come in any order. Sort them."),
        ([0.0, 0.7, 1.401, 2.1], False, "Headers are rounded. Allow 10% either way."),
        ([0.0, 2.0, 3.0, 4.0, 5.0], True, "It misses a gap that comes first. Compare with the median step."),
    ):
        require(bool(call(function, positions)) == gap, nudge)
    return "Only the positions can show this. The array cannot."


def _share(function: Any) -> str:
    for count, workers in ((8, 2), (10, 3), (2, 4)):
        shares = [list(call(function, list(range(count)), worker, workers)) for worker in range(workers)]
        served, case = sorted(item for share in shares for item in share), f"With {count} items and {workers} workers"
        require(served == list(range(count)), f"{case} the shares are {shares}. Each item should be in exactly one.")
        require(max(map(len, shares)) - min(map(len, shares)) <= 1, f"{case} the shares {shares} are uneven.")
    return "Every item is served once, however many workers there are."


def _standardise(function: Any) -> str:
    image = torch.tensor([[1.0, 3.0], [5.0, 11.0]])
    result = call(function, given := image.clone())
    require(torch.equal(given, image), "It changes the image that it is given. Avoid -= and /=.")
    scaled = any(close(result, (image - 5) / image.std(correction=correction), 1e-2) for correction in (0, 1))
    require(scaled, "The result should have mean 0 and standard deviation 1.")
    require(close(call(function, torch.ones(2, 2)), torch.zeros(2, 2)), "A blank image should give zeros, not NaN.")
    return "It neither makes NaN nor alters the stored data."


MARKERS: dict[str, Marker] = {
    "1.1": equals(
        (12, 18),
        "The batch and position moved, but the index did not. Write down indices.",
        "How many whole batches of 32 come before index 402, and how many samples are left over?",
        ((13, 19), "Batches and positions count from 0."),
        ((13, 18), "Batches count from 0."),
        ((6, 20), "That is where record 212 would be with no split. The loader counts indices."),
    ),
    "1.2": _bad_records,
    "1.3": _is_usable,
    "2.1": equals(
        [[15, 10], [13, 13]],
        "The sampler alone decides what is read, how often, and in what order.",
        "Cut the sampler's indices into pairs, then look each one up in the dataset.",
        ([[5, 0], [3, 3]], "Those are the indices. A batch holds what the dataset returns for them."),
        ([[15, 10], [13, 13], [11]], "What does drop_last do with a short final batch?"),
    ),
    "2.2": _odd_ones,
    "2.3": _strict_collate,
    "3.1": equals(
        (12, 2),
        "The same sentences need a sixth of the padding.",
        "In each batch, every sentence is padded to the longest of that batch. Count only the added cells.",
        ((14, 14), "That pads to the longest of the whole dataset. Pad each batch to its own longest."),
        ((34, 24), "Those are all the cells. Count only the padding."),
    ),
    "3.2": _pad_collate,
    "3.3": _thrifty_loader,
    "4.1": equals(
        (8, (4, 128, 256, 2)),
        "A tile keeps every axis of the grid, and the loader adds one in front.",
        "Count the tiles down and across. A batch is (tiles, rows, columns, channels).",
        ((32, (4, 128, 256, 2)), "There are 32 tiles. How many batches is that?"),
        ((8, (128, 256, 2)), "That is the shape of one tile. A batch has one more axis."),
    ),
    "4.2": _cut_tile,
    "4.3": equals(
        6,
        "The overlap has to be twice as wide as the network sees in one direction.",
        "Each layer sees one cell further. How many cells does each of two neighbouring tiles have to give up?",
        (3, "Each tile spoils 3 cells at its edge, and two tiles meet at a seam."),
    ),
    "5.1": equals(
        [(8, 3), (8,)],
        "The list has one item for each field, whatever the batch size.",
        "There is one shape for each tensor given to TensorDataset, and each starts with the batch size.",
        ([(8, 3), (8, 1)], "One label is a single number with no axes. Stacking adds just one."),
    ),
    "5.2": _column_sums,
    "5.3": _as_rows,
    "6.1": _to_hu,
    "6.2": _window,
    "6.3": _has_gap,
    "7.1": equals(
        (30, 9),
        "Each worker runs the whole stream, and makes its own short last batch.",
        "Each worker has a copy of the stream, and batches it alone.",
        ((30, 8), "Workers do not pool their samples. Each makes its own last batch."),
        ((10, 3), "That is the result with no workers. Nothing tells this stream to share out its items."),
    ),
    "7.2": _share,
    "7.3": _standardise,
    **MYSTERIES,
}
