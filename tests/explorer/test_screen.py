"""What comes first on the screen, what is marked, and what is left out."""

import re

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import nbhelpers as nbh
from nbhelpers.plots.rendering import picture_of
from tests.checks.pipeline.cases import as_dict
from tests.checks.pipeline.data import flip, piped
from tests.checks.text.data import batches
from tests.explorer import loaders
from tests.explorer.reading import act, choose, markup, pictures, shown
from tests.loaders import diagnose, needs_fork, noise


def order(explorer):
    panels = re.findall(r'data-slot="(\w+)"', markup(explorer, "root"))
    return [panel for panel in panels if markup(explorer, panel)]


def marks(explorer):
    return re.findall(r"<mark>(.*?)</mark>", markup(explorer, "table"))


def test_the_verdict_and_the_worst_finding_come_first(explore):
    explorer = explore(loaders.twice_faulty()).wait()
    assert order(explorer)[:3] == ["headline", "findings", "tabs"]
    assert re.findall(r"<details[^>]*?( open)?>", markup(explorer, "findings")) == [" open", "", ""]


def test_a_view_with_nothing_to_show_is_left_out(explore):
    explorer = explore([noise(index, 5) for index in range(4)], batch_size=4).wait()
    assert order(explorer) == ["headline", "tabs", "controls", "table", "title", "values", "outcome", "coverage"]
    assert "failure" not in shown(explorer, "controls")


def test_each_culprit_has_only_its_own_axis_marked(explore):
    shapes = {1: (1, 48, 64), 2: (3, 48, 70)}
    explorer = explore([noise(index, *shapes.get(index, (3, 48, 64))) for index in range(24)], batch_size=4).wait()
    assert marks(explorer) == ["1", "70"]
    assert re.findall(r"axis \d", shown(explorer, "shapes")) == ["axis 0", "axis 2"]


def test_of_ragged_sizes_only_the_axis_that_stops_the_batch_is_marked(explore):
    samples = [noise(index, 20 + index // 2, 30 + index) for index in range(24)]
    assert marks(explore(samples, batch_size=4).wait()) == ["31"]


def test_a_nan_loss_opens_on_the_field_that_causes_it(explore):
    samples = [
        {"image": noise(index, 3, 32, 32), "depth": noise(index + 50, 1, 16, 16).abs() + 1} for index in range(16)
    ]
    samples[9]["depth"][0, 3, 3] = -0.5
    report = diagnose(DataLoader(samples, 4), step=lambda batch: batch["depth"].log().mean())
    explorer = explore(report).wait()
    assert (explorer.index, explorer.field) == (9, "depth")
    assert marks(explorer)[0].startswith("-0.5 to")
    for html in markup(explorer, "pictures"), report.to_html():
        assert "makes the loss NaN: (1, 16, 16) float32, -0.5 to" in html


def test_a_text_loader_opens_on_its_text_and_has_a_gallery(explore):
    texts = [f"review {index} says that the film was slow, but that its ending made up for that" for index in range(8)]
    explorer = explore([{"label": index % 2, "text": text} for index, text in enumerate(texts)], batch_size=4).wait()
    assert explorer.field == "text"
    assert f"{texts[0][:57]}..." in shown(explorer, "table")
    assert texts[3] in shown(explorer, "tile-3")


@needs_fork
def test_the_gallery_of_tokens_is_decoded(explore):
    explorer = explore(batches()).wait()
    assert re.match(r"\[ignored: ⟨<s>⟩ w\d+.*\[target: .*⟨</s>⟩]", shown(explorer, "tile-1"))


def test_each_column_of_a_window_fills_its_own_line(explore):
    series = noise(0, 200, 3).cumsum(0) * torch.tensor([1, 1000, 0.001])
    explorer = explore([series[start : start + 48] for start in range(100)], batch_size=4).wait()
    data = explorer._session.sample._shown[0].preview
    is_drawn = np.array(picture_of(data, 300))[..., 3].any(axis=1)
    assert all(track.mean() > 0.8 for track in np.split(is_drawn, 3))


def test_a_sample_that_the_baseline_knows_says_so(explore):
    samples = [noise(index, 6) / (index not in (1, 2)) for index in range(40)]
    samples[2][0] = 0
    baseline = diagnose(DataLoader([samples[0], samples[1], *samples[3:]], 4))
    explorer = explore(samples, batch_size=4, baseline=baseline).wait()
    assert re.findall("(known: )?holds infinity", shown(explorer, "table")) == ["known: ", ""]


class Sites(Dataset):
    """A folder for each site. The last but one is darker."""

    def __init__(self, root, sites):
        self.paths = [root / f"site{index % sites:02}" / f"case{index}" / "scan.npy" for index in range(4 * sites)]
        for index, path in enumerate(self.paths):
            path.parent.mkdir(parents=True)
            np.save(path, noise(index, 1, 12, 12).numpy() * (0.6 if index % sites == sites - 2 else 1))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.load(self.paths[index])


@pytest.mark.parametrize(("sites", "others"), [(14, []), (30, ["11 others"])])
def test_folders_are_groups_and_the_odd_one_is_never_among_the_others(explore, tmp_path, sites, others):
    explorer = explore(Sites(tmp_path, sites), batch_size=4).wait()
    act(explorer, "tab", "dataset")
    choose(explorer, "profile", "group", "folder")
    figure = nbh.plots.profile(explorer.report, by="folder")
    for text in shown(explorer, "profile"), " ".join(each.get_text() for each in figure.legends[0].get_texts()):
        assert f"site{sites - 2}" in text
        assert [*set(re.findall(r"\d+ others", text))] == others


def test_a_fault_of_the_pipeline_has_its_steps_and_draws_below_the_finding(explore):
    loader = piped(as_dict)
    loader.dataset.transform = lambda sample: sample | {"image": flip(sample["image"])[0].copy()}  # and no Compose
    explorer = explore(loader).wait()
    assert order(explorer)[1:4] == ["findings", "steps", "draws"]
    assert (len(pictures(explorer, "steps")), len(pictures(explorer, "draws"))) == (2, 6)


@needs_fork
def test_each_rank_counts_its_own_batches(explore):
    rows = noise(0, 48, 6)
    explorer = explore(lambda: DataLoader(rows, 4, sampler=DistributedSampler(rows, shuffle=False)), ranks=2).wait()
    explorer.index = 1
    act(explorer, "typed_batch", 3)
    assert shown(explorer, "outcome").startswith("Batch 3 of rank 1")
    assert re.search(r'rank 1, batch <input[^>]* value="3"', markup(explorer, "controls"))
    assert explorer.index == 25
    act(explorer, "typed_batch", 6)
    assert "Rank 1 has no batch 6" in shown(explorer, "alert")
