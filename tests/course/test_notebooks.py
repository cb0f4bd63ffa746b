"""What nbval does not check about the saved notebooks."""

import json
import re

import pytest
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers.examples.course import data_files, data_folder, show_error
from tests.course.notebooks import NOTEBOOKS, ROOT, code_cells

MACHINE = re.compile(r"/(home|tmp|work|Users|var)/|site-packages|0x[0-9a-f]{8}|it/s|samples/s")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_saved_clean_and_exempts_nothing(name):
    notebook = NOTEBOOKS[name]
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "run tools/course.py refresh"
    written = json.dumps([(cell.source, cell.metadata) for cell in cells])  # a picture's base64 can spell any word
    assert not re.search("nbval|raises-exception", written, re.IGNORECASE)
    assert "jupyter.widget" not in json.dumps(notebook)
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"
        texts = [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
        assert not MACHINE.search("".join([output.get("text", ""), *texts]))
    assert (ROOT / "notebooks" / f"{name}.ipynb").stat().st_size < 600_000


def test_every_figure_has_alt_text():
    outputs = [output for notebook in NOTEBOOKS.values() for cell in code_cells(notebook) for output in cell.outputs]
    figures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert figures
    undescribed = [each.data["text/plain"] for each in figures if not each.metadata.get("image/png", {}).get("alt")]
    assert undescribed == [], 'Add "alt" to the metadata of the cell, and refresh.'


def test_the_data_is_written_afresh_where_there_is_no_checkout(monkeypatch, tmp_path):
    assert data_folder() == ROOT / "data"
    monkeypatch.setattr(data_files, "_CHECKOUT_DATA", tmp_path)
    folder = data_folder()
    assert folder != ROOT / "data"
    assert len(nbh.VolumeFolder(folder / "scans", labels=folder / "labels.csv")) == 4


def test_a_workers_error_is_shown_without_its_paths(capsys):
    with show_error() as caught:
        list(DataLoader([None], num_workers=1))
    printed = capsys.readouterr().out
    assert isinstance(caught.error, TypeError)
    assert "worker process 0" in printed and "NoneType" in printed and ".py" not in printed
