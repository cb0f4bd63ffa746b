"""The manual's examples run, its links lead somewhere, and every check has its entry."""

import inspect
import re
from pathlib import Path

import pytest

import nbhelpers as nbh
from nbhelpers.checks import CHECKS
from nbhelpers.checks.meanings import MEANINGS
from nbhelpers.checks.pages import page_of
from tests.loaders import needs_fork

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CHECK_PAGES = sorted((ROOT / "nbhelpers" / "checks").glob("*/README.md"))
# The examples of the checks have a test of their own.
PAGES_WITH_EXAMPLES = [page for page in PAGES if page.name != "checks.md" and "```python" in page.read_text("utf-8")]
# A text block straight after a Python block is what that block prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:|#)([^)#\s]+)")


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@needs_fork
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    text = page.read_text(encoding="utf-8")
    examples = EXAMPLE.findall(text)
    assert len(examples) == text.count("```python"), "An example is indented or not closed, so it would not run."
    assert any(shown or re.search(r"^ *assert ", code, re.MULTILINE) for code, shown in examples), (
        "No example on this page shows its output or asserts a result."
    )
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code, shown in examples:
        exec(code, namespace)
        printed = capsys.readouterr().out
        if shown:
            assert " ".join(shown.split()) in " ".join(printed.split())


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES + CHECK_PAGES for link in LINK.findall(page.read_text(encoding="utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@needs_fork
@pytest.mark.parametrize("check", CHECKS)
def test_each_check_has_an_entry_whose_example_it_catches(check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = [re.split(r"^## ", page.read_text("utf-8"), flags=re.MULTILINE) for page in CHECK_PAGES]
    [(introduction, entry)] = [(page[0], entry) for page in pages for entry in page if entry.startswith(f"`{check}`")]
    assert "**Remedy:**" in entry
    options = dict.fromkeys(("expect", "step", "against"))
    namespace = options.copy()
    for code, _ in EXAMPLE.findall(text_of("checks.md") + introduction + entry):
        exec(code, namespace)
    given = {name: namespace[name] for name in options}
    report = namespace.get("report") or nbh.diagnose(namespace["loader"], progress=False, **given)
    [finding] = [finding for finding in report.findings if finding.check == check][:1]
    assert f"`{finding.kind}`" in entry
    assert page_of(check) == f"## {entry.strip()}"


def test_each_translated_error_is_in_the_manual():
    assert [fragment for fragment in MEANINGS if fragment not in text_of("errors.md")] == []


def test_each_public_name_is_in_the_manual():
    names = [name for module in (nbh, nbh.fixes, nbh.plots, nbh.examples) for name in module.__all__]
    names += [*inspect.signature(nbh.diagnose).parameters, *(name for name in dir(nbh.Report) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"\b{name}\b", text_of("api.md"))] == []


def test_the_readme_quotes_what_the_examples_print():
    quotes = re.findall(r"^\| \[.+\]\(docs/(.+)\) \| `(.+)` \|$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert quotes
    for page, quote in quotes:
        assert any(quote in shown for _, shown in EXAMPLE.findall(text_of(page)))
