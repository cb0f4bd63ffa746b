"""The code to paste and `fix()` give the same batches, for any mix of faults, sampler and order of pasting."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, SubsetRandomSampler, WeightedRandomSampler

from nbhelpers.api.repair import repair
from nbhelpers.measure.forms import anatomy_of
from nbhelpers.measure.hashes import digests_of
from nbhelpers.report.results import Results
from tests.loaders import Made, Streamed, alarms, ct, diagnose, loader_of, needs_fork, noise

pytestmark = needs_fork
SIZE = 36
RAGGED = {
    "audio": lambda index: noise(index, 40 + index % 7),
    "tokens": lambda index: list(range(3 + index % 5)),
    "speaker": lambda index: "a" if index % 3 else None,
    "weight": lambda index: np.full(2, index, np.float32 if index % 2 else np.float64),
    'it\'s "odd"': lambda index: noise(index, 1 + index % 4, 2),
}
SPOILERS = {
    "odd shape": lambda sample: sample | {"image": sample["image"][:1]},
    "nan": lambda sample: sample | {"image": sample["image"] * torch.nan},
    "no key": lambda sample: {key: value for key, value in sample.items() if key != "image"},
    "hu": lambda sample: sample | {"scan": sample["scan"] + 1024},
    "raises": lambda sample: sample["missing"],
}


class ByEpoch:
    epoch = 0

    def __len__(self):
        return SIZE

    def __iter__(self):
        return iter(np.random.default_rng(self.epoch).permutation(SIZE).tolist())


ORDERS = [
    lambda: {"batch_size": 4},
    lambda: {"batch_size": 4, "shuffle": True, "drop_last": True},
    lambda: {"batch_size": 4, "sampler": SubsetRandomSampler(range(SIZE))},
    lambda: {"batch_size": 4, "sampler": WeightedRandomSampler(range(1, SIZE + 1), SIZE)},
    lambda: {"batch_size": 4, "sampler": DistributedSampler(range(SIZE), 2, 1)},
    lambda: {"batch_size": 4, "sampler": ByEpoch()},
    lambda: {"batch_sampler": [list(range(start, SIZE, 7)) for start in range(7)]},
    None,
]


def faulty_loader(seed):
    """Returns the loader, and the indices that no repair can keep."""
    rng, order = random.Random(seed), ORDERS[seed % len(ORDERS)]
    ragged = rng.sample(sorted(RAGGED), rng.randint(1, 3))
    spoilers = rng.sample(sorted(SPOILERS.keys() - ({"raises"} if order is None else set())), rng.randint(2, 3))
    spoiled = dict(zip(rng.sample(range(SIZE), 2 * len(spoilers)), spoilers * 2, strict=True))

    def make(index):
        sample = {"index": index, "image": noise(index, 3, 6, 6), "scan": ct(index, (32, 32))}
        sample |= {name: RAGGED[name](index) for name in ragged}
        return SPOILERS[spoiled[index]](sample) if index in spoiled else sample

    lost = {index for index, name in spoiled.items() if name != "hu"}
    if order is None:
        return DataLoader(Streamed(lambda: map(make, range(SIZE))), 4), lost
    return DataLoader(Made(make, SIZE), **order()), lost


def epochs(loader, count=2):
    batches = []
    for epoch in range(count):
        torch.manual_seed(epoch)
        if hasattr(loader.sampler, "epoch"):
            loader.sampler.epoch = epoch
        batches += loader
    return batches


def contents(loader):
    return [(anatomy_of(batch), digests_of(batch)) for batch in epochs(loader)]


def pasted(loader, *cells):
    namespace = {"loader": loader}
    for cell in cells:
        exec(cell, namespace)
    return namespace["loader"]


@pytest.mark.parametrize("seed", range(2 * len(ORDERS)))
def test_pasted_code_and_fix_give_the_same_batches(seed):
    torch.manual_seed(seed)
    loader, lost = faulty_loader(seed)
    report = diagnose(loader)
    repaired = repair(Results.of(report))
    cells = [finding.code for finding in alarms(report) if finding.repair]
    assert len(cells) > 1
    random.Random(seed).shuffle(cells)
    expected = contents(repaired.loader)
    assert contents(pasted(loader, *cells)) == expected
    assert contents(pasted(loader, repaired.code)) == expected  # what the explorer shows after "Repair all"

    batches = epochs(repaired.loader)
    served = {index for batch in batches for index in batch["index"].tolist()}
    assert served.isdisjoint(lost)
    if not isinstance(loader.sampler, WeightedRandomSampler | DistributedSampler) and not loader.drop_last:
        assert served == set(range(SIZE)) - lost
    for batch in batches:
        assert np.array_equal(batch["scan"], [ct(index, (32, 32)) for index in batch["index"].tolist()])


@pytest.mark.parametrize("limit", [None, 60])
def test_many_culprits_are_found_past_a_limit_and_behind_a_new_collate_function(limit):
    loader = loader_of(lambda index: {"x": noise(index, 3 - (index % 8 == 0)), "y": noise(index, 1 + index % 5)}, 400)
    report = diagnose(loader, limit=limit)
    skip, pad = (finding.code for finding in report.findings)
    assert ("nbh.diagnose" in skip) == bool(limit)
    repaired = repair(Results.of(report))
    assert sum(len(batch["x"]) for batch in repaired.loader) == 350
    assert contents(pasted(loader, pad, skip)) == contents(repaired.loader) == contents(pasted(loader, repaired.code))


def test_one_finding_alone_gives_what_its_code_gives():
    loader = loader_of(lambda index: {name: make(index) for name, make in RAGGED.items()})
    report = diagnose(loader)
    finding = report.findings[1]
    assert contents(report.fix(finding, quiet=True)) == contents(pasted(loader, finding.code))
