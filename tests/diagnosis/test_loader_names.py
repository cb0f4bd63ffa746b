"""Code to paste changes the loader that was checked, or none."""

import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers import cli
from nbhelpers.fixes.naming import name_of, renamed
from tests.loaders import loader_of, needs_fork, noise, odd_at

pytestmark = needs_fork


def faulty():
    return loader_of(odd_at({4}, None, lambda index: noise(index, 3)), 24)


def run(code):
    cell = {"nbh": nbh, "name_of": name_of, "faulty": faulty, "loader": DataLoader(torch.rand(96, 3), 4)}
    exec(code, cell)
    return cell


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("val = faulty(); name = name_of(val)", "val"),
        ("val = nbh.watch(faulty()); name = name_of(val)", "val"),
        ("loaders = {'val': faulty()}; name = name_of(loaders['val'])", "loaders['val']"),
        ("class Run: pass\nrun = Run(); run.val = faulty(); name = name_of(run.val)", "run.val"),
        ("val = faulty()\nfor each in (loader, val): name = name_of(each)", "val"),
        ("def check(loader): return name_of(loader)\nval = faulty(); name = check(val)", "val"),
        ("def check(loader): return name_of(loader)\nname = check(faulty())", "your_loader"),
        ("your_loader = loader; name = name_of(faulty())", "your_loader_2"),
    ],
)
def test_the_name_is_one_of_that_very_loader(code, name):
    assert run(code)["name"] == name


def test_only_the_variable_is_renamed():
    code = "loader = f('é loader', loader.loader, loader=loader)  # loader"
    assert renamed(code, "val") == "val = f('é loader', val.loader, loader=val)  # loader"


@pytest.mark.parametrize(
    "call",
    [
        "report = nbh.diagnose(val, progress=False)",
        "explorer = nbh.explore(val); report = explorer.report; explorer.close()",
        "try: list(val)\nexcept TypeError as error: report = nbh.why(error, progress=False)",
    ],
)
def test_the_training_loader_is_left_alone(call):
    cell = run(f"val = faulty()\n{call}\nexec(report.findings[0].code)")
    assert [sum(map(len, cell[name])) for name in ("loader", "val")] == [96, 23]
    assert "for x in val:" in str(cell["report"])


def test_code_for_a_dataset_changes_no_loader():
    with pytest.raises(NameError, match="your_loader"):
        run("data = faulty().dataset; exec(nbh.diagnose(data, batch_size=4, progress=False).findings[0].code)")


def test_the_command_uses_the_name_in_the_module(tmp_path, capsys):
    (file := tmp_path / "named_loaders.py").write_text(f"from {__name__} import faulty\nval = faulty()\n")
    cli.main([f"{file}:val"])
    assert "val = fixes.without(val, [4])" in capsys.readouterr().out
    cli.main([f"{file}:faulty"])
    assert "your_loader = fixes.without(your_loader, [4])" in capsys.readouterr().out
