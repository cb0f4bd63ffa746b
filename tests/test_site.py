"""The site holds the manual, the lessons and every check, works offline, and warns of a broken link."""

import io
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from nbhelpers.checks import CHECKS
from tests.course.notebooks import EXERCISES, NOTEBOOKS

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.filterwarnings("ignore:::myst_parser")


def break_two_links(app, name, source):
    if name == "docs/tables":
        source[0] += "\n[A page](lost_page.md), and [a heading](api.md#lost-heading).\n"


@pytest.fixture(scope="module")
def warnings():
    return io.StringIO()


@pytest.fixture(scope="module")
def site(tmp_path_factory, warnings):
    folder = tmp_path_factory.mktemp("build")
    with docutils_namespace():
        app = Sphinx(ROOT, ROOT / "docs" / "site", folder / "site", folder, "html", status=None, warning=warnings)
        app.connect("source-read", break_two_links)
        app.build()
    return folder / "site"


@pytest.fixture(scope="module")
def lessons(site):
    return [parsed(site / "notebooks" / f"{name}.html") for name in NOTEBOOKS]


def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def test_only_the_broken_links_give_warnings(site, warnings):
    page, heading = warnings.getvalue().splitlines()
    assert "lost_page" in page
    assert "lost-heading" in heading


def test_the_catalogue_lists_what_each_check_looks_for(site):
    rows = parsed(site / "docs" / "checks.html").select("tbody tr")
    listed = {name.text: looks_for.text for name, looks_for, _ in (row.select("td") for row in rows)}
    assert listed == {name: check.looks_for for name, check in CHECKS.items()}


def test_a_lesson_shows_its_outputs_and_can_be_downloaded(site, lessons):
    assert any("index 402 has no slices" in output.text for output in lessons[0].select(".cell_output"))
    for name, page in zip(NOTEBOOKS, lessons, strict=True):
        download = site / "notebooks" / page.select_one('a[href$=".ipynb"]')["href"]
        assert download.read_bytes() == (ROOT / "notebooks" / f"{name}.ipynb").read_bytes()


def test_pages_load_nothing_from_elsewhere(site, lessons):
    pages = [parsed(site / "index.html"), *lessons]
    sources = [tag.get("src") or tag["href"] for page in pages for tag in page.select("[src], link")]
    assert sources
    assert [source for source in sources if source.startswith(("http", "//"))] == []


def test_every_picture_has_alt_text(lessons):
    texts = [image.get("alt") for page in lessons for image in page.select("img")]
    assert texts
    # Sphinx fills in the file's name where there is none.
    assert [text for text in texts if not text or text.endswith(".png")] == []


def test_every_solution_is_folded_apart_from_its_hint(lessons):
    titles = [title.text for page in lessons for title in page.select("section > details > summary")]
    assert titles == ["Hint", "Solution"] * len(EXERCISES)
    folded = [block.text for page in lessons for block in page.select("details:not([open]) pre")]
    assert [name for name in EXERCISES if not any(f'check("{name}"' in block for block in folded)] == []
