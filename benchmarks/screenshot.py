"""Retake docs/explorer.png in a real JupyterLab. Run `python -m benchmarks.screenshot` from the repository root."""

import io

from PIL import Image

from tests.browser.lab import REPOSITORY, jupyter_lab

CELL = "import nbhelpers as nbh\n\nloader = nbh.examples.head_ct_loader()\nexplorer = nbh.explore(loader)\nexplorer"


def main() -> None:
    with jupyter_lab() as lab, lab.notebook([CELL], viewport=(1400, 1500)) as notebook:
        notebook.wait_for_cells()
        notebook.run("explorer.wait()")
        explorer = notebook.cells.first.locator(".nbh-explorer")
        explorer.locator(".nbh-slice:visible").wait_for()
        notebook.page.wait_for_timeout(1000)
        box = explorer.bounding_box()
        clip = {"x": box["x"] - 4, "y": box["y"] - 2, "width": box["width"] + 8, "height": box["height"] + 4}
        picture = Image.open(io.BytesIO(notebook.page.screenshot(clip=clip)))
    picture.convert("RGB").save(REPOSITORY / "docs" / "explorer.png", optimize=True)


if __name__ == "__main__":
    main()
