"""The course's notebooks, and the exercises in them."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

import nbformat

ROOT = Path(__file__).parents[2]
NOTEBOOKS = {path.stem: nbformat.read(path, as_version=4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))}


class Exercise(NamedTuple):
    name: str
    setup: str
    blank: str
    folded: str

    @property
    def solution(self):
        return re.search(r"```python\n(.*?)```", self.folded, re.DOTALL)[1]

    def run(self, code):
        """The value of the last line, after the notebook's first code cell and nothing else."""
        namespace = {}
        *statements, last = ast.parse(f"{self.setup}\n{code}").body
        exec(compile(ast.Module(statements, []), self.name, "exec"), namespace)
        return eval(compile(ast.Expression(last.value), self.name, "eval"), namespace)


def _exercises():
    for notebook in NOTEBOOKS.values():
        setup = next(cell.source for cell in notebook.cells if cell.cell_type == "code")
        for cell, after in zip(notebook.cells, notebook.cells[1:], strict=False):
            if "exercise" in cell.metadata.get("tags", ()):
                yield Exercise(re.search(r'check\("(.+?)"', cell.source)[1], setup, cell.source, after.source)


EXERCISES = {exercise.name: exercise for exercise in _exercises()}
