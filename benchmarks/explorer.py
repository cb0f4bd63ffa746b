"""Time the explorer in a real JupyterLab: its first paint, and a step to the next batch.

Run `python -m benchmarks.explorer` from the repository root. It needs Chromium. The clock runs in the page, from
running the cell or clicking the button to the first animation frame that shows the result.
"""

import statistics

from tests.browser.lab import Notebook, jupyter_lab, missing_requirement

SETUP = """
import nbhelpers as nbh, torch
from torch.utils.data import DataLoader

class Rows(torch.utils.data.Dataset):
    def __init__(self, count):
        self.rows = torch.rand(count, 16)
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index, : 15 if index == len(self) // 2 else 16], index % 10
"""
LOADERS = {
    "10,000 rows": "DataLoader(Rows(10_000), 256)",
    "1,000,000 rows": "DataLoader(Rows(1_000_000), 256)",
    "512 images of 256 x 256": "DataLoader(list(torch.rand(64, 3, 256, 256)) * 8, 8)",
    "64 volumes of 100 x 250 x 250": "DataLoader([nbh.examples.head_phantom()] * 64, 4)",
}
STEPS = 7
ARM = """selector => {
  const start = performance.now(), before = document.querySelectorAll(selector).length;
  window.painted = new Promise(done => {
    const poll = () => [...document.querySelectorAll(selector)].slice(before).some(element => element.offsetParent)
      ? done(performance.now() - start) : requestAnimationFrame(poll);
    poll();
  });
}"""
STEP = """async root => {
  const shown = (selector, pattern) => new Promise(done => {
    const poll = () => pattern.test(root.querySelector(selector).textContent)
      ? done(performance.now() - start) : requestAnimationFrame(poll);
    requestAnimationFrame(poll);
  });
  const before = root.querySelector(".nbx-selected button").textContent, start = performance.now();
  root.querySelector(".nbx-next").click();
  const table = await shown(".nbx-selected button", new RegExp(`^(?!${before}$)`));
  const index = root.querySelector(".nbx-selected button").textContent;
  return [table, await shown(".nbx-sample", new RegExp(`index ${index}(?!\\\\d)`))];
}"""


def paint(notebook: Notebook, source: str, selector: str) -> float:
    notebook.page.evaluate(ARM, selector)
    notebook.add_cell(source)
    return notebook.page.evaluate("window.painted")


def measure(notebook: Notebook, loader: str) -> list[float]:
    notebook.run(f"loader = {loader}")
    live = paint(notebook, "explorer = nbh.explore(loader); explorer", ".nbx-verdict")
    notebook.run("report = explorer.wait().report; explorer.close()")
    opened = paint(notebook, "explorer = nbh.explore(report); explorer", ".nbx-selected")
    notebook.run("explorer.wait();")
    root = notebook.cells.last.locator(".nbh-explorer")
    steps = [notebook.page.wait_for_timeout(200) or root.evaluate(STEP) for _ in range(STEPS)]
    notebook.run("explorer.close()")
    return [live, opened, *map(statistics.median, zip(*steps, strict=True))]


def main() -> None:
    if reason := missing_requirement():
        print(f"The explorer was not timed: {reason}.")
        return
    print(f"{'milliseconds':32}{'paint, loader':>15}{'paint, report':>15}{'step, table':>15}{'step, sample':>15}")
    with jupyter_lab() as lab, lab.notebook([SETUP]) as notebook:
        notebook.wait_for_cells()
        for number, (name, loader) in enumerate(LOADERS.items()):
            label = name if number else f"{name}, first use"
            print(f"{label:32}" + "".join(f"{time:15.0f}" for time in measure(notebook, loader)), flush=True)


if __name__ == "__main__":
    main()
