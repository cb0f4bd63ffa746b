"""One loader on four ranks."""

from random import Random
from typing import Any

from torch.utils.data import DistributedSampler

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs
from nbhelpers.examples.course.marking import Grader, as_lists, call, close, equals, index_set, require

Shares = list[list[int]]


class MyIndices(FunctionExercise):
    takeaway = "The ranks agree on the shuffle without a word, because they compute it from the epoch."
    draws_per_size = 6
    one_right_result = False
    _EPOCHS = 12

    def solution(self, count: int, rank: int, ranks: int, epoch: int) -> list[int]:
        return Random(epoch).sample(range(count), count - count % ranks)[rank::ranks]

    def draw(self, random: Random, size: int) -> Inputs:
        ranks = random.randint(2, 2 + size // 2)
        return {"count": random.randint(3 * ranks, (3 + size) * ranks), "ranks": ranks}

    def run(self, function: Any, count: int, ranks: int) -> Shares:
        """The ranks' shares in the first epoch that is wrong, or else in the last."""

        def shares_in(epoch: int) -> Shares:
            shares = [as_lists(call(function, count, rank, ranks, epoch)) for rank in range(ranks)]
            for share in shares:
                index_set(share)
            return shares

        first_shares, read = set[frozenset[int]](), set[int]()
        for epoch in range(self._EPOCHS):
            shares = shares_in(epoch)
            require(
                shares == shares_in(epoch), "Two calls give two shuffles, and so would two ranks. Seed the shuffle."
            )
            if _fault(shares, count):
                return shares
            first_shares.add(frozenset(shares[0]))
            read.update(*shares)
        require(len(first_shares) > 1, "Rank 0 gets the same samples in every epoch. Shuffle by the epoch, then deal.")
        require(
            len(read) > count - count % ranks or len(read) == count,
            "Every epoch drops the same samples. Shuffle before you cut.",
        )
        return shares

    def judge(self, got: Shares, _wanted: Shares, count: int, ranks: int) -> None:
        fault = _fault(got, count)
        require(not fault, fault)


def _fault(shares: Shares, count: int) -> str:
    read = [index for share in shares for index in share]
    if not set(read) <= set(range(count)):
        return f"The indices run from 0 to {count - 1}."
    if len(set(read)) < len(read):
        return "An index is read twice. All ranks need the same shuffle, and each its own part of it."
    if len(set(map(len, shares))) > 1:
        return "The ranks get different numbers of samples, so the run can hang. Drop those that are left over."
    return "It drops more samples than it has to." if count - len(read) >= len(shares) else ""


class Accuracy(FunctionExercise):
    takeaway = "The score no longer depends on the number of GPUs."

    def solution(self, results: list[list[tuple[int, bool]]]) -> float:
        by_index = dict(pair for share in results for pair in share)
        return sum(by_index.values()) / len(by_index)

    def draw(self, random: Random, size: int) -> Inputs:
        ranks = random.randint(2, 2 + size // 3)
        right: Any = [random.random() < 0.5 for _ in range(random.randint(ranks, ranks + 2 * size))]
        order = random.choice([list(range(len(right))), random.sample(range(len(right)), len(right))])
        shares = [DistributedSampler[int](right, ranks, rank, shuffle=False) for rank in range(ranks)]
        return {"results": [[(order[place], right[place]) for place in share] for share in shares]}

    def judge(self, got: Any, wanted: float, results: list[list[tuple[int, bool]]]) -> None:
        require(isinstance(as_lists(got), int | float), "Return one number.")
        require(wanted == 0 or not close(got, 100 * wanted), "Give the share from 0 to 1, and not in per cent.")
        require(
            close(got, wanted), "Pool the results of all ranks, and count each index once, above and below the line."
        )


GRADERS: dict[str, Grader] = {
    "13.1": equals(
        (4, 104),
        "Equal shares cost a few repeats.",
        "The sampler fills every share up to the size of the largest. Each rank then batches its own share.",
        ((4, 101), "101 is no multiple of 4. How does the sampler make the shares equal?"),
        ((4, 100), "Nothing is dropped. The shares are filled up."),
        ((4, 128), "The shares are filled up, but the last batch is not."),
        ((3, 104), "Each rank also gets a short last batch."),
        ((13, 104), "Those are the batches of all the samples. A rank batches only its own share."),
        ((104, 4), "Give the batches first, and then the samples."),
    ),
    "13.2": MyIndices(),
    "13.3": Accuracy(),
}
