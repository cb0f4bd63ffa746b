"""The explorer in a real JupyterLab."""

import json
import re

import pytest

from tests.browser.lab import PATIENCE, needs_chromium, poll
from tests.explorer.loaders import MARKUP

SETUP = "import nbhelpers as nbh\nfrom tests.explorer.loaders import *"
OVERFLOWING = """root => [root, ...root.querySelectorAll('.nbx-panel, table, pre:not(.nbx-code *)')]
  .filter(element => element.scrollWidth > element.clientWidth + 2 && element.clientWidth)
  .map(element => element.className)"""
MOUSE_ONLY = """root => [...root.querySelectorAll('[data-act]')]
  .filter(element => element.tabIndex < 0 && !element.querySelector('button'))
  .map(element => element.outerHTML)"""
NO_TIME_TO_START = """() => {
  window.realTimeout = AbortSignal.timeout;
  AbortSignal.timeout = ms => {
    const controller = new AbortController();
    if (ms === 2000) queueMicrotask(() => controller.abort());
    return ms === 2000 ? controller.signal : realTimeout.call(AbortSignal, ms);
  };
}"""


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
    explorer = show("nbh.explore(loader := scans())")
    expect(explorer.locator(".nbh-culprit")).to_contain_text("list[3]")
    expect(explorer.locator(".nbh-culprit mark")).to_have_text("0")
    expect(explorer.locator(".nbh-slice:visible")).to_have_count(1)
    assert explorer.evaluate(OVERFLOWING) == []
    expect(explorer.locator(".nbx-findings .nbx-code")).to_contain_text("fixes.without(loader, [10])")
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
        (".nbx-play", "9"),
        (".nbx-cells i >> nth=5", "20"),
    ]
    for selector, index in clicks:
        explorer.locator(selector).click()
        expect(selected).to_have_text(index)
    notebook.page.keyboard.press("ArrowRight")
    expect(selected).to_have_text("24")
    explorer.locator(".nbx-bar.nbx-odd").click()
    expect(explorer.locator(".nbx-samples button")).to_have_text(["9", "30"])
    explorer.get_by_role("button", name="Batches").click()
    enter(explorer, "index", "17")
    expect(explorer.locator(".nbx-batch-entry input")).to_have_value("4")
    explorer.get_by_role("button", name="field 1", exact=True).click()
    notebook.wait_until("(explorer.index, explorer.field) == (17, '1')")
    enter(explorer, "batch", "99")
    expect(explorer.get_by_role("alert")).to_contain_text("There is no batch 99")
    enter(explorer, "batch", "4")
    expect(explorer.get_by_role("alert")).to_have_count(0)


def test_the_keyboard_reaches_every_control_and_leaves_the_notebook_alone(show, notebook):
    explorer, keyboard = show("nbh.explore(segmented()).wait()"), notebook.page.keyboard
    selected, cells = explorer.locator(".nbx-selected td").nth(1), notebook.cells.count()
    explorer.locator(".nbx-verdict").click()
    for key, index in [("ArrowRight", "6"), ("ArrowDown", "7"), ("Shift+M", "7"), ("b", "7"), ("ArrowLeft", "0")]:
        keyboard.press(key)
        expect(selected).to_have_text(index)
    assert notebook.cells.count() == cells
    explorer.get_by_role("button", name="Batches").focus()
    for key in "Tab", "Enter":
        keyboard.press(key)
    expect(explorer.get_by_role("button", name="Dataset", pressed=True)).to_be_focused()
    keyboard.press("Tab")
    keyboard.press("ArrowDown")
    expect(explorer.locator(".nbx-name").first).to_contain_text("Oslo")
    expect(explorer.get_by_label("group by")).to_be_focused()
    assert explorer.evaluate(MOUSE_ONLY) == []
    keyboard.press("Escape")
    expect(notebook.cells.last).to_be_focused()
    keyboard.press("b")
    expect(notebook.cells).to_have_count(cells + 1)


