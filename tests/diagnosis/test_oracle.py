"""torch itself is the oracle: the predicted failure is the real one, and a diagnosis changes no later epoch."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from tests.loaders import Made, diagnose, needs_fork, plain_epoch

pytestmark = needs_fork


class Eager(Sampler):
    """Shuffles when asked for an iterator, which torch does twice with workers."""

    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __iter__(self):
        return iter(np.random.permutation(self.length).tolist())


class CountingEpochs(Eager):
    epoch = 0

    def __iter__(self):
        self.epoch += 1
        yield from random.Random(self.epoch).sample(range(self.length), self.length)


def spoil(sample, how):
    if how == "load":
        raise OSError("unreadable")
    return {
        "shape": sample | {"x": sample["x"][:2]},
        "dtype": sample | {"x": sample["x"].long()},
        "layout": sample | {"a": sample["a"][::-1]},
        "type": sample | {"index": None},
        "structure": {"x": sample["x"], "index": sample["index"]},
    }[how]


def random_loader(seed):
    dice = random.Random(seed)
    length, size = dice.randint(20, 50), dice.randint(2, 5)
    kinds = ["load", "shape", "dtype", "layout", "type", "structure"]
    bad = {index: dice.choice(kinds) for index in dice.sample(range(length), dice.choice([0, 1, 1, 2, 3]))}
    workers = dice.choice([0, 0, 1, 2, 3])
    persistent = workers > 0 and dice.random() < 0.3
    # Persistent workers carry their random state from one epoch to the next, where nothing can see it.
    chance = 0 if persistent else dice.choice([0, 0, 0.06])
    draw = dice.choice([random.random, np.random.rand, lambda: float(torch.rand(()))])

    def make(index):
        sample = {"x": torch.full((3,), draw() if chance else 0.5), "a": np.ones(2), "index": index}
        how = bad.get(index) or (chance and draw() < chance and "shape")
        return spoil(sample, how) if how else sample

    dataset = Made(make, length)
    generator = torch.Generator().manual_seed(seed) if dice.random() < 0.4 else None
    order = dice.choice(
        [
            {},
            {"shuffle": True},
            {"shuffle": True, "drop_last": True},
            {"sampler": RandomSampler(dataset, replacement=True)},
            {"sampler": WeightedRandomSampler([dice.random() for _ in range(length)], length)},
            {"sampler": SubsetRandomSampler(range(3, length))},
            {"sampler": DistributedSampler(dataset, num_replicas=2, rank=1, seed=seed)},
            {"sampler": Eager(length)},
            {"sampler": CountingEpochs(length)},
            {"batch_sampler": BatchSampler(Eager(length), size, False), "batch_size": 1},
        ]
    )
    settings = {"batch_size": size, "num_workers": workers, "persistent_workers": persistent, "generator": generator}
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    loader = DataLoader(dataset, **settings | order)
    if persistent and dice.random() < 0.6:
        plain_epoch(loader)
    return loader, bad, chance


def contents(batches):
    return [(batch["index"].tolist(), batch["x"].tolist()) for batch in batches]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("seed", range(60))
def test_the_prediction_is_what_torch_does(seed):
    untouched, _ = plain_epoch(random_loader(seed)[0])
    loader, bad, chance = random_loader(seed)
    report = diagnose(loader, workers=2 if seed % 2 and not chance else None)
    batches, error = plain_epoch(loader)

    assert contents(batches) == contents(untouched)
    assert report.batches["indices"][: len(batches)].tolist() == [batch["index"].tolist() for batch in batches]
    if error is None:
        assert report.first_failure is None
    else:
        assert report.first_failure.batch == len(batches)
        assert report.first_failure.error.startswith(type(error).__name__)
    if not chance:
        assert report.culprits == sorted(bad.keys() & set(report.samples["index"]))
        assert error is None or report.first_failure.index in bad
