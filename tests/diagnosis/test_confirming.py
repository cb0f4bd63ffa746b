"""Reading a suspect again tells a bad sample from a fault that strikes at random."""

import itertools

import torch

from tests.loaders import diagnose, loader_of, needs_fork, only

pytestmark = needs_fork


def test_a_random_fault_that_recurs_twice_blames_no_sample_of_a_small_dataset():
    reads = itertools.count()  # each child counts from 0

    def sample(index):
        return torch.rand(4) * (torch.nan if index == 3 and next(reads) < 2 else 1)

    finding = only(diagnose(loader_of(sample, 8)))
    assert "at random" in finding.headline and not finding.indices
