"""The explorer's views of the data: the gallery, the dataset, marked faults, matches and transforms."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import nbhelpers as nbh
from nbhelpers.model.highlights import Counterpart, Counterparts, MarkBoxes, MarkFractions, MarkValues
from nbhelpers.report.results import Results
from tests.browser.lab import REPOSITORY, poll
from tests.explorer import loaders
from tests.explorer.reading import act, choose, click, markup, pictures, shown


def diagnose(loader, **options):
    return nbh.diagnose(loader, progress=False, **options)


def tile(explorer, place):
    [picture] = pictures(explorer, f"tile-{place}")
    return picture


def red(picture):
    """The places of the pixels that mark a fault, as (x, y) in fractions of the picture."""
    found = np.argwhere((picture[..., 0] > 220) & (picture[..., 1:] < 80).all(axis=2))
    return (found / picture.shape[:2])[:, ::-1]


def listed(explorer):
    return [int(row) for row in re.findall(r'<tr [^>]*data-arg="(\d+)"', markup(explorer, "table"))]


def test_the_gallery_shows_the_batch_on_one_scale_with_masks_and_labels(explore):
    explorer = explore(loaders.segmented()).wait()
    assert shown(explorer, "gallery").startswith("0 0 · Oslo 1 1 · Lund 2 0 · Graz")
    assert [tile(explorer, place)[-1, -1, 0] for place in range(3)] == pytest.approx([255, 255, 128], abs=3)
    assert [np.ptp(tile(explorer, 0)[y, x]) > 40 for y, x in ((48, 48), (48, 120))] == [True, False]
    assert 'alt="index 2: (1, 32, 48) float32, 0 to 0.5; field' in markup(explorer, "tile-2")
    click(explorer, "gallery", "index 4")
    assert explorer.index == 4


def test_volumes_in_the_gallery_follow_the_viewers_window(explore):
    explorer = explore(loaders.scans())
    explorer.viewer.window = "brain"
    explorer._session.on_pause()
    assert "window: 0 to 80" in shown(explorer, "gallery")
    assert "no slices" in shown(explorer, "tile-2")
    assert tile(explorer, 0)[96, 80, 0] > 50


def test_a_stream_fills_the_gallery_in_its_own_order(explore):
    class Greys(IterableDataset):
        def __iter__(self):
            return (torch.linspace(0, 1, 256).reshape(1, 16, 16).clamp(min=number / 10) for number in range(8))

    explorer = explore(Greys(), batch_size=4)
    explorer.batch = 1
    explorer.wait()
    assert [tile(explorer, place)[0, 0, 0] / 255 for place in range(4)] == pytest.approx([0.4, 0.5, 0.6, 0.7], abs=0.02)


def test_the_dataset_is_grouped_filtered_and_sorted(explore):
    explorer = explore(loaders.segmented()).wait()
    act(explorer, "tab", "dataset")
    choose(explorer, "profile", "group", "site")
    click(explorer, "profile", "label 1: 4 samples in group Graz")
    assert shown(explorer, "listing").startswith("4 samples where site is Graz and label is 1")
    assert listed(explorer) == [5, 11, 17, 23]
    click(explorer, "profile", "label 1: 4 samples in group Graz")
    choose(explorer, "listing", "sort", "image: highest value")
    act(explorer, "reverse")
    assert listed(explorer) == [2, 5, 8, 11, 14, 17, 20, 23]
    assert (explorer.index, explorer.batch) == (2, 0)
    act(explorer, "page", 8)
    act(explorer, "down")
    assert explorer.index == 1
    act(explorer, "tab", "batches")
    assert listed(explorer) == [0, 1, 2, 3, 4, 5]
    assert not shown(explorer.wait(), "alert")


def test_culprits_are_listed_worst_first(explore):
    sizes = {3: 63, 11: 8, 20: 48}
    samples = [torch.full((sizes.get(index, 64),), float("nan") if index == 1 else 1.0) for index in range(60)]
    explorer = explore(DataLoader(samples, batch_size=4)).wait()
    assert "index 11 20 3 See all 3" in shown(explorer, "findings")
    act(explorer, "tab", "culprits")
    assert listed(explorer) == [11, 20, 3, 1]


def test_values_are_written_whole(explore):
    samples = [{"ids": torch.arange(300) + 1000, "weight": np.float32(0.1234 + index / 1e5)} for index in range(4)]
    explorer = explore(samples, batch_size=2).wait()
    assert "1298, 1299]" in shown(explorer, "values")
    assert "weight 0.1234 0.12341" in shown(explorer, "values")
    assert "0.12341" in shown(explorer, "table")


@pytest.mark.parametrize(("stray", "highlight"), [(9, MarkValues((9,))), (0.5, MarkFractions())])
def test_a_single_faulty_pixel_of_a_mask_is_marked(explore, stray, highlight):
    loader = loaders.segmented()
    for index, sample in enumerate(loader.dataset):
        sample["mask"] = sample["mask"].float()
        sample["mask"][24, 40] = stray * (index == 7)
    explorer = explore(loaders.with_finding(diagnose(loader), field="mask", indices=[7], highlight=highlight)).wait()
    culprit, typical = pictures(explorer, "pictures")
    for picture in culprit, tile(explorer, 1):
        assert red(picture).mean(axis=0) == pytest.approx([40.5 / 48, 24.5 / 32], abs=0.02)
    assert not red(typical).size
    assert "1 pixel at fault in red" in shown(explorer, "pictures")


def test_a_volume_opens_on_the_slice_with_the_fault(explore):
    samples = [dict(loaders.scans(mask=True).dataset[0]) for _ in range(4)]
    samples[2]["mask"] = samples[2]["mask"].copy()
    samples[2]["mask"][6, 5, 5] = 9
    report = loaders.with_finding(
        diagnose(samples, batch_size=4), field="mask", indices=[2], highlight=MarkValues((9,))
    )
    explorer = explore(report).wait()
    assert explorer.viewer.slice == 6
    assert "slice 6 of 8" in markup(explorer, "tile-2")
    assert red(tile(explorer, 2)).size


@pytest.mark.parametrize(
    ("fault", "box", "left"), [("no_area", [8, 12, 8, 18], 0.25), ("outside", [24, 6, 40, 18], 0.6)]
)
def test_only_the_faulty_box_is_marked(explore, fault, box, left):
    boxes = [torch.tensor([[2.0, 3, 12, 9], box if index == 4 else [20, 4, 30, 18]]) for index in range(40)]
    loader = DataLoader([{"image": torch.zeros(3, 24, 32), "boxes": each} for each in boxes], batch_size=4)
    report = loaders.with_finding(diagnose(loader), field="boxes", indices=[4], highlight=MarkBoxes(fault))
    culprit, typical = pictures(explore(report).wait(), "pictures")
    assert red(culprit)[:, 0].min() == pytest.approx(left, abs=0.05)
    assert not red(typical).size


def test_a_copy_and_a_leak_are_shown_beside_their_match(explore):
    report, train = diagnose(loaders.segmented()), diagnose(loaders.Piped())
    pairs = (Counterpart(7, 3, "file train/3.png"),)
    copy = loaders.with_finding(report, field="image", indices=[7], highlight=Counterparts(pairs))
    assert "Its match: index 3" in shown(explore(copy).wait(), "pictures")

    leak = Results.of(loaders.with_finding(report, field="image", indices=[7], highlight=Counterparts(pairs, True)))
    alone = explore(nbh.Report(leak)).wait()
    assert "other split: index 3, file train/3.png Its picture needs" in shown(alone, "pictures")
    both = nbh.Report(replace(leak, source=replace(leak.source, against=Results.of(train))))
    assert "other split: index 3 (1, 12, 12) float32" in shown(explore(both).wait(), "pictures")
    assert [len(ax.images) for ax in nbh.plots.sample(both, 7).axes] == [1, 1]


def test_the_steps_end_in_the_draw_on_show_and_further_draws_differ(explore):
    state = torch.get_rng_state()
    explorer = explore(loaders.Augmented(), batch_size=4).wait()
    act(explorer, "steps")
    act(explorer, "draws")
    explorer.wait()

    def edge(picture):
        return np.diff(picture[0, :, 0]).argmin() / picture.shape[1]

    assert edge(pictures(explorer, "steps")[-1]) == pytest.approx(edge(pictures(explorer, "pictures")[0]), abs=0.01)
    assert len({edge(picture) for picture in pictures(explorer, "draws")}) >= 4
    assert torch.equal(state, torch.get_rng_state())


def test_a_sample_that_hangs_holds_up_no_other_picture(explore, tmp_path):
    before = set(psutil.Process().children(recursive=True))
    explorer = explore(loaders.Hanging(tmp_path / "never"), batch_size=4, workers=1, timeout=600)
    poll(lambda: "not read" in shown(explorer, "strip"), "a partial report")
    act(explorer, "row", 41)
    poll(lambda: all("index 4" in markup(explorer, f"tile-{place}") for place in (0, 2, 3)), "the other pictures")
    assert "reading index 41" in shown(explorer, "title")
    act(explorer, "row", 70)
    poll(lambda: "index 70" in shown(explorer, "pictures"), "the next sample")
    explorer.close()
    poll(lambda: set(psutil.Process().children(recursive=True)) <= before, "the children to end")


def test_a_script_does_not_wait_for_matplotlib_and_ends_although_pictures_are_still_to_come():
    code = """
import sys, nbhelpers, torch
explore = nbhelpers.explore
print("matplotlib" in sys.modules)
print(explore([torch.rand(1, 32, 32)] * 8, workers=0).index)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=REPOSITORY, timeout=120)
    assert printed == "False\n0\n"


def test_the_axis_of_a_profile_is_marked_where_it_is_broken(explore):
    samples = [torch.linspace(0, 2500 if index == 7 else 1 + index / 100, 64) for index in range(41)]
    explorer = explore(samples).wait()
    act(explorer, "tab", "dataset")
    assert "highest value 1 1.4 // 2500" in shown(explorer, "profile")
    assert "nbx-break" in markup(explorer, "profile")
