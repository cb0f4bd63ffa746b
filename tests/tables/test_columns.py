import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import nbhelpers as nbh
from tests.explorer.test_explorer import shown
from tests.loaders import Streamed, alarms, diagnose, needs_fork, only

pytestmark = needs_fork


def customers(seed, count=400):
    """Age, income, price, a rare claim, four one-hot regions, a flag for missing values, and a strong predictor."""
    rng = np.random.default_rng(seed)
    y = np.exp(rng.normal(12, 0.5, count))
    price = np.append(rng.choice([9, 49, 199, 499], count - 1), 999)
    claim, region = (
        rng.lognormal(7, 3, count) * (rng.random(count) < 0.2),
        rng.choice(4, count, p=[0.7, 0.2, 0.099, 0.001]),
    )
    x = [rng.integers(18, 90, count), rng.lognormal(10, 1.5, count), price, claim, *np.eye(4)[region].T]
    return np.column_stack([*x, rng.random(count) < 0.1, y * rng.normal(1, 0.01, count)]), y


def loader(x, y):
    return DataLoader(TensorDataset(torch.tensor(x).float(), torch.tensor(y).float()), 32, shuffle=True)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    diagnose(loader(*customers(0, 3000))).save(path := tmp_path_factory.mktemp("train") / "train.nbh")
    return path


@pytest.mark.parametrize(("seed", "count"), [(1, 25), (2, 40), (3, 100), (4, 2000)])
def test_a_healthy_table(seed, count, train):
    assert diagnose(loader(*customers(seed, count)), against=train).findings == []


@pytest.mark.parametrize(("column", "code"), [(0, 999), (0, -99), (1, -9999), (9, 1e20)])
def test_codes_in_any_of_many_rows(column, code):
    x, y = customers(1, 3000)
    x[[5, 1234, 2998], column] = code
    finding = only(diagnose(loader(x, y), workers=2))
    assert (finding.check, finding.indices) == ("missing_codes", [5, 1234, 2998])
    assert f"column {column} " in finding.headline


def test_nan_and_a_code_in_the_columns_of_a_window():
    windows = torch.randn(40, 30, 7)
    windows[3, 11, 5], windows[9, 0, 2] = torch.nan, -9999
    found = {each.check: each for each in diagnose(DataLoader(windows, 4)).findings}
    assert "It is in column 5." in found["nonfinite_values"].message
    assert (found["missing_codes"].indices, "column 2 " in found["missing_codes"].headline) == ([9], True)


def test_an_unexpected_value_names_its_column():
    x = torch.arange(240).view(40, 6) % 7
    x[4, 3] = 9
    assert (
        "in column 3" in diagnose(DataLoader([{"x": row} for row in x], 4), expect={"x": range(7)}).findings[0].message
    )


def test_the_target_as_a_logarithm_in_a_stream_of_two_workers():
    x, y = customers(1, 101)
    x[:, 9] = y

    def rows():
        worker = torch.utils.data.get_worker_info().id
        return ({"x": x[row], "y": np.log1p(y[row])} for row in (range(70, 101) if worker else range(70)))

    assert "column 9" in only(diagnose(DataLoader(Streamed(rows), 8, num_workers=2))).headline


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda x: x[:, [2, 1, 0, *range(3, 10)]], "another order"),
        (lambda x: np.roll(x, 1, axis=1), "another order"),
        (lambda x: x * [1, 1e-3, *[1] * 8], "another scale than in the other split, in column 1"),
        (lambda x: x * [12, *[1] * 9], "another scale than in the other split, in column 0"),
        (lambda x: (x - x.mean(0)) / (x.std(0) + 1e-9), "another scale"),
    ],
)
def test_columns_unlike_the_other_splits(change, says, train):
    x, y = customers(1, 150)
    [finding] = alarms(diagnose(loader(change(x), y), against=train))
    assert finding.check == "column_drift" and says in finding.headline


def test_the_profile_of_columns_in_every_view(train, tmp_path):
    x, y = customers(1)
    x[:100, 1], x[:, 0] = np.nan, x[:, 0] + 100
    report = diagnose(loader(x, y), against=train)
    columns = report.columns.loc["0"]
    assert columns.loc[0, ["min", "max", "drift"]].tolist() == [118, 189, 1]
    assert columns["missing"].tolist() == [0, 0.25, *[0] * 8] and columns["drift"][1:].max() < 0.15
    explorer = nbh.explore(report).wait()
    explorer._session.act("tab", "dataset")
    assert "25%" in report.to_html(pictures=False) and "25%" in shown(explorer.wait(), "profile")
    explorer.close()
    report.save(tmp_path / "report.nbh")
    assert nbh.Report.load(tmp_path / "report.nbh").columns["missing"].equals(report.columns["missing"])


def test_a_row_that_is_drawn_twice_is_compared_once():
    features, classes = torch.randn(60, 6), torch.arange(60) % 2
    features[:, 2] = classes
    report = diagnose(DataLoader(list(zip(features, classes, strict=True)), 16, sampler=[*range(60), *range(60)]))
    [finding] = [each for each in report.findings if each.check == "target_column"]
    assert "In all 60 samples" in finding.message
