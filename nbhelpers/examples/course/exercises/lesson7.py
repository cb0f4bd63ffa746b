"""Faults that raise nothing, and what workers change."""

from string import ascii_lowercase
from typing import Any

import torch

from nbhelpers.examples.course.marking import Grader, as_lists, as_tensor, call, close, equals, require


def _share(function: Any) -> str:
    for count, workers in ((4, 2), (7, 3), (2, 4), (3, 1)):
        files, what = [f"{letter}.txt" for letter in ascii_lowercase[:count]], f"{count} files and {workers} workers"
        shares = [as_lists(call(function, files.copy(), worker, workers, on=what)) for worker in range(workers)]
        require(all(isinstance(share, list) for share in shares), "Return a list of files, even if it holds just one.")
        served = [item for share in shares for item in share]
        require(not any(isinstance(item, int) for item in served), "Those are positions. Return the files themselves.")
        result = f"With {what}, the shares are {shares}."
        require(sorted(served) == files, f"{result} Each file should be in exactly one.")
        sizes = [len(share) for share in shares]
        require(max(sizes) - min(sizes) <= 1, f"{result} Their sizes should differ by at most one.")
    return "Every file is read once, however many workers there are."


def _standardise(function: Any) -> str:
    def standardised(image: torch.Tensor, what: str) -> torch.Tensor:
        result = as_tensor(call(function, given := image.clone(), on=what))
        require(torch.equal(given, image), f"It changes {what} that it is given. Avoid -=, /= and methods like sub_.")
        require(
            result.shape == image.shape, f"On {what}, the shape changes from {(*image.shape,)} to {(*result.shape,)}."
        )
        return result

    picture = torch.tensor([[1.0, 3.0, 4.0], [5.0, 11.0, 2.0]])
    for image, what, advice in (
        (picture, "an image", "Subtract the mean of the whole image, and divide by its standard deviation."),
        (-picture, "an image below 0", "Only an image whose values are all equal is blank."),
        (picture / 1000, "a faint image", "A faint image is not blank. Is your threshold or lowest divisor too large?"),
    ):
        result = standardised(image, what)
        scaled = any(close(result, (image - image.mean()) / image.std(correction=n), 1e-2) for n in (0, 1))
        require(scaled, f"On {what}, the result should have mean 0 and standard deviation 1. {advice}")

    for value in (0.0, 1.0, 0.1, 0.3, 100.1, -1000.7):
        what = f"a blank 250 x 250 image of {value}"
        result = standardised(torch.full((250, 250), value), what)
        require(result.isfinite().all(), f"On {what}, it gives NaN or infinity, since it divides by 0.")
        pixel = result.abs().max().item()
        advice = "Test whether the minimum equals the maximum, and if so return zeros."
        if pixel != abs(torch.tensor(value).item()):
            advice = f"The mean is rounded a little, and a tiny divisor magnifies that. {advice}"
        require(pixel < 1e-3, f"On {what}, it gives values of size {pixel:.2g}, not zeros. {advice}")
    return "It neither makes NaN nor alters the stored data."


GRADERS: dict[str, Grader] = {
    "7.1": equals(
        (30, 9),
        "Each worker runs the whole stream, and makes its own short last batch.",
        "Each worker has a copy of the stream, and batches it alone.",
        ((30, 8), "Workers do not pool their samples. Each makes its own last batch."),
        ((30, 6), "Without drop_last, each worker also yields its short last batch."),
        ((10, 3), "That is the result with no workers. Nothing tells this stream to share out its items."),
        ((9, 30), "Give the samples first, and then the batches."),
    ),
    "7.2": _share,
    "7.3": _standardise,
}
