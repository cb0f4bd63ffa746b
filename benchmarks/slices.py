"""From a key press to the next slice on the screen in a real JupyterLab, in each plane, beside `interact`.

The middle of each slice has a grey level that encodes its number. The clock runs in the page, from the key press to the
first animation frame after that level is drawn.
"""

import statistics

from tests.browser.lab import jupyter_lab, missing_requirement

SETUP = """
import ipywidgets, matplotlib.pyplot as plt, nbhelpers as nbh
volume = nbh.examples.head_phantom(0, (300, 512, 512))
for number in range(32):
    level = round(-160 + (4 + 8 * number) / 255 * 400)
    volume[number, 192:320, 192:320] = volume[140:160, number, 192:320] = volume[140:160, 192:320, number] = level
def draw(z):
    plt.imshow(volume[z], cmap="gray", vmin=-160, vmax=240); plt.show()
"""
VIEWERS = {  # the cell, its picture, and what takes the key press
    **{
        plane: (f"nbh.view_volume(volume, (400, 40), plane={plane!r}, slice=0)", ".nbh-slice", ".nbh-slice")
        for plane in ("axial", "coronal", "sagittal")
    },
    "interact": ("ipywidgets.interactive(draw, z=ipywidgets.IntSlider(0, 0, 299))", "img", ".noUi-handle"),
}
ROUNDS, STEPS = 3, 10
ARM = """(cell, [selector, wanted]) => {
  const probe = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const shown = () => {
    const picture = cell.querySelector(".jp-OutputArea " + selector);
    const width = picture?.naturalWidth ?? picture?.width, height = picture?.naturalHeight ?? picture?.height;
    if (!width || picture.complete === false) return -1;
    probe.drawImage(picture, width >> 1, height >> 1, 1, 1, 0, 0, 1, 1);
    return probe.getImageData(0, 0, 1, 1).data[0] >> 3;
  };
  window.elapsed = new Promise((done, fail) => addEventListener("keydown", ({timeStamp}) => {
    const poll = () => {
      if (shown() === wanted) requestAnimationFrame(() => done(performance.now() - timeStamp));
      else if (performance.now() - timeStamp > 10000) fail(new Error(`slice ${wanted} never appeared`));
      else setTimeout(poll, 2);
    };
    setTimeout(poll);
  }, {capture: true, once: true}));
}"""


def main() -> None:
    if reason := missing_requirement():
        print(f"Changing slices was not timed: {reason}.")
        return
    times: dict[str, list[float]] = {name: [] for name in VIEWERS}
    with jupyter_lab() as lab, lab.notebook([SETUP, *(source for source, _, _ in VIEWERS.values())]) as notebook:
        notebook.wait_for_cells()
        page = notebook.page
        for _ in range(ROUNDS):
            for place, (name, (_, picture, control)) in enumerate(VIEWERS.items(), 1):
                cell = notebook.cells.nth(place)
                cell.evaluate("cell => cell.scrollIntoView({block: 'center'})")
                cell.locator(control).first.focus()
                page.wait_for_timeout(500)
                for _ in range(STEPS):
                    cell.evaluate(ARM, [picture, len(times[name]) + 1])
                    page.keyboard.press("ArrowRight")
                    times[name].append(page.evaluate("window.elapsed"))
                    page.wait_for_timeout(60)
    theirs = statistics.median(times.pop("interact"))
    print(f"interact with imshow: {theirs:.0f} ms")
    for plane, ours in zip(times, map(statistics.median, times.values()), strict=True):
        print(f"view_volume, {plane}: {ours:.0f} ms, {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
