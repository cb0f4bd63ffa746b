import collections
import dataclasses
import importlib
import pathlib

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset, get_worker_info

import nbhelpers as nbh
from nbhelpers.model import highlights
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Flaw
from nbhelpers.report.storage import archive
from nbhelpers.report.storage.records import dump_record, load_record
from tests.loaders import Made, Streamed, diagnose, fail, loader_of, needs_fork, odd_at, segfault
from tests.sharing.reports import Photos, assert_same, interrupted, marked, photos

pytestmark = needs_fork
Patch = collections.namedtuple("Patch", "scan corner")


def keyed(keys):
    return DataLoader(Made(lambda key: torch.ones(2 + (key is keys[2]))), batch_size=2, sampler=keys)


def sharded():
    for number in range(get_worker_info().id, 22, 2):
        yield {"x": torch.ones(2 + (number == 13)), "id": number}


class Holding(Dataset):
    def __init__(self, table):
        self.table, self.settings = table, {"size": 3}

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return {"x": torch.ones(2), "name": f"{index}.png"}


class Wrapper(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def tables():
    names = [f"{index}.png" for index in range(6)]
    held = [
        pd.DataFrame({"age": range(6), "file": names}),
        pd.DataFrame({"age": range(6)}),
        pd.Series(names),
        np.array(names),
        [None, None, *names[2:]],
        [{"image": name, "mask": f"masks/{name}"} for name in names],
        "all.h5",
    ]
    return DataLoader(Wrapper(ConcatDataset([*map(Holding, held)])), batch_size=4, shuffle=True)


def case(name):
    return lambda: importlib.import_module(f"tests.cases.{name}").build()


LOADERS = {
    "photos": photos,
    "markup": marked,
    "tables of files": tables,
    "empty": lambda: loader_of(torch.ones, 0),
    "all fail": lambda: loader_of(fail(ValueError("bad \udcff byte")), 6),
    "crash": lambda: loader_of(odd_at([5], segfault, 1.5), 8),
    "infinite": lambda: loader_of(odd_at([5], float("inf"), 1.5), 20, drop_last=True, batch_size=3),
    "unbatched": lambda: loader_of(torch.ones, 4, batch_size=None),
    "tuple keys": lambda: keyed([Patch("a", (0, 1)), ("a", (0, 2)), ["b", [0, 1]], ("c", ()), ("d", (1.5,))]),
    "mixed keys": lambda: keyed(["1", 1, 2.5, None, b"\xff", float("inf"), pathlib.Path("a/b"), 2**70, "\udcff"]),
    "tensor keys": lambda: keyed(list(torch.arange(6))),
    "keys out of range": lambda: DataLoader(Subset(ConcatDataset([Photos(3)]), [2, -1, 7]), sampler=[0, 1, 2, -1, 9]),
    "subset of names": lambda: DataLoader(Subset(marked().dataset, ["a", "b", "c"])),
    "stream with workers": lambda: DataLoader(Streamed(sharded), batch_size=3, num_workers=2, drop_last=True),
    "failing stream": case("stream_transform_rejects_grayscale"),
    "own collate": case("stereo_clip_breaks_padding_collate"),
    "ragged": case("variable_box_counts"),
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_loaded_report_is_the_same_and_saves_the_same(name, tmp_path):
    report = diagnose(LOADERS[name]())
    report.save(tmp_path / "first.nbh")
    loaded = nbh.Report.load(tmp_path / "first.nbh")
    assert_same(loaded, report)
    loaded.save(str(tmp_path / "second.nbh"))
    assert (tmp_path / "second.nbh").read_bytes() == (tmp_path / "first.nbh").read_bytes()


def reloaded(report, folder):
    report.save(folder / "report.nbh")
    return nbh.Report.load(folder / "report.nbh")


@dataclasses.dataclass(frozen=True)
class Tile:
    number: int = dataclasses.field(repr=False)


def test_keys_of_the_users_own_class_keep_their_text_and_stay_apart(tmp_path):
    keys = [Tile(number) for number in range(6)]
    loader = DataLoader(Made(lambda key: torch.ones(2 + (key.number == 2))), batch_size=2, sampler=keys)
    loaded = reloaded(report := diagnose(loader), tmp_path)
    assert_same(loaded, report, repr)
    assert loaded.samples.culprit.tolist() == [False, False, True, False, False, False]


def test_a_partial_scan_stays_partial(tmp_path):
    loaded = reloaded(report := diagnose(interrupted(odd=9), workers=1), tmp_path)
    assert loaded.partial
    assert_same(loaded, report)


def test_conclusions_that_need_more_than_the_scan_are_kept(tmp_path):
    report = diagnose(loader_of(lambda _: torch.ones(2), 8), expect=((None, 3), torch.float64))
    assert not report.ok
    assert_same(reloaded(report, tmp_path), report)


def test_a_loaded_report_is_explored_and_plotted_but_not_fixed(tmp_path):
    loaded = reloaded(report := diagnose(photos()), tmp_path)
    explorer = nbh.explore(loaded).wait()
    assert (explorer.batch, explorer.index) == (report.first_failure.batch, report.first_failure.index)
    for index in report.culprits:
        explorer.index = index
        assert report.origin(index).path in explorer.widget.html("table")
    explorer.close()
    heights = [
        [bar.get_height() for ax in nbh.plots.shapes(each).axes for bar in ax.patches] for each in (loaded, report)
    ]
    assert heights[0] == heights[1]
    with pytest.raises((nbh.NoFix, ValueError), match="without its dataset"):
        loaded.fix()


def test_origins_are_not_looked_up_row_by_row(tmp_path, monkeypatch):
    dataset = Subset(ConcatDataset([TensorDataset(torch.ones(300, 2))] * 2), torch.randperm(600))
    report = diagnose(DataLoader(dataset, batch_size=100))
    with monkeypatch.context() as patch:
        patch.setattr("nbhelpers.scan.origin.Origins.__call__", fail(AssertionError("row by row")))
        loaded = reloaded(report, tmp_path)
    assert_same(loaded, report)


def test_a_report_that_packs_like_a_bomb_still_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "FREE_UNPACKED", 0)
    monkeypatch.setattr(archive, "MAX_RATIO", 1)
    report = diagnose(loader_of(lambda _: 1.0, 3000, batch_size=500))
    assert_same(reloaded(report, tmp_path), report)


def test_every_flaw_has_a_name_in_the_format():
    assert [load_record(dump_record(flaw), Flaw) for flaw in Flaw] == list(Flaw)


@pytest.mark.parametrize(
    "highlight",
    [
        highlights.MarkValues((3.0, 255.0)),
        highlights.MarkFractions(),
        highlights.MarkBoxes("outside"),
        highlights.Counterparts((highlights.Counterpart(3, ("a", 1), "file a.png"),), other_split=True),
    ],
)
def test_a_finding_keeps_its_highlight(highlight):
    finding = Finding("values", "warning", "", "", highlight=highlight)
    assert load_record(dump_record(finding), Finding) == finding
