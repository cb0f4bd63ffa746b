"""A learner goes back and runs a cell again. That must give the same output, and break no other cell."""

import ast
from collections import Counter

import matplotlib.pyplot as plt
import pytest
from ipywidgets import Widget

import nbhelpers as nbh
from nbhelpers.widgets.explorer.explorer import Explorer
from tests.course.notebooks import EXERCISES, NOTEBOOKS, code_cells, run_cell

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def names(node, context):
    """The global names that code assigns (ast.Store) or reads (ast.Load)."""
    if isinstance(node, ast.Name):
        return [node.id] if isinstance(node.ctx, context) else []
    if isinstance(node, ast.alias):
        return [node.asname or node.name] if context is ast.Store else []
    inner = [name for child in ast.iter_child_nodes(node) for name in names(child, context)]
    if not isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda, *COMPREHENSIONS)):
        return inner
    if context is ast.Store:
        return [node.name] if hasattr(node, "name") else []
    local = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    local |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return [name for name in inner if name not in local]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_name_that_cells_share_is_assigned_in_only_one(name):
    solutions = [each.solution_code for each in EXERCISES.values() if each.solution in NOTEBOOKS[name].cells]
    cells = [ast.parse(code) for code in [*(cell.source for cell in code_cells(NOTEBOOKS[name])), *solutions]]
    assignments = Counter(each for cell in cells for each in set(names(cell, ast.Store)))
    shared = {each for cell in cells for each in set(names(cell, ast.Load)) - set(names(cell, ast.Store))}
    assert shared
    assert sorted(each for each in shared if assignments[each] > 1) == []


@pytest.mark.usefixtures("lesson_settings")
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_every_cell_gives_the_same_output_again_after_all_the_others(name, monkeypatch, capsys):
    # Narrow scans make lesson 1 quick, and nbval runs it at full size.
    for function in (nbh.examples.head_ct_loader, nbh.examples.head_ct_records):
        monkeypatch.setattr(function, "__defaults__", ((100, 12, 12),))
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    namespace, widgets = {"__name__": "__main__"}, []

    def output(cell):
        value = run_cell(cell.source, namespace)
        if isinstance(value, Explorer | Widget):
            widgets.append(value)
        return capsys.readouterr().out, repr(value)

    cells = code_cells(NOTEBOOKS[name])
    try:
        first = [output(cell) for cell in cells]
        again = [output(cell) for cell in reversed(cells)]
    finally:
        for widget in widgets:
            widget.close()
    assert again[::-1] == first
