"""The check that the architecture page shows needs only its entry in the list."""

import importlib
import re
import sys
from pathlib import Path

import torch

import nbhelpers as nbh
from nbhelpers.checks import CHECKS
from nbhelpers.report.results import Results
from tests.explorer.test_explorer import shown
from tests.loaders import diagnose, loader_of, needs_fork, odd_at, only

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


@needs_fork
def test_it_shows_in_every_view_and_in_a_saved_report(tmp_path, monkeypatch):
    code = re.search(r"## Adding a check.*?```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "one_value.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("one_value")
    monkeypatch.setitem(CHECKS, "one_value", module.CHECK)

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
    del sys.modules["one_value"]
