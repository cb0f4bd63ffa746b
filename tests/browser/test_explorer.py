"""The explorer in a real JupyterLab."""

import json

import pytest

from tests.browser.lab import PATIENCE, poll
from tests.explorer.loaders import MARKUP

SETUP = "import nbhelpers as nbh\nfrom tests.explorer.loaders import *"
OVERFLOWING = """root => [root, ...root.querySelectorAll('.nbx-panel, .widget-box, table, pre')]
  .filter(element => element.scrollWidth > element.clientWidth + 2 && element.clientWidth)
  .map(element => element.className)"""


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook([SETUP]) as opened:
        opened.wait_for_cells()
        yield opened


@pytest.fixture
def show(notebook):
    """Runs a cell that ends in an explorer, and returns the explorer's locator."""
    yield lambda call: notebook.add_cell(f"explorer = {call}\nexplorer").locator(".nbh-explorer")
    notebook.run("explorer.close()")
    assert notebook.errors == []


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    return expect(locator)


def enter(explorer, name, value):
    entry = explorer.locator(f".nbx-{name}-entry input")
    entry.fill(value)
    entry.press("Enter")


def test_it_opens_on_the_culprit_and_repairs_the_loader(show):
    explorer = show("nbh.explore(scans())")
    expect(explorer.locator(".nbh-culprit")).to_contain_text("list[3]")
    expect(explorer.locator(".nbh-culprit mark")).to_have_text("0")
    expect(explorer.locator(".nbh-slice:visible")).to_have_count(1)
    assert explorer.evaluate(OVERFLOWING) == []
    expect(explorer.locator(".nbx-code")).to_contain_text("fixes.without(loader, [10])")
    explorer.get_by_role("button", name="Repair").click()
    expect(explorer.locator(".nbx-after")).to_contain_text("Tensor (4, 8, 48, 48) int16")
    expect(explorer.locator(".nbx-before")).to_contain_text("Batch 2 fails")
    expect(explorer.locator(".nbx-after")).to_be_in_viewport()


def test_every_control_moves_the_view(show, notebook):
    explorer = show("nbh.explore(vectors()).wait()")
    selected = explorer.locator(".nbx-selected td").nth(1)
    clicks = [
        (".nbx-next", "12"),
        (".nbx-next_failure", "30"),
        (".nbx-previous", "24"),
        (".nbx-previous_failure", "9"),
        (".nbx-last", "36"),
        (".nbx-samples tr[data-arg='38']", "38"),
        (".nbx-first", "0"),
        (".widget-play button >> nth=0", "9"),
        (".nbx-cells i >> nth=5", "20"),
    ]
    for selector, index in clicks:
        explorer.locator(selector).click()
        expect(selected).to_have_text(index)
    notebook.page.keyboard.press("ArrowRight")
    expect(selected).to_have_text("24")
    explorer.locator(".nbx-bar.nbx-odd").click()
    expect(explorer.locator(".nbx-listing button")).to_have_text(["9", "30"])
    explorer.locator(".nbx-listing button").last.click()
    expect(selected).to_have_text("30")
    enter(explorer, "index", "17")
    expect(explorer.locator(".nbx-batch-entry input")).to_have_value("4")
    explorer.get_by_role("button", name="field 1").click()
    notebook.wait_until("(explorer.index, explorer.field) == (17, '1')")
    enter(explorer, "batch", "99")
    expect(explorer.get_by_role("alert")).to_contain_text("There is no batch 99")
    enter(explorer, "batch", "4")
    expect(explorer.get_by_role("alert")).to_have_count(0)


def test_boxes_are_drawn_where_they_are_on_the_image(show):
    card = show("nbh.explore(detections())").locator(".nbx-image").first
    expect(card.locator(".nbx-boxes rect")).to_have_count(2)
    script = (
        "svg => [svg.querySelector('image'), svg.querySelector('rect')].map(e => e.getBoundingClientRect().toJSON())"
    )
    image, box = card.evaluate(script)
    pixel = image["width"] / 32
    assert [(box[side] - image[side]) / pixel for side in "xy"] == pytest.approx([2, 3], abs=0.3)


def test_markup_stays_text(show, notebook):
    explorer = show("nbh.explore(marked()).wait()")
    expect(explorer.locator(".nbx-samples")).to_contain_text("<img src=x")
    explorer.locator(".nbx-bar.nbx-odd").click()
    explorer.locator(".nbx-next_failure").click()
    expect(explorer.locator(".nbx-outcome")).to_contain_text(f"ValueError: {MARKUP}")
    explorer.get_by_role("button", name="Repair all").click()
    expect(explorer.locator(".nbx-after")).to_contain_text("No fault found")
    enter(explorer, "index", MARKUP)
    expect(explorer.get_by_role("alert")).to_contain_text("<img src=x")
    assert notebook.cells.last.locator(".jp-OutputArea").locator("img[src='x'], mjx-container").count() == 0
    assert notebook.page.evaluate("window.hacked") is None


def test_a_long_scan_fills_in_and_its_verdict_is_saved(show, notebook):
    explorer = show("nbh.explore(Gated('gate'), batch_size=4, workers=1)")
    expect(explorer.locator(".nbx-legend")).to_contain_text("not read")
    expect(explorer.locator(".nbx-progress")).to_contain_text("of 200 samples read")
    notebook.add_cell("Path('gate').touch()")
    expect(explorer.locator(".nbh-culprit")).to_contain_text("170")
    expect(explorer.locator(".nbx-stop")).to_be_hidden()
    poll(lambda: "Batch 42 will fail" in json.dumps(notebook.save()["cells"][-2]["outputs"]), "the saved verdict")
    saved = notebook.cells.nth(-2).locator(".nbh-saved")
    expect(saved).to_be_hidden()
    notebook.run("explorer.close()")
    expect(saved.locator(".nbh-verdict")).to_be_visible()


def test_stop_ends_the_scan_and_so_does_running_its_cell_again(show, notebook):
    explorer = show("nbh.explore(Gated('never'), batch_size=4, workers=1)")
    notebook.run("first = explorer")
    notebook.page.evaluate("() => jupyterapp.commands.execute('notebook:run-cell')")
    assert notebook.run("first.report.partial") == "True"
    expect(explorer.locator(".nbx-legend")).to_contain_text("fine")
    explorer.get_by_role("button", name="Stop").click()
    expect(explorer.locator(".nbx-coverage")).to_contain_text("The scan did not finish")


def test_a_scan_in_the_kernel_itself_shows_once(show, notebook):
    expect(show("nbh.explore(vectors(), workers=0)").locator(".nbh-culprit")).to_contain_text("9")
    poll(lambda: "Batch 2 will fail" in json.dumps(notebook.save()["cells"][-1]["outputs"]), "the saved verdict")
