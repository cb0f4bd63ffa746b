"""Trainers share a repaired loader among two ranks as they would the old one, and the bad sample stays out."""

import pytest
import torch
from torch.utils.data import DataLoader

pytest.importorskip("lightning")
pytest.importorskip("accelerate")

from accelerate.data_loader import prepare_data_loader
from lightning import Fabric

from tests.loaders import Made, diagnose, fail, odd_at


def with_lightning(loader, rank):
    sampler = Fabric._get_distributed_sampler(loader, num_replicas=2, rank=rank)
    return DataLoader(loader.dataset, loader.batch_size, sampler=sampler)


def with_accelerate(loader, rank):
    return prepare_data_loader(loader, num_processes=2, process_index=rank, use_seedable_sampler=True, data_seed=0)


@pytest.mark.parametrize("shuffle", [False, True])
def test_two_ranks_see_every_other_sample_once(shuffle):
    dataset = Made(odd_at({7}, fail(OSError("truncated")), int), 201)
    fixed = diagnose(DataLoader(dataset, 4, shuffle=shuffle)).fix(quiet=True)
    for share in (with_lightning, with_accelerate):
        served = torch.cat([batch for rank in (0, 1) for batch in share(fixed, rank)])
        assert sorted(served.tolist()) == [index for index in range(201) if index != 7]