def test_a_bar_of_the_profile_shows_its_samples_and_a_picture_selects_one(show, notebook):
    explorer = show("nbh.explore(segmented())")
    explorer.get_by_role("button", name="Dataset").click()
    explorer.get_by_role("button", name="site Graz: 8 samples").click()
    expect(explorer.locator(".nbx-tile img")).to_have_count(8)
    explorer.get_by_label("sort by").select_option(label="label")
    expect(explorer.locator(".nbx-tile b").first).to_have_text("1 · Graz")
    explorer.get_by_alt_text("index 17:").click()
    expect(explorer.locator(".nbx-card img").first).to_have_attribute("alt", re.compile("^index 17:"))
    assert explorer.locator("img:not([alt]), img[alt='']").count() == 0
    assert explorer.evaluate(OVERFLOWING) == []


def test_the_transforms_and_random_draws_are_pictured(show):
    explorer = show("nbh.explore(Augmented(), batch_size=4)")
    explorer.get_by_role("button", name="After each transform").click()
    expect(explorer.locator(".nbx-steps figure:has(img) strong")).to_have_text(["0 as loaded", "1 Halve", "2 Shift"])
    explorer.get_by_role("button", name="random draws").click()
    expect(explorer.locator(".nbx-draws img")).to_have_count(6)


@needs_chromium
def test_the_code_shown_after_repair_all_is_that_repair(show, notebook):
    explorer = show("nbh.explore(loader := twice_faulty())")
    explorer.get_by_role("button", name="Repair all").click()
    expect(explorer.locator(".nbx-after")).to_contain_text("No fault found in 23 samples")
    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    explorer.locator(".nbx-repair").get_by_role("button", name="Copy").click()
    expect(explorer.locator(".nbx-repair").get_by_role("button", name="Copied")).to_be_visible()
    notebook.add_cell(notebook.page.evaluate("navigator.clipboard.readText()"))
    assert notebook.run("repr(list(loader)) == repr(list(explorer.fix())), len(loader)") == "(True, 6)"


@needs_chromium
def test_a_slow_browser_that_misses_the_start_recovers(show, notebook):
    """Throttling alone misses anywidget's two seconds only now and then, so that time is cut to nothing as well."""
    page, warnings = notebook.page, []
    page.on("console", lambda message: warnings.append(message.text))
    throttle = page.context.new_cdp_session(page)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    page.evaluate(NO_TIME_TO_START)
    try:
        explorer = show("nbh.explore(scans())")
        expect(explorer.locator(".nbh-culprit")).to_contain_text("list[3]")
        expect(explorer.locator(".nbh-slice:visible")).to_have_count(1)
        explorer.locator(".nbx-next").click()
        expect(explorer.locator(".nbh-slice:visible")).to_have_count(2)
    finally:
        throttle.send("Emulation.setCPUThrottlingRate", {"rate": 1})
        page.evaluate("() => { AbortSignal.timeout = window.realTimeout }")
    assert sum("recovering from a slow start" in text for text in warnings) == 2
    notebook.errors[:] = [error for error in notebook.errors if "Failed to initialize model" not in error]


def test_it_fills_in_where_background_threads_cannot_send(show, notebook):
    notebook.run("restore = drop_background_messages()")
    try:
        explorer = show("nbh.explore(scans())")
        expect(explorer.locator(".nbh-culprit")).to_contain_text("list[3]")
        expect(explorer.locator(".nbh-slice:visible")).to_have_count(1)
        expect(explorer.locator(".nbx-tile img")).to_have_count(3)
        expect(notebook.cells.last.locator(".nbh-saved img")).to_be_attached()
    finally:
        assert int(notebook.run("restore()")) > 0


def test_markup_stays_text(show, notebook):
    explorer = show("nbh.explore(marked()).wait()")
    expect(explorer.locator(".nbx-samples")).to_contain_text("<img src=x")
    explorer.locator(".nbx-bar.nbx-odd").click()
    expect(explorer.locator(".nbx-listing")).to_contain_text(f"in field {MARKUP!r}")
    explorer.get_by_role("button", name="Batches").click()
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


