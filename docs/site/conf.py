"""Sphinx builds the site from the repository's root, so that one relative link works in both."""

import re
from pathlib import Path

import nbformat
from sphinx.application import Sphinx

from nbhelpers.checks import CHECKS

ROOT = Path(__file__).resolve().parents[2]
PACKAGE_LINK = re.compile(r"^- \[(?P<title>.+)\]\((?P<page>\.\./nbhelpers/checks/\w+/README\.md)\)$", re.MULTILINE)
SIDEBAR = {
    "Start": [f"docs/{page}" for page in ("using", "pictures", "ct", "tokens", "tables", "distributed", "ci")],
    "Learn": ["notebooks/README"],
    "Guides": [f"docs/{page}" for page in ("splits", "likeness", "explorer", "viewer", "fixes", "large", "sharing")],
    "Reference": [f"docs/{page}" for page in ("api", "checks", "errors", "libraries", "limits", "performance")],
    "Project": ["docs/architecture", "CHANGELOG"],
}

project = html_title = "nbhelpers"
extensions = ["myst_nb"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "notebooks/*.*", "nbhelpers/checks/*/README.md"]
exclude_patterns = [".*", "site", "**/__pycache__"]
smartquotes = False  # they would alter the messages that the pages quote
myst_heading_anchors = 3
nb_execution_mode = "off"

html_theme = "furo"
html_static_path = ["outputs.css"]
html_css_files = ["outputs.css"]
html_show_copyright = False
html_sourcelink_suffix = ""  # so that a lesson's source is a notebook that Jupyter opens


def toctree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", ":glob:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["\n```{toctree}", *options, "", *pages, "```\n"])


def table_of_checks(link: re.Match[str]) -> str:
    """A heading, and a row for each check that has its entry on the linked page."""
    rows = [f"## {link['title']}\n", "| Check | Looks for | Kinds |", "|---|---|---|"]
    for name in re.findall(r"^## `(\w+)`", (ROOT / "docs" / link["page"]).read_text("utf-8"), re.MULTILINE):
        looks_for = CHECKS[name].looks_for.replace("_", r"\_")
        rows.append(f"| [`{name}`]({link['page']}#{name}) | {looks_for} | {', '.join(CHECKS[name].kinds)} |")
    return "\n".join(rows) + "\n"


def as_page(lesson: str) -> str:
    """Move each figure's alt text to where MyST-NB looks, and drop the empty outputs that widgets leave."""
    notebook = nbformat.reads(lesson, as_version=4)
    for cell in notebook.cells:
        if "alt" in cell.metadata:
            cell.metadata["mystnb"] = {"image": {"alt": cell.metadata.alt}}
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/plain": ""}]
    return nbformat.writes(notebook)


def complete_page(app: Sphinx, name: str, source: list[str]) -> None:
    """Add what only the site has. In the files, it would be noise to those who read them in the repository."""
    [text] = source
    if name == root_doc:
        text += "".join(toctree(pages, caption) for caption, pages in SIDEBAR.items())
    elif name == "docs/checks":
        text = PACKAGE_LINK.sub(table_of_checks, text) + toctree([link["page"] for link in PACKAGE_LINK.finditer(text)])
    elif name == "notebooks/README":
        text += toctree(["*"])
    elif name.startswith("notebooks/"):
        text = as_page(text)
    source[0] = text


def add_index(app: Sphinx, error: Exception | None) -> None:
    """A web server opens index.html, and not the README's page."""
    if not error:
        (app.outdir / "index.html").write_bytes((app.outdir / f"{root_doc}.html").read_bytes())


def setup(app: Sphinx) -> None:
    app.connect("source-read", complete_page)
    app.connect("build-finished", add_index)
