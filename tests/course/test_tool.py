import nbformat
import pytest
from bs4 import BeautifulSoup
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

from tests.course.notebooks import EXERCISES, NOTEBOOKS
from tools import course


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    course.export(folder)
    return {path: BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser") for path in folder.glob("*.html")}


def test_the_index_leads_to_every_notebook_and_no_link_is_broken(pages):
    assert {path.stem for path in pages} == {"index", *NOTEBOOKS}
    for path, page in pages.items():
        targets = {link["href"] for link in page.select("a[href]")}
        assert all((path.parent / target).is_file() for target in targets), (path.name, targets)
        assert not page.select('main a[href$=".ipynb"]')
        if path.stem == "index":
            assert targets == {f"{name}.html" for name in NOTEBOOKS}


def test_pages_load_nothing_from_elsewhere(pages):
    sources = [tag.get("src") or tag["href"] for page in pages.values() for tag in page.select("[src], link")]
    assert any(source.startswith("data:image/png") for source in sources)
    assert all(source.startswith("data:") for source in sources)
    for page in pages.values():
        assert not page.select("script")
        assert not any("url(" in style.text or "@import" in style.text for style in page.select("style"))


def test_every_picture_has_alt_text(pages):
    texts = [image.get("alt", "") for page in pages.values() for image in page.select("img")]
    assert texts
    # nbconvert fills in a sentence of its own where there is none.
    assert [text for text in texts if not text or "No description" in text] == []


def test_every_solution_is_folded_apart_from_its_hint(pages):
    assert not any(page.select("details details") for page in pages.values())
    titles = [title.text for page in pages.values() for title in page.select(".text_cell details > summary")]
    assert titles == ["Hint", "Solution"] * len(EXERCISES)
    folded = [block.text for page in pages.values() for block in page.select("details:not([open]) pre")]
    assert EXERCISES
    assert [name for name in EXERCISES if not any(f'check("{name}"' in block for block in folded)] == []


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
