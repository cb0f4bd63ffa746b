import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch.utils.data import DataLoader

from nbhelpers.fixes import BucketSampler, Collate, Pad, compare_padding, measure_lengths
from nbhelpers.plots.padding import padding_waste

LENGTHS = np.random.default_rng(0).lognormal(4, 0.7, 3000).astype(int) + 1

TRAINING = """
import datetime, json, sys
import torch
from nbhelpers.fixes import BucketSampler, Collate, Pad

timeout = datetime.timedelta(seconds=60)
torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], timeout, world_size=2, rank=int(sys.argv[2]))
data = [(torch.ones(1 + i * 7 % 23), i) for i in range(33)]
sampler = BucketSampler([len(x) for x, _ in data], 4)
loader = torch.utils.data.DataLoader(data, batch_sampler=sampler, collate_fn=Collate({0: Pad()}))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
epochs = [[], []]
for epoch, batches in enumerate(epochs):
    sampler.set_epoch(epoch)
    for x, index in loader:
        model(x[..., None]).sum().backward()
        batches.append(index.tolist())
print(json.dumps({"epochs": epochs, "length": len(loader), "gradient": model.module.weight.grad.item()}))
torch.distributed.destroy_process_group()
"""


def test_two_real_ranks_train_in_step(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-c", TRAINING, str(tmp_path / "meeting")]
    ranks = [subprocess.Popen([*command, str(rank)], stdout=subprocess.PIPE, env=environment) for rank in range(2)]
    try:
        first, second = (json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    for ours, theirs in zip(first["epochs"], second["epochs"], strict=True):
        assert len(ours) == len(theirs) == first["length"] == second["length"] == 5
        assert sorted(index for batch in ours + theirs for index in batch) == list(range(33))
    assert first["epochs"][0] != first["epochs"][1] and first["gradient"] == second["gradient"]


def test_epochs_are_seeded_and_reshuffled():
    sampler = BucketSampler(LENGTHS, 16, seed=3)
    iter(sampler)
    first, second = list(sampler), list(sampler)
    assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < len(first) / 10
    twin = eval(repr(sampler), {"BucketSampler": BucketSampler, "lengths": torch.tensor(LENGTHS)})
    twin.set_epoch(1)
    assert list(twin) == second and list(BucketSampler(LENGTHS, 16, seed=4)) != first
    fixed = BucketSampler([5, 1, 3], 2, shuffle=False)
    assert list(fixed) == list(fixed) == [[1, 2], [0]]


def test_drop_last_does_not_always_drop_the_same_samples():
    sampler = BucketSampler(range(1, 10), 2, drop_last=True)
    assert {index for _ in range(10) for batch in sampler for index in batch} == set(range(9))


def test_bucketing_cuts_real_padding_fivefold_as_the_table_says():
    table = compare_padding(LENGTHS, 32)
    data = [torch.ones(length) for length in LENGTHS]
    loader = DataLoader(data, batch_sampler=BucketSampler(LENGTHS, 32), collate_fn=Collate(default=Pad()))
    assert sum(int((batch == 0).sum()) for batch in loader) == table.padding["bucket, then pad"]
    assert table.waste["pad each batch"] > 5 * table.waste["bucket, then pad"]
    assert table.padding.iloc[0] == (LENGTHS.max() - LENGTHS).sum()
    assert (table.cropped > 0).tolist() == [False, False, True, False]


def test_shapes_are_bucketed_on_every_axis():
    table = compare_padding(np.random.default_rng(0).integers(100, 500, (2000, 2)), 8)
    assert table.waste["pad each batch"] > 5 * table.waste["bucket, then pad"]


def test_measuring():
    data = [{"x": (np.ones((n, 2)), "word"), "ids": [1] * n} for n in (3, 0)]
    assert measure_lengths(data, "ids") == measure_lengths(data, "x/0") == [3, 0]
    assert measure_lengths(data, "x/0", None) == [(3, 2), (0, 2)]
    assert measure_lengths([[1, 2], [], [3]]) == [2, 0, 1]
    with pytest.raises(ValueError, match="Say which field"):
        measure_lengths(data)
    with pytest.raises(ValueError, match=r"(?s)no field 'ids'.*index 2"):
        measure_lengths([*data, {"x": 1}], "ids")


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([], {}, "Give a length"),
        ([(1, 2), (3,)], {}, "same number of axes"),
        ([1, float("nan")], {}, "sample 1 is nan"),
        ([1, 2], {"num_replicas": 2}, "Give rank"),
        ([1, 2], {"num_replicas": 3, "rank": 0}, "same number of batches"),
    ],
)
def test_bad_sizes_are_refused(sizes, options, message):
    with pytest.raises(ValueError, match=message):
        BucketSampler(sizes, 2, **options)


def test_the_plot_draws_the_table():
    table = compare_padding(LENGTHS, 32)
    (ax,) = padding_waste(LENGTHS, 32).axes
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(table.waste.tolist())
    own = Figure().subplots()
    assert padding_waste(table.rename({"pad each batch": r"$\oops$"}), ax=own) is own.figure
    own.figure.draw_without_rendering()
    assert own.get_yticklabels()[1].get_text() == r"$\oops$"
