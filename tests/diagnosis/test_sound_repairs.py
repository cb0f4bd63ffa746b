"""A repair is right in every epoch, or is refused."""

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
    SubsetRandomSampler,
    WeightedRandomSampler,
    get_worker_info,
)

import nbhelpers as nbh
from nbhelpers import fixes
from tests.loaders import Made, Streamed, diagnose, fail, loader_of, needs_fork, noise, odd_at, only

pytestmark = needs_fork


def unreadable(size, *bad, sample=int):
    return Made(odd_at(bad, fail(OSError("truncated file")), sample), size)


def served(loader):
    return [value for batch in loader for value in batch.tolist()]


def refusal(loader):
    report = diagnose(loader)
    assert not only(report).has_own_code
    with pytest.raises(nbh.NoFix) as refused:
        report.fix()
    return " ".join(str(refused.value).split())


@pytest.mark.parametrize(
    ("usual", "odd", "dtype"),
    [
        (np.array([0.1]), np.zeros(1, np.float32), torch.float64),
        (np.zeros(1, np.float32), np.array([1.7e9 + 1]), torch.float64),
        (np.zeros(1, np.float32), np.array([2**24 + 1]), torch.float64),
        (np.zeros(1, np.float16), np.array([3001], np.int16), torch.float32),
        (np.zeros(1, np.float32), np.array([0.5]), torch.float32),
    ],
)
def test_a_cast_changes_no_value(usual, odd, dtype):
    values = torch.cat(list(diagnose(loader_of(odd_at({3}, odd, usual), 12)).fix(quiet=True)))
    assert values.dtype == dtype
    assert values[2:4, 0].tolist() == [usual.item(), odd.item()]


def test_short_texts_are_padded_with_their_masks_and_labels():
    def text(index):
        ids = torch.arange(1, 21 if index == 5 else 65)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids % 3}

    batches = list(diagnose(loader_of(text)).fix(quiet=True))
    assert len(batches) == 10 and batches[1].keys() == text(0).keys()
    assert [batches[1][key][1, -1].item() for key in text(0)] == [0, 0, -100]


def test_short_recordings_are_padded_and_a_short_feature_vector_is_not():
    clips = diagnose(loader_of(lambda index: noise(index, 1, 1500 if index == 5 else 4000) - 0.5)).fix(quiet=True)
    rows = diagnose(loader_of(lambda index: noise(index, 19 if index == 5 else 20))).fix(quiet=True)
    assert (sum(map(len, clips)), sum(map(len, rows))) == (40, 39)


class Share:
    def __init__(self, world_size=1):
        self.rank, self.world_size, self.epoch = 0, world_size, 0

    def __len__(self):
        return 20 // self.world_size

    def __iter__(self):
        return iter(np.roll(np.arange(20), self.epoch)[:: self.world_size].tolist())


class Uncopyable(Share):
    def __deepcopy__(self, memo):
        raise TypeError("holds a lock")


@pytest.mark.parametrize("sampler", [Share, Uncopyable])
def test_validation_repeats_no_sample_and_the_epoch_reaches_the_sampler(sampler):
    fixed = diagnose(DataLoader(unreadable(20, 5, 6), 4, sampler=sampler())).fix(quiet=True)
    assert served(fixed) == [index for index in range(20) if index not in (5, 6)]
    fixed.sampler.epoch = 1
    assert served(fixed)[0] == 19


def test_ranks_keep_in_step_and_the_cost_says_so(capsys):
    assert len(served(diagnose(DataLoader(unreadable(20, 6), 2, sampler=Share(2))).fix())) == 10
    assert "Repeats 1 sample" in capsys.readouterr().out


class OwnShards(DistributedSampler):
    pass


@pytest.mark.parametrize("kind", [DistributedSampler, OwnShards])
def test_a_distributed_sampler_stays_one(kind):
    sampler = fixes.without(DataLoader(range(20), sampler=kind(range(20), 2, 0)), [3]).sampler
    sampler = pickle.loads(pickle.dumps(sampler))
    first = list(sampler)
    sampler.epoch = 1
    assert isinstance(sampler, DistributedSampler) and list(sampler) != first


SHUFFLED = np.random.default_rng(0).permutation(24).reshape(6, 4).tolist()

CLASS_OF = {
    index: 2 * number + place // 2 for number, batch in enumerate(SHUFFLED) for place, index in enumerate(batch)
}


@pytest.mark.parametrize(
    ("batches", "sample"),
    [
        ([[index, index + 1, 23 - index, 22 - index] for index in range(0, 12, 2)], int),
        ([[index, index + 1] for index in (8, 2, 20, 4, 0, 6, 10, 22, 12, 18, 14, 16)], int),
        ([[*batch[:3], 7] for batch in SHUFFLED], int),
        (SHUFFLED, lambda index: (index, CLASS_OF[index])),
        (SHUFFLED, lambda index: (index, f"patient {CLASS_OF[index]}")),
    ],
    ids=["halves", "pairs", "quota", "classes", "patients"],
)
def test_batches_with_a_layout_are_not_repaired(batches, sample):
    assert "each position in a batch" in refusal(DataLoader(unreadable(24, 2, sample=sample), batch_sampler=batches))


