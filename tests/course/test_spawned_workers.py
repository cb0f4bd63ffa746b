from copy import deepcopy

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.course.notebooks import NOTEBOOKS, code_cells


def texts(cells):
    return [[output.get("text") or output.data["text/plain"] for output in cell.outputs] for cell in cells]


def test_lesson_7_gives_its_saved_outputs_where_workers_are_spawned(spawn, tmp_path):
    saved = NOTEBOOKS["07_faults_that_raise_nothing"]
    notebook = deepcopy(saved)
    notebook.cells.insert(0, new_code_cell("import multiprocessing\nmultiprocessing.set_start_method('spawn')"))
    NotebookClient(notebook, timeout=300, coalesce_streams=True).execute(cwd=tmp_path)
    assert texts(code_cells(notebook)[1:]) == texts(code_cells(saved))
