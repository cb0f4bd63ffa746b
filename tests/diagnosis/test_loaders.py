"""diagnose takes the user's loader as it is."""

import itertools
import os
import random
import time
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    Sampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    get_worker_info,
)

import nbhelpers as nbh
from tests.loaders import (
    Made,
    Streamed,
    diagnose,
    fail,
    loader_of,
    needs_fork,
    noise,
    odd_at,
    only,
    plain_epoch,
    segfault,
    sleep_for_ever,
)

pytestmark = needs_fork
ONE_SHORT = odd_at({9}, torch.ones(2), torch.ones(3))
Scene = namedtuple("Scene", "image target")


def test_a_dataset_takes_batch_size_and_collate_fn():
    assert diagnose(Made(ONE_SHORT), batch_size=4).first_failure.batch == 2
    assert diagnose(Made(ONE_SHORT), batch_size=4, collate_fn=list).ok


@pytest.mark.parametrize(
    ("target", "says"),
    [
        (None, "got None"),
        (3, "type int"),
        (iter([1]), "an iterator"),
        (Made, "class Made itself"),
        ({"train": 1}, "one of its loaders"),
        (torch.nn.Linear(1, 1), "type Linear"),
    ],
)
def test_a_non_loader_gets_a_clear_error(target, says):
    with pytest.raises(TypeError, match=says):
        nbh.diagnose(target)