@pytest.mark.parametrize(
    "batches", [SHUFFLED, list(BatchSampler(range(24), 4, False)), [[2, 9], [0, 1, 3], [4, 5, 6, 7]]]
)
def test_other_custom_batches_get_smaller(batches):
    fixed = diagnose(DataLoader(unreadable(24, 2), batch_sampler=batches)).fix(quiet=True)
    assert [batch.tolist() for batch in fixed] == [[index for index in batch if index != 2] for batch in batches]


def test_composite_keys_are_skipped_only_if_every_epoch_has_the_same():
    torch.manual_seed(0)
    rows = Made(lambda keys: fail(OSError())() if 3 in keys else torch.tensor(keys), 24)
    assert "new keys" in refusal(DataLoader(rows, None, sampler=BatchSampler(RandomSampler(rows), 2, False)))
    frames = SubsetRandomSampler([(video, frame) for video in range(4) for frame in (10, 11)])
    assert len(diagnose(DataLoader(rows, 1, sampler=frames)).fix(quiet=True)) == 6


@pytest.mark.parametrize("sampler", [WeightedRandomSampler([1] * 24, 24), SubsetRandomSampler(range(4, 24))])
def test_a_sampler_of_other_data_is_not_repaired(sampler):
    assert "belong to other data" in refusal(DataLoader(list(range(20)), 4, sampler=sampler))


def picture(index):
    return torch.rand(1 if index == 7 else 3, 4, 4), index


class Reshuffled(IterableDataset):
    passes = 0

    def __iter__(self):
        self.passes += 1
        return map(picture, random.Random(self.passes).sample(range(24), 24))


class SetEpoch(IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return map(picture, random.Random(self.epoch).sample(range(24), 24))


@pytest.mark.parametrize("stream", [Reshuffled(), SetEpoch(), Streamed(lambda: map(picture, torch.randperm(24)))])
def test_a_stream_that_reshuffles_is_not_repaired_by_position(stream):
    assert "order changes between epochs" in refusal(DataLoader(stream, 4))


def test_a_repaired_stream_still_gets_its_share_from_worker_init_fn():
    class Shared(IterableDataset):
        share = slice(None)

        def __iter__(self):
            return map(picture, range(24)[self.share])

    def take_share(worker):
        get_worker_info().dataset.share = slice(worker, None, 2)

    fixed = diagnose(DataLoader(Shared(), 4, num_workers=2, worker_init_fn=take_share)).fix(quiet=True)
    assert sorted(served(indices for _, indices in fixed)) == [index for index in range(24) if index != 7]


def test_a_transformed_dataset_keeps_its_attributes():
    dataset = fixes.Transformed(Made(float), abs)
    dataset.make = int
    assert (dataset.length, type(dataset[3])) == (40, int)


def test_no_code_is_offered_for_a_loader_that_cannot_be_rebuilt():
    class Running(DataLoader):
        def __iter__(self):
            return (next(self.batches) for _ in range(len(self)))

    loader = Running(unreadable(20, 5), 4)
    loader.batches = (batch for batch in DataLoader.__iter__(loader))
    assert "cannot be rebuilt" in refusal(loader)


class InOrder:
    def __init__(self, batches):
        self.indices = [index for batch in batches for index in batch]

    def __len__(self):
        return len(self.indices)

    def __iter__(self):
        return iter(self.indices)


@pytest.mark.parametrize("label", [CLASS_OF.get, lambda index: CLASS_OF[index] // 2], ids=["2 x 2", "one task"])
def test_a_plain_sampler_can_have_a_layout_too(label):
    loader = DataLoader(unreadable(24, 2, sample=label), 4, sampler=InOrder(SHUFFLED))
    assert "each position in a batch" in refusal(loader)


def test_a_rare_class_is_no_layout():
    loader = DataLoader(unreadable(24, 2, sample=lambda index: int(index < 2)), 4, sampler=InOrder(SHUFFLED))
    assert len(served(diagnose(loader).fix(quiet=True))) == 23


def test_a_sampler_that_grows_with_the_epoch_repeats_nothing():
    class Curriculum(InOrder):
        def set_epoch(self, epoch):
            self.epoch, self.indices = epoch, list(range(min(10 + 5 * epoch, 20)))

    report = diagnose(DataLoader(unreadable(20, 2, 17), 4, sampler=Curriculum([range(10)])))
    assert only(report).indices == [2, 17]
    fixed = report.fix(quiet=True)
    fixed.sampler.set_epoch(2)
    assert served(fixed) == [index for index in range(20) if index not in (2, 17)]


def test_a_subclass_is_not_given_a_tuple_in_place_of_a_tensor():
    class OnDevice(DataLoader):
        def __iter__(self):
            return ((image.cpu(), boxes.cpu()) for image, boxes in super().__iter__())

    scenes = [(noise(index, 3, 8, 8), torch.tensor([[1.0, 1, 5, 5]] * (1 + index % 4))) for index in range(12)]
    assert "OnDevice.__iter__ may not take" in refusal(OnDevice(scenes, 4))
