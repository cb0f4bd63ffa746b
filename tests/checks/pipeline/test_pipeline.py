import time

import numpy as np
import pytest
import torch

import nbhelpers as nbh
from nbhelpers.checks.pipeline.audit import measure
from nbhelpers.report.results import Results
from tests.checks.pipeline import cases
from tests.checks.pipeline.cases import FAULTY, HEALTHY
from tests.checks.pipeline.catalogue import CASES, flipped, other_statistics
from tests.checks.pipeline.data import chw, crop, normalise, photo, piped, scan, to_unit
from tests.explorer.reading import act, shown
from tests.loaders import Streamed, diagnose, flat, loader_of, needs_fork, noise, only

pytestmark = needs_fork
IN_CATALOGUE = {loader for case in CASES.values() for loader in (case[0], case[4])}


@pytest.mark.parametrize("name", [name for name, case in FAULTY.items() if case[2] not in IN_CATALOGUE])
def test_a_faulty_pipeline_is_blamed_and_no_sample(name):
    check, says, build = FAULTY[name]
    report = diagnose(build())
    assert (only(report).check, report.culprits) == (check, [])
    assert says in flat(report)


@pytest.mark.parametrize("name", [name for name, build in HEALTHY.items() if build not in IN_CATALOGUE])
def test_a_healthy_pipeline_is_quiet(name):
    # The pictures are cuts of one photo, and some of them overlap.
    assert diagnose(HEALTHY[name](), ignore=["near_copies"]).findings == []


def outcome(report, check):
    return next(each for each in Results.of(report).summary.outcomes if each.check == check)


def draws_in(report):
    return sum(len(record.reads) for record in Results.of(report).scan.draw_records(measure.AUDIT).values())


def test_the_draws_are_bounded_and_slow_samples_get_fewer(monkeypatch):
    assert draws_in(diagnose(loader_of(lambda i: noise(i, 30)))) == 0
    assert draws_in(diagnose(piped(lambda i: photo(i % 8, 16), length=500))) == measure.ROWS
    monkeypatch.setattr(measure, "SECONDS", 0.01)
    assert draws_in(diagnose(piped(lambda i: time.sleep(0.01) or photo(i)))) == measure.LEAST_ROWS


def test_a_stream_has_its_values_checked_but_not_its_draws():
    stream = Streamed(lambda: (cases.segmented(normalise(photo(i)) * 255, cases.scene(i)[1]) for i in range(8)))
    report = diagnose(torch.utils.data.DataLoader(stream, 4))
    assert "without scaling" in only(report).headline
    assert outcome(report, "parted_targets").result == "not run"


def validation(*steps, load=photo):
    return piped(load, *steps, first=100, shuffle=False)


def test_a_saved_report_can_be_the_other_split(tmp_path):
    diagnose(piped(photo, flipped, to_unit, normalise, chw)).save(tmp_path / "train.nbh")
    report = diagnose(validation(to_unit, other_statistics, chw), against=tmp_path / "train.nbh")
    assert "(x - 115) / 66.3" in only(report).message
    report = diagnose(piped(photo, flipped, to_unit, normalise, chw, first=100), against=tmp_path / "train.nbh")
    assert "at flipped" in only(report).message


def test_a_report_without_draws_is_not_compared():
    train = diagnose(piped(photo, to_unit, chw), select=["nonfinite_values"])
    assert outcome(diagnose(validation(to_unit, chw), against=train), "preprocessing_drift").result == "not run"


def test_training_may_be_compared_with_validation_too():
    train = piped(photo, flipped, to_unit, chw)
    assert diagnose(train, against=validation(to_unit, chw)).findings == []
    assert "In the other split" in only(diagnose(train, against=validation(flipped, to_unit, chw))).message


def test_other_statistics_show_in_plain_code():
    train, other = piped(lambda i: chw(normalise(photo(i) / 255))), lambda i: chw(photo(i) / 127.5 - 1)
    assert "(x - 128) / 128" in only(diagnose(validation(load=other), against=train)).message


def test_another_window_is_found_and_patches_are_not():
    def load(i):
        return dict(zip(("image", "label"), scan(i), strict=True))

    def patch(sample):
        parts = crop(*(each.T for each in sample.values()), side=20)
        return dict(zip(sample, (each.T.copy() for each in parts), strict=True))

    whole = diagnose(validation(cases.window, load=load))
    patches = diagnose(piped(load, cases.window, patch), against=whole)
    assert {outcome(patches, check).result for check in ("label_crops", "preprocessing_drift")} == {"passed"}
    report = diagnose(piped(load, lambda sample: cases.window(sample, low=-110, high=190)), against=whole)
    assert "(x - (-110)) / 300" in only(report).message


@pytest.fixture(scope="module")
def parted():
    def load(i):
        return cases.as_dict(i) | {"path": f"/data/Miller_{i}.png"}

    def flip_only_the_picture(sample):
        return sample | {"image": flipped(sample["image"]).copy()}

    return diagnose(piped(load, flip_only_the_picture, dict.copy))


def test_the_figure_has_the_draws_and_the_steps(parted):
    figure = nbh.plots.draws(parted, 3, count=4)
    assert [ax.get_title() for ax in figure.axes] == [
        *(f"draw {n}" for n in range(4)),
        "0 as loaded",
        "1\nflip_only_the_picture",
    ]
    assert len({np.asarray(ax.images[0].get_array()).tobytes() for ax in figure.axes[:4]}) == 2
    with pytest.raises(ValueError, match="count"):
        nbh.plots.draws(parted, 3, count=0)


def test_a_shared_page_names_the_step_and_pictures_the_draws(parted):
    page = parted.to_html()
    assert "flip_only_the_picture has flipped" in page and 'alt="Draws of index' in page
    assert "Miller" not in page
    assert "Draws of" not in parted.to_html(pictures=False)


def test_the_explorer_opens_on_the_example_and_draws_again(parted):
    explorer = nbh.explore(parted).wait()
    try:
        first = shown(explorer, "draws")
        assert "draw 1" in first and "flip_only_the_picture" in shown(explorer, "steps")
        act(explorer, "again")
        assert "draw 7" in shown(explorer.wait(), "draws")
    finally:
        explorer.close()
