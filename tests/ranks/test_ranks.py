import json
import os
import subprocess
import sys
import warnings

import psutil
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, Subset, WeightedRandomSampler, random_split

import nbhelpers as nbh
from nbhelpers.report.results import Results
from tests.explorer.test_explorer import shown
from tests.loaders import Made, diagnose, flat, needs_fork, noise
from tests.ranks import loaders
from tests.ranks.loaders import Shards, shared_out

pytestmark = needs_fork


def rows(size=64, first=0, bad=None):
    return Made(lambda index: (noise(first + index, 5 if first + index == bad else 6), index % 3), size)


def augmented(seed):
    torch.manual_seed(seed)
    return shared_out(Made(lambda index: noise(index, 6) + torch.rand(6), 32))


def weighted(seed):
    return DataLoader(rows(), 4, sampler=WeightedRandomSampler([1] * 64, 32, generator=torch.manual_seed(seed)))


def own_part():
    return Subset(rows(), range(dist.get_rank(), 64, 2))


class ByTokens(DistributedSampler):
    """Batches under a budget, so their number depends on the lengths that a rank happens to get."""

    def __iter__(self):
        batch = []
        for index in super().__iter__():
            batch.append(index)
            if sum(1 + each % 7 * bool(self.epoch) for each in batch) >= 8:
                yield batch
                batch = []

    __len__ = None


def waits_for_rank_zero(folder):
    dist.init_process_group("nccl")
    if dist.get_rank() == 0:
        torch.save(noise(0, 64, 6), folder / "cache.pt")
    dist.barrier()
    return shared_out(torch.load(folder / "cache.pt"))


CASES = {
    "no sampler": (lambda: DataLoader(rows(), 4, shuffle=True), "overlapping_ranks", "All 2 ranks read the same"),
    "a seed for each rank": (lambda: shared_out(rows(), seed=dist.get_rank()), "overlapping_ranks", "by none"),
    "weights with one seed": (lambda: weighted(0), "overlapping_ranks", "another seed on each rank"),
    "a stream split by worker": (
        lambda: DataLoader(Shards([8] * 4, by_rank=False), 4, num_workers=2),
        "overlapping_ranks",
        "split_by_node",
    ),
    "shards shuffled by rank": (
        lambda: DataLoader(Shards([8] * 8, seed=1 + dist.get_rank()), 4),
        "overlapping_ranks",
        "same seed",
    ),
    "a part, and a sampler": (lambda: shared_out(own_part()), "unread_by_ranks", "read 32 of 64"),
    "too many replicas": (
        lambda: shared_out(rows(), num_replicas=4, rank=dist.get_rank()),
        "unread_by_ranks",
        "32 of 64",
    ),
    "uneven shards": (lambda: DataLoader(Shards([16] * 5), 4), "uneven_ranks", "12 on rank 0; 8 on rank 1"),
    "uneven later": (lambda: DataLoader(Shards([8, 8, 24, 24]), 4), "uneven_ranks", "counted from 0"),
    "batches by budget": (
        lambda: DataLoader(data := rows(), batch_sampler=ByTokens(data)),
        "uneven_ranks",
        "counted from 0",
    ),
    "one seed": (lambda: augmented(0), "same_draws_on_ranks", "seed + rank"),
    "padding": (lambda: shared_out(rows(61), shuffle=False), "padded_ranks", "repeats 1."),
    "a rank raises": (lambda: 1 / (1 - dist.get_rank()) and dist.barrier(), "failing_rank", "On rank 1: ZeroDivision"),
    "a rank dies": (lambda: os.abort() if dist.get_rank() else dist.barrier(), "failing_rank", "rank 1"),
    "a rank waits": (
        lambda: (dist.get_rank() and dist.barrier(), shared_out(rows()))[1],
        "failing_rank",
        "dist.barrier()",
    ),
    "no loader": (lambda: None, "failing_rank", "has to return a DataLoader"),
}
HEALTHY = {
    "a sampler that pads": lambda: shared_out(rows(61)),
    "a sampler that drops": lambda: shared_out(rows(63), drop_last=True),
    "own seeds": lambda: augmented(dist.get_rank()),
    "no seed": lambda: shared_out(Made(lambda index: noise(index, 6) + torch.rand(6), 32)),
    "weights": lambda: weighted(dist.get_rank()),
    "own part": lambda: DataLoader(own_part(), 4, shuffle=True),
    "own data": lambda: DataLoader(rows(32, first=100 * dist.get_rank()), 4, shuffle=True),
    "a stream": lambda: DataLoader(Shards([8] * 4), 4, num_workers=2),
}


