"""Each check that the architecture page shows needs only its entry in the list."""

import importlib
import re
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import default_collate

import nbhelpers as nbh
from nbhelpers.checks import CHECKS
from nbhelpers.report.results import Results
from tests.explorer.test_explorer import shown
from tests.loaders import diagnose, loader_of, needs_fork, noise, odd_at, only

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


pytestmark = needs_fork


@pytest.fixture
def added(tmp_path, monkeypatch):
    def add(number):
        section = PAGE.read_text(encoding="utf-8").partition("## Adding a check")[2]
        (tmp_path / "trial.py").write_text(re.findall(r"```python\n(.*?)```", section, re.DOTALL)[number], "utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module("trial")
        monkeypatch.setitem(CHECKS, module.CHECK.name, module.CHECK)
        return module

    yield add
    del sys.modules["trial"]


def test_a_check_of_samples_shows_in_every_view_and_in_a_saved_report(added, tmp_path):
    module = added(0)
    report = diagnose(loader_of(odd_at({5}, torch.full((12,), 7), lambda index: torch.arange(12) + index)))
    assert (only(report).check, report.culprits) == ("one_value", [5])
    report.save(tmp_path / "report.nbh")
    loaded = nbh.Report.load(tmp_path / "report.nbh")
    explorer = nbh.explore(loaded).wait()
    for view in (str(report), report._repr_html_(), str(loaded), shown(explorer, "findings")):
        assert "index 5 holds only one value" in view
    explorer.close()
    [(_, _, results)] = Results.of(loaded).scan.results(module.DISTINCT)
    assert results["count"][4:7].tolist() == [12, 1, 12]
    assert sum(map(len, report.fix(quiet=True))) == 39


@pytest.mark.parametrize(
    "collate", [None, lambda samples: {"attention_mask": default_collate(samples)["attention_mask"]}]
)
def test_a_check_of_batches(added, collate):
    module = added(1)
    report = diagnose(
        loader_of(lambda i: {"attention_mask": torch.arange(8) < (2 if i // 4 == 3 else 6)}, collate_fn=collate)
    )
    assert only(report).message == "Batch 3 is mostly padding."
    assert [*Results.of(report).scan.batch_records(module.PADDING).values()] == [0.25] * 3 + [0.75] + [0.25] * 6


@pytest.mark.parametrize(("chance", "headlines"), [(0.3, ["Dropout blanks samples"]), (0.0, [])])
def test_a_check_of_draws(added, chance, headlines):
    class Dropout(torch.nn.Module):
        def forward(self, values):
            return values.mul_(torch.rand(()) >= chance)

    added(2)
    steps = torch.nn.Sequential(torch.nn.Identity(), Dropout(), torch.nn.Sigmoid())
    report = diagnose(loader_of(lambda index: steps(noise(index, 6))))
    assert [finding.headline for finding in report.findings] == headlines
