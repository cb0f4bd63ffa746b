import itertools
import operator
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    get_worker_info,
)

from nbhelpers.fixes import BucketSampler, Transformed, rebuild, without

BAD = [0, 7, 8]
GOOD = [i for i in range(20) if i not in BAD]


class Mined:
    """Sample i is i, except that the bad ones must never be read."""

    def __len__(self):
        return 20

    def __getitem__(self, key):
        assert not set(np.ravel(key).tolist()) & set(BAD)
        return torch.as_tensor(key)


class Shuffled:
    epochs = 0

    def __len__(self):
        return 20

    def __iter__(self):
        self.epochs += 1
        return iter(torch.tensor(random.sample(range(20), 20)))


class Draws(Shuffled):
    def __iter__(self):
        return iter(np.random.randint(0, 20, 20))


class OwnShards(DistributedSampler):
    pass


class Stream(IterableDataset):
    def __len__(self):
        return 10

    def __iter__(self):
        worker = get_worker_info()
        return iter(range(worker.id, 10, worker.num_workers) if worker else range(10))


def served(loader):
    return [value for batch in loader for value in batch.tolist()]


def random_states():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


def test_rebuild_keeps_every_other_setting():
    kept = {
        "batch_size": 3, "drop_last": True, "num_workers": 1, "timeout": 9, "worker_init_fn": print,
        "prefetch_factor": 5, "persistent_workers": True, "generator": torch.Generator(),
    }  # fmt: skip
    loader = DataLoader(range(20), shuffle=True, multiprocessing_context="spawn", **kept)
    new = rebuild(loader, collate_fn=list)
    assert {name: getattr(new, name) for name in kept} == kept
    assert new.sampler is loader.sampler and new.multiprocessing_context is loader.multiprocessing_context
    assert new.collate_fn is list and loader.collate_fn is not list
    assert len(served(rebuild(loader, num_workers=0))) == 18


def test_rebuild_changes_the_order_settings_together():
    loader = DataLoader(range(6), batch_size=4, shuffle=True, drop_last=True)
    assert served(rebuild(loader, shuffle=False)) == [0, 1, 2, 3]
    assert sorted(rebuild(loader, batch_size=None)) == list(range(6))
    assert sorted(served(rebuild(loader, dataset=range(8)))) == list(range(8))
    first, second = (served(rebuild(loader, generator=torch.Generator().manual_seed(1))) for _ in range(2))
    assert first == second
    custom = rebuild(loader, batch_sampler=[[5, 1]])
    assert served(rebuild(custom, pin_memory=False)) == [5, 1]
    assert len(rebuild(custom, batch_size=2, shuffle=False)) == 3
    assert len(rebuild(DataLoader(range(6), batch_sampler=loader.batch_sampler), batch_size=2)) == 3
    assert served(rebuild(DataLoader(range(3), batch_size=None), batch_size=2)) == [0, 1, 2]
    assert len(rebuild(DataLoader(Stream(), batch_size=2), batch_size=5)) == 2
    with pytest.raises(ValueError, match="decides its batches"):
        rebuild(custom, batch_size=2)
    with pytest.raises(ValueError, match="made for 6 samples"):
        rebuild(custom, dataset=range(3))
    with pytest.raises(TypeError, match="no setting 'workers'"):
        rebuild(loader, workers=2)


def test_rebuild_keeps_a_subclass_without_running_its_constructor():
    class Doubling(DataLoader):
        def __init__(self, data, factor):
            torch.manual_seed(0)
            super().__init__(data, batch_size=2)
            self.factor = factor

        def __iter__(self):
            return (batch * self.factor for batch in super().__iter__())

    loader = Doubling(range(4), 2)
    torch.rand(1)
    before = random_states()
    new = without(loader, [1])
    assert random_states() == before and served(new) == [0, 4, 6]
    loader.running = iter(loader)
    with pytest.raises(ValueError, match=r"running generator in \.running"):
        rebuild(loader)


EACH_ONCE = {
    "sequential": lambda: {"batch_size": 4},
    "shuffled": lambda: {"batch_size": 4, "shuffle": True, "generator": torch.Generator()},
    "subset": lambda: {"batch_size": 4, "sampler": SubsetRandomSampler(torch.arange(20))},
    "weighted": lambda: {"batch_size": 4, "sampler": WeightedRandomSampler([1] * 20, 20, replacement=False)},
    "custom": lambda: {"batch_size": 4, "sampler": Shuffled()},
    "batch sampler": lambda: {"batch_sampler": BatchSampler(RandomSampler(range(20)), 4, False)},
    "buckets": lambda: {"batch_sampler": BucketSampler(range(20), 4)},
    "whole batches": lambda: {"batch_size": None, "sampler": BatchSampler(SequentialSampler(range(20)), 4, False)},
}