@pytest.mark.parametrize(("make", "check", "says"), CASES.values(), ids=CASES)
def test_a_fault_among_ranks(make, check, says):
    report = diagnose(make, ranks=2, timeout=2 if "barrier()" in says else 20)
    assert [(finding.kind, finding.check) for finding in report.findings] == [("ranks", check)]
    assert says in flat(report) and not report.partial


@pytest.mark.parametrize("make", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_run(make):
    report = diagnose(make, ranks=2)
    assert (report.findings, report.partial) == ([], False)


def test_nothing_is_left_behind(tmp_path):
    before = dict(os.environ), psutil.Process().children(recursive=True)
    assert diagnose(lambda: waits_for_rank_zero(tmp_path), ranks=4).findings == []
    assert dict(os.environ) == before[0] and not dist.is_initialized()
    assert set(psutil.Process().children(recursive=True)) <= set(before[1])


def test_a_bad_sample_is_named_with_its_rank_in_every_view(tmp_path):
    explorer = nbh.explore(lambda: shared_out(rows(bad=23), shuffle=False), ranks=4, progress=False)
    explorer.report.save(tmp_path / "report.nbh")
    for report in explorer.report, nbh.Report.load(tmp_path / "report.nbh"):
        failure = report.first_failure
        assert (failure.rank, failure.batch, failure.position, report.culprits) == (3, 1, 1, [23])
        assert report.verdict.startswith("Batch 1 of rank 3 will fail at position 1")
        assert "batch 1 of rank 3, at position 1" in report.to_markdown()
    assert "rank 3" in shown(explorer, "strip") and "rank 3" in explorer.report.to_html()
    with pytest.raises(nbh.NoFix, match="into your function"):
        explorer.fix()
    explorer.close()


def test_a_bad_sample_in_a_ranks_own_data():
    report = diagnose(lambda: DataLoader(rows(32, first=100 * dist.get_rank(), bad=105), 4), ranks=2)
    assert (report.first_failure.rank, report.culprits, report.findings[0].has_own_code) == (1, [5], False)


@pytest.mark.parametrize("step", [0, 1])
def test_a_split_that_each_rank_draws(step):
    def part(number):
        return shared_out(random_split(rows(96), [64, 32], torch.manual_seed(step * dist.get_rank()))[number])

    report = diagnose(lambda: part(1), against=lambda: part(0), ranks=2)
    assert [finding.check for finding in report.findings if finding.kind == "leak"] == ["leak_between_ranks"] * step


def test_what_is_predicted_is_what_torchrun_serves(tmp_path):
    command = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    subprocess.run([*command, loaders.__file__, tmp_path], check=True, capture_output=True)
    served = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    scan = Results.of(diagnose(loaders.REAL["sampler"], ranks=2)).scan
    predicted = [
        [scan.plan.keys.indices[scan.plan.rows_of(batch)].tolist() for batch in share.batches] for share in scan.ranks
    ]
    assert predicted == [each["sampler"] for each in served]
    scan = Results.of(diagnose(loaders.REAL["stream"], ranks=2)).scan
    assert [len(share.batches) for share in scan.ranks] == [len(each["stream"]) for each in served]


@pytest.mark.parametrize(
    ("target", "options", "says"),
    [
        (list, {"ranks": 129}, "from 1 to 128"),
        (DataLoader([1]), {"ranks": 2}, "takes a function"),
        (list, {"ranks": 2, "batch_size": 2}, "batch_size="),
    ],
)
def test_bad_options(target, options, says):
    with pytest.raises((TypeError, ValueError), match=says):
        nbh.diagnose(target, **options)


def test_a_plain_diagnosis_says_that_it_saw_one_share():
    assert "one rank's share of 2" in flat(diagnose(shared_out(rows(), num_replicas=2, rank=1)))


@pytest.mark.parametrize(("sets_epoch", "shuffle", "count"), [(False, True, 1), (True, True, 0), (False, False, 0)])
def test_watch_warns_once_of_a_missing_set_epoch(sets_epoch, shuffle, count):
    loader = shared_out(range(16), num_replicas=2, rank=0, shuffle=shuffle)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        next(iter(nbh.watch(loader)))
        for epoch in range(3):
            loader.sampler.set_epoch(epoch * sets_epoch)
            list(nbh.watch(loader))
    assert ["set_epoch" in str(each.message) for each in caught] == [True] * count
