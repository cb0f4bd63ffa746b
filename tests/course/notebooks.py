"""The course's notebooks, and the exercises in them."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

import nbformat

ROOT = Path(__file__).parents[2]
NOTEBOOKS = {path.stem: nbformat.read(path, as_version=4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))}


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def run_cell(code, namespace):
    """Run code as a kernel would, and return the value of its last line if that is an expression."""
    statements = ast.parse(code).body
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    exec(compile(ast.Module(statements, []), "<cell>", "exec"), namespace)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<cell>", "eval"), namespace)


class Exercise(NamedTuple):
    setup: str
    blank: str
    hint: nbformat.NotebookNode
    solution: nbformat.NotebookNode

    @property
    def solution_code(self):
        return re.search(r"```python\n(.*?)```", self.solution.source, re.DOTALL)[1]

    def run(self, code):
        """The value of the last line, after the notebook's first code cell and nothing else."""
        return run_cell(f"{self.setup}\n{code}", {})


def _exercises():
    for notebook in NOTEBOOKS.values():
        for place, cell in enumerate(notebook.cells):
            if "exercise" in cell.metadata.get("tags", ()):
                exercise = Exercise(code_cells(notebook)[0].source, cell.source, *notebook.cells[place + 1 : place + 3])
                yield re.search(r'check\("(.+?)"', cell.source)[1], exercise


EXERCISES = dict(_exercises())
