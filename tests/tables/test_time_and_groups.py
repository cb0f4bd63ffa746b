import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, random_split

from nbhelpers.plots.fields import layout_of
from nbhelpers.report.results import Results
from tests.loaders import alarms, diagnose, needs_fork, noise, only

pytestmark = needs_fork
WALK = noise(0, 3000, 3).cumsum(0)
SERIES = {
    "three features": WALK,
    "rounded": WALK[:, 0].round(decimals=1),
    "twenty features": noise(1, 3000, 20),
}


def windows(series, start=0, stop=3000, past=48, future=1, stride=1, lead=0):
    """`lead` steps of the input are at the start of the target too."""
    cuts = range(start + past, stop - future + 1, stride)
    return [(series[cut - past : cut], series[cut - lead : cut + future]) for cut in cuts]


def compared(val, train):
    return diagnose(DataLoader(val, 32), against=DataLoader(train, 32, shuffle=True))


@pytest.mark.parametrize(("name", "stride"), [("three features", 24), ("rounded", 3), ("twenty features", 12)])
def test_windows_that_are_split_at_random(name, stride):
    val, train = random_split(windows(SERIES[name], stride=stride), [0.2, 0.8], torch.Generator().manual_seed(0))
    [finding] = alarms(report := compared(val, train))
    assert finding.check == "overlapping_windows" and len(finding.indices) > len(val) / 2
    assert layout_of(Results.of(report), "0").kind == "signal"


def test_targets_that_overlap_where_a_list_of_windows_is_cut():
    every = windows(WALK, stop=600, future=24)
    [finding] = alarms(compared(every[400:], every[:400]))
    assert finding.indices[0] == 0 and finding.indices[-1] < 23


@pytest.mark.parametrize("settings", [{}, {"future": 24}, {"future": 24, "lead": 24}])
def test_inputs_may_reach_back(settings):
    assert not alarms(compared(windows(WALK, 400 - 48, 600, **settings), windows(WALK, 0, 400, **settings)))


def test_the_time_stamps_after_a_target_that_repeats_its_input_are_no_target():
    def stamped(start, stop):
        parts = (windows(series, start, stop, future=24, lead=24) for series in (WALK, torch.arange(3000.0) / 3000))
        return [(*values, *stamps) for values, stamps in zip(*parts, strict=True)]

    assert not alarms(compared(stamped(400 - 48, 600), stamped(0, 400)))


@pytest.mark.parametrize(
    "series",
    [torch.arange(900).remainder(25).float().sin(), torch.poisson(torch.ones(900), torch.Generator().manual_seed(0))],
    ids=["periodic", "counts"],
)
def test_a_series_that_repeats_itself(series):
    assert not alarms(compared(windows(series, 600, 900), windows(series, 0, 600)))


def test_a_trend_is_a_note_and_another_scaling_is_not():
    prices = torch.linspace(0, 6, 900).exp()[:, None] * (1 + noise(0, 900, 1) / 100)
    train = windows(prices, 0, 500)
    finding = only(compared(windows(prices, 452, 900), train))
    assert (finding.severity, "trend" in finding.message) == ("note", True)
    assert "scale" in alarms(compared(windows(prices * 100, 452, 900), train))[0].headline


def rows(start, stop, name, group=lambda row: 100 + row // 5):
    return [{"x": noise(row, 6), name: group(row)} for row in range(start, stop)]


@pytest.mark.parametrize(
    ("name", "severity"),
    [("series_id", "note"), ("customer", "note"), ("patient_id", "warning"), ("case_id", "warning")],
)
def test_a_shared_identifier(name, severity):
    report = compared(rows(43, 80, name), rows(0, 43, name))
    assert (only(report).severity, only(report).indices) == (severity, [0, 1])
    assert ("patient" in str(report)) == ("patient" in name)
    assert (f"group={name!r}" in only(report).message) == (severity == "note")


@pytest.mark.parametrize("group", ["who", lambda sample: torch.tensor(sample["who"])])
def test_a_group_is_left_out_of_validation(group):
    report = diagnose(DataLoader(rows(43, 80, "who"), 4), against=rows(0, 43, "who"), group=group)
    assert report.culprits == [0, 1]
    assert np.concatenate([batch["who"] for batch in report.fix(quiet=True)]).min() == 109


@pytest.mark.parametrize(("group", "says"), [("whom", "These do: who"), (lambda sample: sample["whom"], "KeyError")])
def test_a_group_that_cannot_be_read_is_no_all_clear(group, says):
    assert says in only(diagnose(rows(45, 80, "who"), against=rows(0, 45, "who"), group=group)).message


def test_group_needs_the_other_split():
    with pytest.raises(ValueError, match="needs against="):
        diagnose(rows(0, 9, "who"), group="who")
