"""Maintain the course: `refresh [NAMES]` runs the notebooks and rewrites their outputs."""

import argparse
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    names = commands.add_parser("refresh", help="run the notebooks and save their outputs")
    names.add_argument("names", nargs="*", help="how their file names start, such as 01; by default all")
    for path in select(parser.parse_args().names):
        try:
            refresh(path)
        except CellExecutionError as error:
            sys.exit(f"{path.name} is unchanged, because a cell raised.\n{error}")
        print(f"Refreshed {path.name}", flush=True)


if __name__ == "__main__":
    main()