def test_controls_last_while_the_scan_redraws_them_so_a_slow_click_counts(show, notebook):
    explorer = show("nbh.explore(Endless(), batch_size=4, workers=1)")
    explorer.get_by_role("button", name="Dataset").click(delay=200)
    menu, listing = explorer.get_by_label("group by").element_handle(), explorer.locator(".nbx-listing strong")
    expect(listing).not_to_have_text(listing.inner_text())
    assert menu.evaluate("menu => menu.isConnected")
    explorer.get_by_role("button", name="Stop").hover()
    notebook.page.mouse.down()
    notebook.page.wait_for_timeout(200)
    count = explorer.locator(".nbx-working span")
    expect(count).not_to_have_text(count.inner_text())
    notebook.page.mouse.up()
    expect(explorer.locator(".nbx-verdict")).to_contain_text("Partial result")
    expect(explorer.locator(".nbx-stop")).to_have_count(0)


def test_a_repair_counts_its_samples_and_can_be_stopped(show, notebook):
    notebook.run("gate = Path('open'); gate.touch()")
    explorer = show("nbh.explore(Gated(gate), batch_size=4, workers=1).wait()")
    notebook.run("gate.unlink()")
    explorer.get_by_role("button", name="Repair").click()
    expect(explorer.locator(".nbx-repair")).to_contain_text(re.compile("Waiting for index 150: .* of 199 samples read"))
    explorer.get_by_role("button", name="Stop").click(delay=200)
    expect(explorer.locator(".nbx-repair")).to_be_hidden()
    notebook.wait_until("not explorer._session.repairs.jobs.running")
    notebook.run("gate.touch()")
    explorer.get_by_role("button", name="Repair").click()
    expect(explorer.locator(".nbx-after")).to_contain_text("No fault found in 199")


def test_why_shows_the_culprit_and_leaves_no_progress_bar(notebook):
    cell = notebook.add_cell(
        "try:\n    list(scans())\nexcept RuntimeError as error:\n    report = nbh.why(error)\nreport"
    )
    expect(cell.locator(".nbx-card").first).to_contain_text("index 10 has no slices")
    expect(cell.get_by_alt_text("A typical one")).to_be_visible()
    assert cell.locator(".jp-OutputArea").inner_text().split("✖")[0].strip(" \n[]:0123456789") == ""
    assert "stream" not in [output["output_type"] for output in notebook.save()["cells"][-1]["outputs"]]


def test_a_narrow_pane_keeps_the_fault_in_view(show, notebook):
    notebook.page.set_viewport_size({"width": 860, "height": 900})
    try:
        explorer = show("nbh.explore(scans()).wait()")
        expect(explorer.locator(".nbh-culprit mark")).to_be_visible()
        assert explorer.evaluate(OVERFLOWING) == []
    finally:
        notebook.page.set_viewport_size({"width": 1280, "height": 900})


def test_a_scan_in_the_kernel_itself_shows_once(show, notebook):
    expect(show("nbh.explore(vectors(), workers=0)").locator(".nbh-culprit")).to_contain_text("9")
    poll(lambda: "Batch 2 will fail" in json.dumps(notebook.save()["cells"][-1]["outputs"]), "the saved verdict")


def test_a_reopened_notebook_shows_the_verdict_and_the_last_picture(notebook):
    """This shuts the shared kernel down, so it comes last."""
    page, photos, scans = (
        notebook.page,
        *(notebook.add_cell(f"nbh.explore({name}())") for name in ("detections", "scans")),
    )
    photos.get_by_alt_text("index 2:").last.click()
    expect(photos.locator(".nbh-saved img").first).to_have_attribute("alt", re.compile("^index 2:.*3 boxes"))
    scans.locator(".nbh-slice:visible").press("ArrowRight")
    expect(scans.locator(".nbh-saved img")).to_have_attribute("alt", re.compile("axial slice 5 of 8"))
    assert "Explorer(" not in json.dumps(notebook.save()["cells"][-2:])
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(scans.get_by_text("model not found")).to_be_attached()
    for cell, verdict, alt in (photos, "Batch 0 will fail", "index 2:"), (scans, "Batch 2 will fail", "slice 5 of 8"):
        expect(cell.get_by_alt_text(alt)).to_be_visible()
        assert cell.locator(".jp-OutputArea").inner_text().strip().startswith(f"✖ {verdict}")
    assert "widget" not in page.locator(".jp-Notebook").inner_text()
