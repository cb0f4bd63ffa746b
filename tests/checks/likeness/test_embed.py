import csv
import io

import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.checks.likeness.data import CLASSES, classes_with, field, first_field, points
from tests.loaders import diagnose, needs_fork, only

pytestmark = needs_fork
NAMES = ["=1+1", "<b>café</b>", 'a, "b"']
WRONG = {7: 2, 30: 1}


@pytest.fixture(scope="module")
def report():
    samples = [
        {
            "image": field(i % 3, 12, 12)[None] + field(100 + i, 12, 12) / 3,
            "label": NAMES[WRONG.get(i, i % 3)],
            "name": f"Ada{i}",
        }
        for i in range(90)
    ]
    return diagnose(DataLoader(samples, 8, shuffle=True), embed=lambda batch: batch["image"])


def test_each_doubt_has_its_likelier_class_and_the_most_certain_comes_first(report):
    table = report.review
    assert list(table["index"]) == only(report).indices and table["score"].is_monotonic_decreasing
    assert dict(zip(table["index"], table["likelier_label"], strict=True)) == {7: NAMES[1], 30: NAMES[0]}
    assert all(other % 3 == row["index"] % 3 for _, row in table.iterrows() for other in row["neighbours"])


def test_the_csv_keeps_text_as_text_and_survives_saving(report, tmp_path):
    report.save(tmp_path / "report.nbh")
    nbh.Report.load(tmp_path / "report.nbh").to_csv(tmp_path / "review.csv")
    text = (tmp_path / "review.csv").read_text("utf-8-sig")
    assert text == report.to_csv()
    lines = {line["index"]: line for line in csv.DictReader(io.StringIO(text))}
    assert [lines["7"]["label"], lines["30"]["label"], lines["30"]["likelier_label"]] == [*NAMES[:0:-1], "'=1+1"]
    assert "Ada7" in lines["7"]["origin"]


def test_nothing_identifies_a_sample_unless_asked(report):
    for text in report.to_csv(identifiers=False), report.to_html(pictures=False), report.to_markdown():
        assert "Ada" not in text and "caf" not in text


def test_the_views_show_a_doubtful_label_beside_its_neighbours(report):
    explorer = nbh.explore(report)
    explorer.index = 30
    page = explorer.wait().widget.html("neighbours")
    explorer.close()
    assert page.count("<img") == 5 and "&lt;b&gt;caf" in page and "<b>caf" not in page
    assert len(nbh.plots.neighbours(report, 30).axes) == 6
    with pytest.raises(ValueError, match="no doubtful label"):
        nbh.plots.neighbours(report, 1)


def test_the_model_is_run_for_evaluation_and_left_as_it_was():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.9), torch.nn.Linear(8, 700))
    state = torch.get_rng_state()
    labels = torch.cat([classes_with({7: 0}), CLASSES[:1]])  # the last batch has one sample
    report = diagnose(points(labels, torch.arange(161) % 4), embed=lambda batch: model(batch[0]))
    assert report.culprits == [7]
    assert all(each.training for each in model.modules()) and not model[0].num_batches_tracked
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("apart", [1, 3, 5])
def test_overlapping_classes_stay_quiet(apart):
    assert diagnose(points(torch.arange(500) % 3, apart=apart, seed=apart), embed=first_field).findings == []


def test_a_few_wrong_labels_in_a_small_set_do_not_pass_for_an_overlap():
    classes, wrong = torch.arange(150) % 3, torch.arange(5, 150, 25)
    labels = classes.index_put((wrong,), (classes[wrong] + 1) % 3)
    culprits = diagnose(points(labels, classes, apart=3.5), embed=first_field).culprits
    assert set(wrong.tolist()) <= set(culprits) and len(culprits) <= 8


def test_wrong_labels_are_found_beside_two_classes_that_are_confused():
    report = diagnose(points(classes_with({4: 1, 9: 0}), CLASSES.clamp(max=2)), embed=first_field)
    assert report.culprits == [4, 9]
    assert [each.check for each in report.findings] == ["wrong_labels", "confused_classes"]


@pytest.mark.parametrize("embed", [lambda batch: {"hidden": batch[0]}, lambda batch: batch[0] / 0, lambda _: 1 / 0])
def test_a_function_that_gives_no_vectors_is_reported(embed):
    report = diagnose(points(CLASSES), embed=embed)
    assert (only(report).check, report.checks.loc["wrong_labels", "result"]) == ("failing_embed", "not run")
