import nbformat
import pytest
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

from tools import course


def test_refresh_saves_outputs_but_no_widget(tmp_path):
    path = tmp_path / "lesson.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell("import ipywidgets\nipywidgets.IntSlider(6 * 7)")]), path)
    course.refresh(path)
    [output] = nbformat.read(path, as_version=4).cells[0].outputs
    assert output.data == {"text/plain": "IntSlider(value=42)"}
    assert "jupyter.widget" not in path.read_text()


def test_a_failed_refresh_leaves_the_file_alone(tmp_path):
    path = tmp_path / "lesson.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell("1 / 0")]), path)
    before = path.read_bytes()
    with pytest.raises(CellExecutionError):
        course.refresh(path)
    assert path.read_bytes() == before


def test_notebooks_are_chosen_by_the_start_of_their_names():
    assert [path.name[:2] for path in course.select(["notebooks/03", "01"])] == ["01", "03"]
    with pytest.raises(SystemExit, match="workbench"):
        course.select(["99"])
