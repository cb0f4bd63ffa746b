"""Maintain the course: `refresh [NAMES]` rewrites the notebooks' outputs, and `export DIR` writes static HTML."""

import argparse
import re
import shutil
import sys
import tempfile
from html import escape
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
STYLE = Path(__file__).with_name("course.css")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>{navigation}<main>{body}</main>{navigation}</body>
</html>
"""


def select(names: list[str]) -> list[Path]:
    """The notebooks whose file names start with any of `names`, or all of them."""
    paths, starts = sorted(NOTEBOOKS.glob("*.ipynb")), tuple(Path(name).name for name in names)
    for start in starts:
        if not any(path.name.startswith(start) for path in paths):
            sys.exit(f"No notebook's name starts with {start!r}. There are: {', '.join(path.stem for path in paths)}.")
    return [path for path in paths if not starts or path.name.startswith(starts)]


def refresh(path: Path) -> None:
    """Run a notebook in an empty folder and save its outputs. If a cell raises, the file stays as it was."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder)
    # Replacing the metadata drops the widgets' state. Without their views too, Jupyter shows their static form.
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)
            if "image/png" in output.get("data", {}) and "alt" in cell.metadata:
                output.metadata.setdefault("image/png", {})["alt"] = cell.metadata.alt
    nbformat.write(notebook, path)


def export(folder: Path) -> None:
    """Write a page for each notebook from its saved outputs, the notebook itself, and the README as the index."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = select([])
    if folder.resolve() == NOTEBOOKS:
        sys.exit("Export to a folder other than the notebooks' own.")
    readme = nbformat.v4.new_markdown_cell((NOTEBOOKS / "README.md").read_text(encoding="utf-8"))
    (folder / "index.html").write_text(page(nbformat.v4.new_notebook(cells=[readme]), {}), encoding="utf-8")
    for place, path in enumerate(paths):
        links = {"Contents": "index.html"}
        for label, neighbour in (("Previous", place - 1), ("Next", place + 1)):
            if 0 <= neighbour < len(paths):
                links[label] = f"{paths[neighbour].stem}.html"
        links["Download the notebook"] = path.name
        (folder / f"{path.stem}.html").write_text(page(nbformat.read(path, as_version=4), links), encoding="utf-8")
        shutil.copyfile(path, folder / path.name)


def page(notebook: NotebookNode, links: dict[str, str]) -> str:
    # nbconvert's full templates load scripts from other hosts, so this takes only the cells from it.
    exporter = HTMLExporter(
        template_name="basic", exclude_anchor_links=True, exclude_input_prompt=True, exclude_output_prompt=True
    )
    body = BeautifulSoup(exporter.from_notebook_node(notebook)[0], "html.parser")
    for link in body.select("a[href]"):
        target = re.sub(r"^(\w+)\.ipynb", r"\1.html", str(link["href"]))
        link["href"] = "index.html" if target == "README.md" else target
    anchors = "".join(f'<a href="{escape(target)}">{label}</a>' for label, target in links.items())
    return PAGE.format(
        title=escape(body.h1.get_text() if body.h1 else "nbhelpers"),
        style=HtmlFormatter(style="default").get_style_defs(".highlight") + STYLE.read_text(encoding="utf-8"),
        navigation=f"<nav>{anchors}</nav>" if links else "",
        body=body,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    names = commands.add_parser("refresh", help="run the notebooks and save their outputs")
    names.add_argument("names", nargs="*", help="how their file names start, such as 01; by default all")
    commands.add_parser("export", help="write the saved notebooks as HTML").add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "export":
        export(arguments.folder)
        print(f"Wrote {arguments.folder / 'index.html'}")
        return
    for path in select(arguments.names):
        try:
            refresh(path)
        except CellExecutionError as error:
            sys.exit(f"{path.name} is unchanged, because a cell raised.\n{error}")
        print(f"Refreshed {path.name}", flush=True)


if __name__ == "__main__":
    main()