@pytest.mark.parametrize(
    "option", [{"timeout": 0}, {"workers": -1}, {"limit": 0}, {"limit": 2.5}, {"client": "host"}, {"batch_size": 2}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        nbh.diagnose(loader_of(ONE_SHORT), **option)


@pytest.mark.parametrize("key_of", ["k{:02}".format, lambda number: (number // 4, number % 4), np.int64, torch.tensor])
def test_keys_reach_the_dataset_as_the_sampler_gave_them(key_of):
    keys = [key_of(number) for number in range(12)]

    def read(key):
        assert type(key) is type(keys[0])
        return ONE_SHORT(keys.index(key))

    report = diagnose(DataLoader(Made(read, 12), 4, sampler=keys))
    assert report.culprits == [keys[9]]
    assert (report.first_failure.batch, report.first_failure.position) == (2, 1)
    assert len(list(report.fix(quiet=True))) == 3


def test_without_batching_only_conversion_can_fail():
    report = diagnose(loader_of(odd_at({3}, np.ones(3)[::-1], np.ones(3)), batch_size=None))
    assert (only(report).kind, report.first_failure.batch, report.culprits) == ("layout", 3, [3])
    assert diagnose(loader_of(lambda index: noise(index, 1 + index), batch_size=None)).findings == []


@pytest.mark.parametrize(("odd", "kind"), [(fail(OSError()), "load"), (segfault, "crash"), (torch.ones(2), "shape")])
def test_getitems_is_used_and_narrowed_to_the_sample(odd, kind):
    class Bulk(Made):
        def __getitem__(self, index):
            raise AssertionError("torch would not call this")

        def __getitems__(self, indices):
            return [self.make(index) for index in indices]

    report = diagnose(DataLoader(Subset(Bulk(odd_at({10}, odd, torch.ones(3))), range(1, 40)), 4))
    assert (only(report).kind, report.culprits, report.first_failure.position) == (kind, [9], 1)


def test_fields_are_named_through_any_container():
    @dataclass
    class Target:
        views: list

    def make(index):
        return Scene(torch.ones(2), {"inner": Target([torch.ones(1), ONE_SHORT(index)])})

    report = diagnose(loader_of(make, collate_fn=nbh.fixes.Collate()))
    assert (only(report).field, report.culprits) == ("target/inner/views/1", [9])


def test_origin_follows_wrappers_to_the_file():
    class Files(Made):
        def __init__(self):
            super().__init__(lambda index: {"x": ONE_SHORT(index), "case_id": 100 + index})
            self.samples = [(f"cats/{index}.png", 0) for index in range(40)]

    healthy = Made(lambda index: {"x": torch.ones(3), "case_id": index}, 5)
    report = diagnose(DataLoader(Subset(ConcatDataset([healthy, Files()]), range(10, 30)), 4))
    assert (
        report.first_failure.origin
        == "Subset[4] -> ConcatDataset[14] -> Files[9], probably file cats/9.png, case_id 109"
    )
    assert report.origin(4).path == "cats/9.png"
    with pytest.raises(KeyError, match="not among"):
        report.origin(99)


class Some(Sampler):
    def __iter__(self):
        return iter(random.sample(range(30), 15))


@pytest.mark.parametrize(
    ("sampler", "reaches"),
    [
        (DistributedSampler(range(40), 8, 0, shuffle=False), range(40)),
        (WeightedRandomSampler([1.0] * 30 + [0.0] * 10, 4), range(30)),
        (SubsetRandomSampler(range(30)), range(30)),
        (Some(), range(30)),
    ],
)
def test_samples_that_another_epoch_may_draw_are_read_and_no_others(sampler, reaches):
    random.seed(1)
    report = diagnose(loader_of(odd_at({9, 35}, fail(OSError()), torch.ones(3)), sampler=sampler, drop_last=True))
    assert report.samples["index"].tolist() == list(reaches)
    assert report.culprits == [index for index in (9, 35) if index in reaches]


class FromEntropy(Sampler):
    def __iter__(self):
        return iter(random.Random(os.urandom(8)).sample(range(40), 40))


@pytest.mark.parametrize(
    ("order", "says"),
    [
        ({"shuffle": True}, "until the next random draw"),
        ({"shuffle": True, "generator": torch.Generator()}, "for the next epoch only"),
        ({"sampler": FromEntropy()}, "cannot be predicted"),
    ],
)
def test_the_report_says_how_long_the_order_holds(order, says):
    assert says in " ".join(str(diagnose(loader_of(ONE_SHORT, **order))).split())
    assert "Indices always hold" not in " ".join(str(diagnose(loader_of(ONE_SHORT))).split())


@pytest.mark.parametrize(
    "loader",
    [DataLoader(Streamed(itertools.count), 100), loader_of(float, batch_size=100, sampler=itertools.cycle(range(40)))],
    ids=["stream", "sampler"],
)
def test_what_never_ends_stops_at_the_default_limit(loader):
    report = diagnose(loader)
    assert report.ok and not report.partial
    assert report.batches["size"].sum() == 20_000
    assert "limit of 20,000 samples" in " ".join(str(report).split())


@pytest.mark.parametrize("loader", [loader_of(ONE_SHORT), DataLoader(Streamed(lambda: map(ONE_SHORT, range(40))), 4)])
def test_limit(loader):
    report = diagnose(loader, limit=9)
    assert (len(report.samples), report.findings) == (9, [])
    assert report.verdict == f"No fault found in the first 9{' of 40' * hasattr(loader.dataset, '__len__')} samples."
    assert diagnose(loader, limit=40).culprits == [9]
    assert "limit" not in str(diagnose(loader, limit=40))


@pytest.mark.parametrize(("odd", "kind"), [(segfault, "crash"), (sleep_for_ever, "hang"), (torch.ones(2), "shape")])
def test_a_stream_names_the_position(odd, kind):
    report = diagnose(
        DataLoader(Streamed(lambda: map(odd_at({9}, odd, torch.ones(3)), range(40))), 4),
        timeout=1 if kind == "hang" else 20,
    )
    assert (only(report).kind, report.culprits) == (kind, [9])
    assert (report.first_failure.batch, report.first_failure.position) == (2, 1)


@pytest.mark.parametrize("drop_last", [False, True])
def test_uneven_shards_are_numbered_as_they_arrive(drop_last):
    def shard():
        return map(
            odd_at({17}, torch.ones(2), lambda i: torch.full((3,), i + get_worker_info().id / 2)),
            range(22 if get_worker_info().id else 6),
        )

    loader = DataLoader(Streamed(shard), 4, num_workers=2, drop_last=drop_last)
    report = diagnose(loader)
    assert report.first_failure.batch == len(plain_epoch(loader)[0])
    assert report.first_failure.origin == "worker 1's Streamed[17]"
    assert plain_epoch(report.fix(quiet=True))[1] is None


def test_a_stop_iteration_hides_later_failures_from_this_epoch():
    loader = loader_of(odd_at({5}, fail(StopIteration()), ONE_SHORT))
    report = diagnose(loader)
    assert plain_epoch(loader)[1] is None
    assert (report.first_failure, report.culprits) == (None, [5, 9])


def test_the_tables_have_a_row_for_each_sample_and_batch():
    report = diagnose(
        loader_of(odd_at({2}, fail(OSError("gone")), lambda index: {"x": ONE_SHORT(index), "tag": "a"}), 12)
    )
    samples, batches = report.samples.set_index("index"), report.batches
    assert samples.loc[9, ["batch", "position", "kind", "x.shape", "x.max", "tag.text"]].tolist() == [
        2,
        1,
        "shape",
        (2,),
        1,
        "a",
    ]
    assert samples.loc[2, "error"] == "OSError: gone"
    assert batches.status.tolist() == ["fails", "ok", "fails"]
    assert batches["index"].tolist() == [2, None, 9]


def test_users_text_stays_text():
    key = "<img src=x onerror=alert(1)>\x1b[2J'\n"
    report = diagnose(loader_of(lambda index: {key: noise(index, 1 + index % 4), "name": f"<b>{index}"}))
    assert "<img" not in report._repr_html_()
    assert "\x1b" not in str(report)
    namespace = {"loader": report._results.source.loader}
    exec(only(report).code, namespace)
    assert next(iter(namespace["loader"]))[key].shape == (4, 4)


def test_the_slowest_sample_is_named():
    report = diagnose(loader_of(lambda index: time.sleep(0.3 * (index == 7)) or 1.0))
    assert report.timing.slowest[0][0] == 7
    assert report.ok and "slow at index 7" in report.verdict
    assert "Reading takes most" in repr(report.timing)
    assert "far behind the rest: index 7" in " ".join(str(report).split())


def test_progress_bar(capsys):
    nbh.diagnose(loader_of(ONE_SHORT))
    assert "samples" in capsys.readouterr().err
    nbh.diagnose(loader_of(lambda index: print(index) or 1), progress=False)
    assert capsys.readouterr() == ("", "")


def test_a_table_that_kept_its_old_labels_is_one_finding_that_names_iloc():
    table = pd.DataFrame({"x": np.arange(44.0)}).drop([7, 30, 39, 40])
    finding = only(diagnose(loader_of(lambda index: table["x"][index], len(table))))
    assert (finding.kind, finding.indices) == ("load", [7, 30, 39])
    assert ".iloc[index]" in finding.remedy
