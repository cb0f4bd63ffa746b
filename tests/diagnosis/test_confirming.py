"""Reading a suspect again tells a bad sample from a fault that strikes at random."""

import itertools

import pytest
import torch

from tests.loaders import diagnose, loader_of, needs_fork, only

pytestmark = needs_fork


def test_a_random_fault_that_recurs_twice_blames_no_sample_of_a_small_dataset():
    reads = itertools.count()  # each child counts from 0

    def sample(index):
        return torch.rand(4) * (torch.nan if index == 3 and next(reads) < 2 else 1)

    finding = only(diagnose(loader_of(sample, 8)))
    assert "at random" in finding.headline and not finding.indices


@pytest.mark.parametrize(("count", "blamed"), [(12, []), (400, [3])])
def test_a_fault_in_most_reads_is_blamed_only_if_enough_other_samples_show_it_to_be_rare(count, blamed):
    reads = itertools.count()

    def sample(index):
        return torch.rand(4) * (torch.nan if index == 3 and next(reads) % 5 < 3 else 1)

    assert diagnose(loader_of(sample, count)).culprits == blamed