@pytest.mark.parametrize("name", EACH_ONCE)
def test_without_serves_every_other_sample_once_in_full_batches(name):
    loader = DataLoader(Mined(), **EACH_ONCE[name]())
    before = random_states()
    new = without(without(loader, BAD[:1]), np.array(BAD[1:]))
    assert len(new) == 5
    assert random_states() == before and getattr(loader.sampler, "epochs", 0) == 0
    for _ in range(3):
        batches = [batch.tolist() for batch in new]
        assert sorted(map(len, batches)) == [1, 4, 4, 4, 4] and sorted(itertools.chain(*batches)) == GOOD


@pytest.mark.parametrize(
    "sampler", [WeightedRandomSampler([9] + [1] * 19, 20), RandomSampler(range(20), replacement=True), Draws()]
)
def test_random_draws_keep_their_number(sampler):
    new = without(DataLoader(Mined(), batch_size=4, sampler=sampler), BAD)
    new = rebuild(new, sampler=pickle.loads(pickle.dumps(new.sampler)))
    epochs = [served(new) for _ in range(30)]
    assert len(new) == 5 and {len(epoch) for epoch in epochs} == {20}
    assert set(itertools.chain(*epochs)) == set(GOOD)


@pytest.mark.parametrize("kind", [DistributedSampler, OwnShards])
def test_ranks_stay_equal_and_follow_set_epoch(kind):
    samplers = [kind(range(20), num_replicas=3, rank=rank) for rank in range(3)]
    loaders = [without(DataLoader(Mined(), batch_size=2, sampler=sampler), BAD) for sampler in samplers]
    orders = []
    for epoch in range(4):
        for sampler, loader in zip(samplers, loaders, strict=True):
            (sampler if epoch % 2 else loader.sampler).set_epoch(epoch)
        assert len({len(list(loader)) for loader in loaders} | {len(loader) for loader in loaders}) == 1
        orders.append(tuple(itertools.chain(*map(served, loaders))))
        assert set(orders[-1]) == set(GOOD)
    assert len(set(orders)) == 4


def test_custom_batches_keep_their_groups():
    new = without(DataLoader(Mined(), batch_sampler=[[0, 1, 2], [7, 8], [3, 4]]), BAD)
    assert [batch.tolist() for batch in new] == [[1, 2, 1], [3, 4]] and len(new) == 2


def test_other_keys_and_endless_samplers():
    data = {"a": 1, ("b", 2): 2, "c": 3}
    assert served(without(DataLoader(data, sampler=list(data)), ["a", ("b", 2)])) == [3]
    endless = without(DataLoader(Mined(), batch_size=17, sampler=itertools.cycle(range(20))), BAD)
    assert [batch.tolist() for batch in itertools.islice(endless, 2)] == [GOOD, GOOD]


@pytest.mark.parametrize(
    ("indices", "message"),
    [(range(20), "no samples"), ([20], "no index 20"), ([-1], "no index -1"), (3, "a list"), ([True], "mask")],
)
def test_bad_indices_are_refused(indices, message):
    with pytest.raises((TypeError, ValueError), match=message):
        without(DataLoader(range(20)), indices)


def test_streams_lose_positions():
    new = without(DataLoader(Stream(), batch_size=4), [0, 5])
    assert served(new) == [1, 2, 3, 4, 6, 7, 8, 9] and len(new) == 2
    sharded = DataLoader(Stream(), batch_size=4, num_workers=2)
    assert sorted(served(without(sharded, [(1, 2)]))) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    with pytest.raises(ValueError, match=r"\(worker, position\)"):
        without(sharded, [5])


def test_only_an_iterator_can_go_on_after_raising():
    class Mapped(IterableDataset):
        def __iter__(self):
            return map(lambda n: 6 // n, [1, 0, 2])  # noqa: C417

    class Generated(IterableDataset):
        def __iter__(self):
            yield from Mapped()

    assert served(without(DataLoader(Mapped()), [1])) == [6, 3]
    with pytest.raises(ZeroDivisionError):
        served(without(DataLoader(Mapped()), [2]))
    with pytest.raises(RuntimeError, match=r"position 1\. A generator cannot go on"):
        served(without(DataLoader(Generated()), [1]))


class OwnShuffle(torch.utils.data.RandomSampler):
    pass


@pytest.mark.parametrize("kind", [torch.utils.data.RandomSampler, torch.utils.data.SequentialSampler, OwnShuffle])
def test_a_trainer_may_replace_the_sampler_by_one_over_the_whole_dataset(kind):
    numbers = list(range(20))
    new = without(without(DataLoader(numbers, 4, sampler=kind(numbers)), [3, 18]), [3, 7])
    new = rebuild(new, dataset=Transformed(new.dataset, operator.neg, indices=[19]))
    wanted = sorted(-19 if number == 19 else number for number in numbers if number not in (3, 7, 18))
    assert issubclass(type(new.sampler), kind.__mro__[kind is OwnShuffle])
    assert sorted(torch.cat(list(new)).tolist()) == wanted == sorted(DataLoader(new.dataset, None))
    assert [new.dataset[index] for index in (2, 17)] == [2, 17]
