import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nbhelpers as nbh
from nbhelpers.cli import main
from tests.loaders import ct, needs_fork

TRAIN = """
import torch
from torch.utils.data import DataLoader, Dataset

print("importing")

class Signals(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return torch.ones(3 - (index == 6))

def make_loader():
    return DataLoader(Signals(), batch_size=4)

def with_workers():
    return DataLoader(Signals(), batch_size=4, num_workers=1, multiprocessing_context="spawn")

def both():
    return make_loader(), make_loader()

def sized(batch_size):
    return DataLoader(Signals(), batch_size)

def broken():
    raise KeyError("no such split")

def forgetful():
    make_loader()

def pad(batch):
    return torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)

dataset = Signals()
healthy = DataLoader([torch.ones(3)] * 8, batch_size=4)

if __name__ == "__main__":
    raise SystemExit("trained")
"""
VERDICT = "Batch 1 will fail at position 2: index 6 has shape (2,)."


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """In a project's folder. What the command imports from there is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("train.py").write_text(TRAIN)

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    yield run
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize(
    "line",
    ["train.py:make_loader", "train:make_loader", "train.py:dataset --batch-size 4", "train:Signals --batch-size 4"],
)
def test_findings_exit_1_and_only_the_report_is_printed(run, line):
    code, out, err = run(line)
    assert (code, out.splitlines()[0], err) == (1, VERDICT, "importing\n")


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("train.py:healthy", 0, "No fault found in 8 samples."),
        ("train.py:make_loader --limit 4 --workers 0 --timeout 5", 0, "the first 4 of 12 samples"),
        ("train.py:dataset --batch-size 4 --collate-fn train.py:pad", 0, "No fault found"),
        ("train.py:healthy --expect \"((None, 3), 'float32')\"", 0, "No fault found"),
        ("train.py:healthy --expect \"((None, 5), 'float32')\"", 1, "(expectation)"),
        ("--help", 0, "exit code"),
    ],
)
def test_options(run, line, code, said):
    result, out, _ = run(line)
    assert (result, said in out) == (code, True), out


def test_outputs_are_written_and_a_saved_report_opens(run):
    _, text, _ = run("train.py:make_loader --save r.nbh --html r.html --no-pictures --markdown r.md")
    assert "Pictures were left out" in Path("r.html").read_text(encoding="utf-8")
    assert run("r.nbh") == (1, text, "")
    assert run("r.nbh --markdown -") == (1, Path("r.md").read_text(encoding="utf-8"), "")
    assert "Leave out --limit" in run("r.nbh --limit 3")[2]
    assert run("r.nbh --html ./r.nbh")[0] == 2
    assert nbh.Report.load("r.nbh").culprits == [6]


@pytest.mark.parametrize("option", ["--save", "--html"])
def test_an_output_that_does_not_fit_costs_neither_the_report_nor_the_other_outputs(run, option):
    pytest.importorskip("resource")
    script = (
        "import resource, sys, matplotlib.font_manager, nbhelpers.cli\n"  # matplotlib writes its font cache on import
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "sys.exit(nbhelpers.cli.main())"
    )
    command = [sys.executable, "-Bc", script, "train.py:make_loader", option, "large", "--markdown", "r.md"]
    command += ["--workers", "0"]  # the limit would also refuse the memory that reading processes share
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.partition("\n")[0]) == (2, VERDICT), done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"nbhelpers: {option} large was not written: ")
    assert "File too large" in done.stderr
    assert VERDICT in Path("r.md").read_text(encoding="utf-8")
    assert {path.name for path in Path().iterdir()} == {"r.md", "train.py"}


def test_a_folder_of_scans_with_labels(run):
    Path("scans").mkdir()
    for index in range(8):
        np.save(f"scans/case{index}.npy", ct(index, (9 if index == 5 else 16, 32, 32)))
    Path("labels.csv").write_text("name,age,bleed\n" + "".join(f"case{n},{n + 40},{n % 2}\n" for n in range(8)))
    code, out, _ = run("scans --batch-size 4 --labels labels.csv --label-column bleed --save r.nbh")
    assert code == 1
    assert "case5.npy" in out
    assert nbh.Report.load("r.nbh").samples["label.max"].tolist() == [0, 1] * 4


@pytest.mark.parametrize("file", ["project/data/loaders.py", "my scripts/01-train.py", "random.py"])
def test_files_import_their_neighbours_whatever_their_name(run, file):
    (path := Path(file)).parent.mkdir(parents=True, exist_ok=True)
    package = file.startswith("project")
    for folder in path.parents[:-1] if package else []:
        (folder / "__init__.py").touch()
    path.with_name("neighbour.py").write_text(TRAIN)
    parses = "import argparse\nargparse.ArgumentParser().parse_args()\n"
    path.write_text(f"{parses}from {'.' * package}neighbour import make_loader")
    code, out, err = run(f"'{file}:make_loader'")
    assert (code, out.partition("\n")[0]) == (1, VERDICT), err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "name a target"),
        ("scans", "There is no folder or saved report 'scans'"),
        ("empty", "holds no scans"),
        ("train.py", "as train.py:make_loader does"),
        ("lesson.ipynb:loader", "A notebook cannot be imported"),
        ("trian.py:make_loader", "There is no file trian.py"),
        ("trian.data:make_loader", "There is no module 'trian.data'"),
        ("train.py:loader", "It has Signals, make_loader"),
        ("train.py:both", "a tuple of loaders"),
        ("train.py:sized", "needs arguments"),
        ("train.py:broken", 'raise KeyError("no such split")'),
        ("train.py:forgetful", "but got None"),
        ("exits.py:loader", "raised SystemExit"),
        ("needs:loader", "No module named 'not_installed'"),
        ("notes.txt", "is not a report"),
        ("train.py:healthy --batch-size 2", "has its own batch_size"),
        ("train.py:healthy --labels notes.txt", "Leave out --labels"),
        ("train.py:healthy --limit 0", "limit must be"),
        ("train.py:healthy --expect torch.float32", "dtypes in quotes"),
        ("train.py:dataset --collate-fn train:dataset", "needs a function"),
        ("train.py:healthy --html out/r.html", "there is no folder out"),
        ("train.py:healthy --html r --save r", "needs a file of its own"),
        ("train.py:healthy --save train.py", "needs a file of its own"),
    ],
)
def test_misuse_exits_2_and_names_the_cause(run, line, said):
    Path("empty").mkdir()
    Path("notes.txt").write_text("hello")
    Path("exits.py").write_text("raise SystemExit(0)")
    Path("needs.py").write_text("import not_installed")
    code, out, err = run(line)
    assert (code, out) == (2, "")
    assert said in err
    assert "user_code.py" not in err


def test_reading_on_a_cluster(run):
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    Path("rows.py").write_text("import torch\nrows = [torch.ones(3 - (index == 6)) for index in range(12)]")
    with distributed.LocalCluster(n_workers=1, **settings) as cluster:
        code, out, err = run(f"rows.py:rows --batch-size 4 --client {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks
    assert (code, out.partition("\n")[0]) == (1, VERDICT), err


@needs_fork
def test_an_interrupted_scan_is_saved_and_does_not_exit_0(run):
    code, out, _ = run("tests.sharing.reports:interrupted --workers 1 --save r.nbh")
    assert code == 130
    assert out.startswith("Partial result. No fault found")
    assert run("r.nbh")[0] == 130


def test_as_a_process_with_spawned_workers(run):
    command = [sys.executable, "-m", "nbhelpers", "train.py:with_workers"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.partition("\n")[0]) == (1, VERDICT), done.stderr
    assert "(worker)" not in done.stdout
    assert "real workers were tried" in done.stdout


def test_defaults_come_from_the_nearest_pyproject_and_flags_win(run, monkeypatch):
    Path("rules.py").write_text("def is_long(sample):\n    return None if len(sample) == 3 else 'short'")
    settings = '[tool.nbhelpers]\nbatch-size = 1\ncheck = ["rules.py:is_long"]\nignore = ["copies"]\njson = "r.json"'
    Path("pyproject.toml").write_text(settings, encoding="utf-8-sig")
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    assert run("../train.py:dataset --save ../accepted.nbh")[0] == 1
    assert json.loads(Path("../r.json").read_text())["culprits"][0]["checks"] == ["odd_shapes", "is_long"]
    assert run("../train.py:dataset --baseline ../accepted.nbh")[0] == 0
    assert json.loads(run("../train.py:dataset --select shape --json -")[1])["culprits"][0]["checks"] == ["odd_shapes"]
    assert run("../train.py:make_loader")[1].startswith(VERDICT)  # it has a batch size of its own
    assert run("../accepted.nbh")[0] == 1


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("ignored = []", "'ignored'. Did you mean 'ignore'?"),
        ("limit = 'few'", "invalid int value: 'few'"),
        ("identifiers = 'no'", "takes true or false"),
        ("limit =", "pyproject.toml cannot be used"),
    ],
)
def test_a_bad_default(run, setting, says):
    Path("pyproject.toml").write_text(f"[tool.nbhelpers]\n{setting}")
    code, _, err = run("train.py:healthy")
    assert code == 2 and says in err


def test_explain(run):
    assert run("--explain off_scale")[1].startswith("## `off_scale`")
    assert "off_scale" in run("--explain values")[1]
    assert "Did you mean 'off_scale'" in run("--explain offscale")[2]
