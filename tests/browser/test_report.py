"""Markup, Markdown and formulas in keys, fields, labels, paths and errors stay text wherever a report is shown."""

import re

import pytest

from tests.browser.lab import needs_chromium
from tests.loaders import diagnose
from tests.sharing.reports import FIELD, FORMULA, MARKDOWN, MARKUP, PATH, marked

INTERPRETED = "b, i, u, em, a, script, img[src=x], mjx-container"
BRIGHTNESS = """() => ["color", "backgroundColor"].map(name =>
  Number(getComputedStyle(document.documentElement)[name].match(/\\d+/)[0]))"""


def assert_all_is_text(part):
    shown = re.sub(r"\s+", " ", part.inner_text())
    for written in (MARKUP, MARKDOWN, FORMULA, FIELD, PATH, "</pre></title><script>window.hit=1</script> ``` #"):
        assert written in shown
    assert part.locator(INTERPRETED).count() == 0
    assert part.page.evaluate("window.hit") is None


@pytest.fixture(scope="module")
def report():
    return diagnose(marked())


def test_in_jupyterlab(lab, report):
    cells = [  # given as text, which spares the kernel importing torch
        f"from IPython.display import HTML, Markdown\nHTML({report._repr_html_()!r})",
        f"Markdown({report.to_markdown(identifiers=True)!r})",
        "Markdown('$x^2$')",
    ]
    with lab.notebook(cells, viewport=(1280, 2400)) as notebook:
        notebook.wait_for_cells()
        notebook.cells.last.locator("mjx-container").wait_for()  # so MathJax has been over the cells above
        assert_all_is_text(notebook.cells.first.locator(".nbh-report"))
        assert_all_is_text(notebook.cells.nth(1).locator(".jp-OutputArea .jp-RenderedMarkdown"))


@pytest.fixture(scope="module")
def file(report, tmp_path_factory):
    report.to_html(path := tmp_path_factory.mktemp("page") / "report.html", identifiers=True)
    return path


@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 380)])
@needs_chromium
def test_the_file_stands_alone(lab, file, scheme, width):
    with lab._browser.new_context(color_scheme=scheme, viewport={"width": width, "height": 800}) as context:
        page, requests, complaints = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(file.as_uri())
        assert_all_is_text(page.locator("body"))
        assert MARKUP in page.title()
        assert ([url for url in requests if not url.startswith("data:")], complaints) == ([file.as_uri()], [])
        assert page.locator(".nbh-picture").count() == 1
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        ink, paper = page.evaluate(BRIGHTNESS)
        assert (paper - ink if scheme == "light" else ink - paper) > 180
