"""The slice viewer in JupyterLab. The tests share one notebook, and each opens a viewer in a cell of its own."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from nbhelpers.ct.planes import stripes
from nbhelpers.ct.windows import PRESETS, apply_window
from tests.viewer.scans import body

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

SCAN = body()
SETUP = """
import os, time, ipywidgets, numpy as np, nbhelpers as nbh
from nbhelpers.ct.volume import Volume
from tests.viewer.scans import body
scan, viewer = body(), ipywidgets.Box()
"""
PIXELS = """canvas => {
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return [canvas.height, canvas.width, btoa(Array.from(data, byte => String.fromCharCode(byte)).join(""))];
}"""
OVERLAPS = """viewer => {
  const parts = "button, input, select, .nbv-plane-title, .nbv-side, .nbv-tissue span, .nbv-summary, .nbv-voxel";
  const boxes = [...viewer.querySelectorAll(parts)].map(part => [part.className || part.textContent,
    part.getBoundingClientRect()]).filter(([, box]) => box.width);
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return boxes.flatMap(([name, box], at) => [
    ...boxes.slice(0, at).filter(other => meet(box, other[1])).map(other => [name, other[0]]),
    ...(box.right > viewer.getBoundingClientRect().right + 1 ? [[name, "the edge"]] : [])]);
}"""


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook([SETUP]) as notebook:
        notebook.wait_for_cells()
        yield notebook


@pytest.fixture
def show(notebook):
    def show(arguments, then="viewer", wait=True):
        cell = notebook.add_cell(f"viewer.close()\nviewer = nbh.view_volume({arguments})\n{then}", wait=wait)
        assert cell.locator("[data-mime-type$=stderr]").all_inner_texts() == []
        cell.locator(".nbh-viewer").scroll_into_view_if_needed()
        return cell

    notebook.errors.clear()
    yield show
    assert notebook.errors == []


def picture(cell, plane="axial", index=None, column=0):
    drawn = "[data-index]" if index is None else f"[data-index='{index}']"
    canvas = cell.locator(".nbv-column").nth(column).locator(f".nbh-slice[data-plane={plane}]{drawn}")
    canvas.wait_for()
    return canvas


def pixels(canvas):
    height, width, data = canvas.evaluate(PIXELS)
    return np.frombuffer(base64.b64decode(data), np.uint8).reshape(height, width, 4)


def grey(canvas):
    return pixels(canvas)[..., 0]


def point(canvas, row, column):
    """The middle of a voxel on the page."""
    box, (height, width) = canvas.bounding_box(), canvas.evaluate("c => [c.height, c.width]")
    return box["x"] + (column + 0.5) * box["width"] / width, box["y"] + (row + 0.5) * box["height"] / height


def drag(page, start, right, down):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + right, start[1] + down, steps=2)
    page.mouse.up()


def dicom_grey(x, width, centre):
    """PS3.3 C.11.2.1.2.1, case by case as the standard has it."""
    if x <= centre - 0.5 - (width - 1) / 2:
        return 0
    if x > centre - 0.5 + (width - 1) / 2:
        return 255
    return ((x - (centre - 0.5)) / (width - 1) + 0.5) * 255


def test_grey_levels_follow_the_dicom_formula_for_every_preset(show):
    ramp = np.arange(-2048, 2048).reshape(64, 64)
    cell = show("np.arange(-2048, 2048, dtype='int16').reshape(64, 64), hu=True")
    for name, window in PRESETS.items():
        cell.locator(".nbv-preset").select_option(name)
        shown = grey(picture(cell))
        assert np.abs(shown - np.vectorize(dicom_grey, [float])(ramp, *window)).max() <= 0.5 + 1e-9, name
        assert np.array_equal(shown, apply_window(ramp, name))


def test_no_step_is_lost_while_the_kernel_hears_of_earlier_ones(notebook, show):
    cell = show("np.arange(200 * 64, dtype='int16').reshape(200, 8, 8), axes='zyx', slice=0")
    picture(cell).focus()
    for _ in range(150):
        notebook.page.keyboard.press("ArrowRight", delay=15)
    picture(cell, index=150)
    notebook.wait_until("viewer.slice == 150")


def test_planes_are_radiological_and_true_to_scale(show):
    cell = show("Volume(scan, (3, 1, 0.5), oriented=True), 'bone', position=(3, 20, 30)")
    for plane, values, millimetres, sides in [
        ("axial", SCAN[3], (48, 32), "RLAP"),
        ("coronal", SCAN[::-1, 20, :], (72, 32), "RLSI"),
        ("sagittal", SCAN[::-1, :, 30], (72, 48), "APSI"),
    ]:
        canvas = picture(cell, plane)
        assert np.array_equal(grey(canvas), apply_window(values, "bone"))
        box = canvas.bounding_box()
        assert box["height"] / box["width"] == pytest.approx(millimetres[0] / millimetres[1], rel=0.01)
        expect(cell.locator(f"[data-plane={plane}] .nbv-side")).to_have_text(list(sides))


def test_the_cursor_reads_the_array_in_every_plane_and_when_zoomed(notebook, show):
    cell, page = show("scan, position=(5, 22, 33)"), notebook.page
    expect(cell.locator(".nbv-side:not(:empty)")).to_have_count(0)

    def check(plane, row, column, voxel):
        page.mouse.move(*point(picture(cell, plane), row, column))
        expect(cell.locator(".nbv-voxel").first).to_have_text("z {}, y {}, x {}".format(*voxel))
        expect(cell.locator(".nbv-value").first).to_have_text(f"{SCAN[voxel]} HU")

    check("axial", 0, 63, (5, 0, 63))
    check("coronal", 2, 40, (21, 22, 40))
    check("sagittal", 20, 9, (3, 9, 33))
    before = point(picture(cell), 30, 17)
    page.mouse.move(*before)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    notebook.wait_until("viewer.zoom > 1")
    assert point(picture(cell), 30, 17) == pytest.approx(before, abs=1)
    page.keyboard.down("Shift")
    drag(page, before, 40, -20)
    page.keyboard.up("Shift")
    assert point(picture(cell), 30, 17) == pytest.approx((before[0] + 40, before[1] - 20), abs=1)
    check("axial", 28, 19, (5, 28, 19))


def test_keys_wheel_click_and_python_move_one_crosshair(notebook, show):
    cell, page = show("scan, 'bone', slice=0"), notebook.page
    page.mouse.click(*point(picture(cell), 10, 50))
    assert np.array_equal(grey(picture(cell, "coronal", 10)), apply_window(SCAN[::-1, 10], "bone"))
    picture(cell, "sagittal", 50)
    for key, index in [("ArrowLeft", 0), ("ArrowRight", 1), ("PageUp", 11), ("End", 23), ("ArrowDown", 22)]:
        page.keyboard.press(key)
        assert np.array_equal(grey(picture(cell, index=index)), apply_window(SCAN[index], "bone"))
    page.mouse.wheel(0, -100)
    notebook.wait_until("viewer.slice == 21 and viewer.position == (21, 10, 50)")
    notebook.run("viewer.plane, viewer.slice, viewer.compact = 'sagittal', 7, True")
    picture(cell, "sagittal", 7)
    expect(cell.locator(".nbh-slice")).to_have_count(1)


def test_it_appears_and_windows_while_the_kernel_is_busy(lab, notebook, show):
    # Cutting a slice blocks too, because a kernel with subshells answers widgets even while a cell runs.
    block = (
        "def wait(*_):\n    while not os.path.exists('go'): time.sleep(0.01)\n"
        "viewer._send_frames = wait\ndisplay(viewer)\nwait()"
    )
    try:
        cell = show("scan, (400, 40)", then=block, wait=False)
        drag(notebook.page, point(picture(cell), 10, 10), 200, 50)
        expect(cell.locator(".nbv-width")).to_have_value("800")
        expect(cell.locator(".nbv-level")).to_have_value("140")
        assert np.array_equal(grey(picture(cell)), apply_window(SCAN[12], (800, 140)))
        assert np.array_equal(grey(picture(cell, "coronal")), apply_window(SCAN[::-1, 24], (800, 140)))
    finally:
        (lab.root / "go").touch()
    notebook.wait_until("viewer.window == (800, 140)")


def test_a_mask_is_drawn_and_named(notebook, show):
    cell = show("scan, mask=(scan > 500) * 300")
    row, column = np.argwhere(SCAN[12] > 500)[0]
    notebook.page.mouse.move(*point(picture(cell), row, column))
    expect(cell.locator(".nbv-label").first).to_have_text("label 300")
    overlay = cell.locator(".nbv-mask").first
    assert np.array_equal(pixels(overlay)[..., 3] > 0, SCAN[12] > 500)
    cell.locator(".nbv-opacity").fill("0")
    assert not pixels(overlay).any()


def test_an_ignored_value_is_striped_as_in_the_still_picture(notebook, show):
    cell = show("scan, mask=np.where(scan < -500, 255, scan > 500)")
    notebook.page.mouse.move(*point(picture(cell), 0, 0))
    expect(cell.locator(".nbv-label").first).to_have_text("ignored")
    overlay, outside = pixels(cell.locator(".nbv-mask").first), SCAN[12] < -500
    assert np.array_equal(overlay[outside, 3] > 0, stripes(outside.shape)[outside])
    assert not np.ptp(overlay[outside, :3], axis=1).any()


def test_an_item_out_of_range_goes_to_the_nearest(notebook, show):
    cell = show("np.stack([scan] * 3)[:, None]")
    item = cell.locator(".nbv-item")
    for typed, shown in [("9", 2), ("", 2), ("-1", 0), ("0.8", 1)]:
        item.fill(typed)
        item.press("Enter")
        expect(item).to_have_value(str(shown))
        notebook.wait_until(f"viewer.item == {shown}")
    assert notebook.run("viewer.error") == "''"


def test_escape_drops_what_was_typed_and_gives_the_keyboard_back(notebook, show):
    cell, page = show("scan, (400, 40)"), notebook.page
    level = cell.locator(".nbv-level")
    level.click()
    page.keyboard.type("7")
    page.keyboard.press("Escape")
    expect(level).to_have_value("40")
    picture(cell).click()
    page.keyboard.press("Escape")
    cells = notebook.cells.count()
    page.keyboard.press("b")
    expect(notebook.cells).to_have_count(cells + 1)
    assert notebook.run("tuple(viewer.window) == (400, 40)") == "True"


def test_floats_have_their_own_scale_and_channels_and_axes_can_be_chosen(notebook, show):
    notebook.run("floats = np.stack([scan / 4000, -scan / 4000]); floats[0, :, 0, 0] = np.nan")
    cell = show("floats, 'brain'")
    window = json.loads(notebook.run("list(viewer.window)"))
    shown = pixels(picture(cell))
    assert shown[0, 0].tolist() == [255, 0, 255, 255]
    assert np.array_equal(shown[1:, :, 0], apply_window(SCAN[12, 1:] / 4000, window, exact=True))
    assert "HU" not in cell.locator(".nbh-viewer").inner_text()
    cell.locator(".nbv-channel").fill("1")
    cell.locator(".nbv-channel").press("Enter")
    expect(cell.locator(".nbv-value").first).to_have_text(f"{-SCAN[12, 24, 32] / 4000:g}")
    cell.locator(".nbv-axes").select_option("cxyz")
    expect(cell.locator(".nbv-plane-title").first).to_have_text("axial 32 of 64")


def test_a_pair_in_a_narrow_pane_survives_empty_volumes_and_swaps(notebook, show):
    cell = show(
        "scan[:0], compare=scan, caption='<b>402</b>', compact=True",
        then="ipywidgets.HBox([viewer], layout={'width': '450px'})",
    )
    expect(cell.locator(".nbv-problem").first).to_contain_text("no slices")
    expect(cell.locator(".nbv-caption").first).to_have_text("<b>402</b>")
    expect(cell.locator(".nbh-slice").first).to_be_visible()
    assert 200 < picture(cell, column=1).bounding_box()["width"] < 225

    notebook.run("viewer.show(scan + 1024, 'bone', compare=scan[::2, :40])")
    expect(cell.locator(".nbv-note")).to_contain_text("1024 HU too high")
    picture(cell, index=12).press("Home")
    picture(cell, index=0, column=1).press("End")
    assert np.array_equal(grey(picture(cell, index=11, column=1)), apply_window(SCAN[22, :40], "bone"))
    expect(cell.locator(".nbv-value")).to_have_text([str(SCAN[23, 24, 32] + 1024), f"{SCAN[22, 20, 32]} HU"])

    notebook.run("viewer.show(scan[:0], compare=scan[:, :0])")
    expect(cell.locator(".nbh-slice")).to_have_count(0)
    notebook.run("viewer.close()")
    expect(cell.locator(".nbh-viewer")).to_have_count(0)


def test_an_error_in_a_callback_shows(show):
    cell = show("scan", then="viewer.observe(lambda change: 1 / 0, 'slice')\nviewer")
    picture(cell).press("ArrowRight")
    expect(cell.locator(".nbv-error")).to_have_text("ZeroDivisionError: division by zero")
    picture(cell, index=13)


def test_the_cache_is_bounded_and_the_saved_notebook_is_small(notebook, show):
    cell = show("np.broadcast_to(np.arange(10.0)[:, None, None], (10, 1024, 1024)), compact=True, slice=0")
    cached = cell.locator(".nbh-viewer")
    for index in range(9):  # 8 MB each
        picture(cell, index=index).press("ArrowRight")
    picture(cell, index=9)
    assert 32 * 2**20 < int(cached.get_attribute("data-cached-bytes")) <= 64 * 2**20
    saved = notebook.save()
    assert "widgets" not in saved["metadata"]
    assert "image/png" in saved["cells"][-1]["outputs"][1]["data"]
    assert len(json.dumps(saved["cells"][-1])) < 100_000


def test_the_screen_and_python_agree_after_their_changes_cross(lab, notebook, show):
    # Holding the lock keeps the browser's messages waiting, as a busy kernel without subshells does.
    busy = (
        "with viewer._lock:\n    display(viewer)\n"
        "    while not os.path.exists('cross'): time.sleep(0.01)\n    viewer.slice = 3"
    )
    try:
        cell = show("scan", then=busy, wait=False)
        for row in (5, 10):
            notebook.page.mouse.click(*point(picture(cell, "coronal"), row, 9))
            notebook.page.keyboard.press("Escape")  # sends the change at once
    finally:
        (lab.root / "cross").touch()
    notebook.wait_for_cells()
    notebook.wait_until("viewer.slice == 13")
    assert np.array_equal(grey(picture(cell, index=13)), apply_window(SCAN[13], "abdomen"))
    notebook.run("viewer.slice = 4")
    picture(cell, index=4)


def test_the_wheel_is_taken_only_between_a_click_and_escape(notebook, show):
    cell, page = show("scan, compact=True"), notebook.page

    def wheel_is_taken():
        return not picture(cell).evaluate(
            "c => c.dispatchEvent(new WheelEvent('wheel', {deltaY: 100, bubbles: true, cancelable: true}))"
        )

    picture(cell).hover()
    assert not wheel_is_taken()
    picture(cell).click()
    assert wheel_is_taken()
    page.keyboard.press("Escape")
    assert not wheel_is_taken()
    picture(cell).click()
    cell.locator(".jp-InputPrompt").click()
    assert not wheel_is_taken()
    picture(cell, index=13)


def test_keys_in_the_viewer_do_not_edit_the_notebook(notebook, show):
    cell = show("scan")
    notebook.add_cell("below = 1")
    before = notebook.cells.locator(".jp-InputArea").all_inner_texts()
    cell.locator(".jp-InputPrompt").click()
    for control in (picture(cell), cell.get_by_role("button", name="Coronal")):
        for key in ("Shift+M", "d", "d", "x", "m", "Control+Shift+ArrowUp", "Control+Backspace"):
            control.press(key)
    picture(cell).press("ArrowRight")
    notebook.wait_until("viewer.slice == 13")
    assert notebook.cells.locator(".jp-InputArea").all_inner_texts() == before


def test_a_typed_window_goes_to_its_own_volume(notebook, show):
    cell = show("scan, compare=scan / 1000, compact=True")
    second = notebook.run("viewer.compare_window")
    cell.get_by_label("First volume's window width").fill("123")
    picture(cell, column=1).click()
    notebook.wait_until(f"viewer.window == (123, 50) and repr(viewer.compare_window) == {second!r}")
    cell.get_by_label("Second volume's window width").fill("7")
    picture(cell).click()
    cell.locator(".nbv-axes").nth(1).select_option("xyz")
    notebook.wait_until("(viewer.axes, viewer.compare_axes) == ('zyx', 'xyz') and viewer.window == (123, 50)")
    assert notebook.run("viewer.compare_window.width") == "7.0"


def test_every_slice_can_be_reached_beside_a_slice_or_a_thinner_volume(notebook, show):
    cell = show("scan[3], 'bone', compare=scan")
    picture(cell, index=12, column=1).press("ArrowRight")
    picture(cell, index=0).press("ArrowRight")
    assert np.array_equal(grey(picture(cell, index=14, column=1)), apply_window(SCAN[14], "bone"))
    expect(cell.locator(".nbh-slice")).to_have_count(4)
    notebook.wait_until("viewer.slice == 14")

    notebook.run("viewer.show(scan[::6], compare=scan)")
    for index in (15, 16, 17):
        picture(cell, index=index, column=1).press("ArrowRight")
    picture(cell, index=3)
    notebook.wait_until("viewer.voxel_in(1)[0] == 18")


def test_every_control_has_a_name_and_takes_the_tab_key_and_none_overlap_at_600_px(notebook, show):
    cell = show(
        "Volume(scan, oriented=True), mask=scan > 500, compare=np.stack([scan / 999] * 2), zoom=2",
        then="ipywidgets.Box([viewer], layout={'width': '480px'})",  # the output area of a 600 px pane
    )
    picture(cell, "sagittal", column=1)
    controls = cell.locator(".nbh-viewer :is(button, input, select, .nbh-slice):visible")
    controls.first.focus()
    for control in controls.all():
        expect(control).to_be_focused()
        expect(control).to_have_accessible_name(re.compile(r"\w{3}"))
        notebook.page.keyboard.press("Tab")
    expect(cell.get_by_role("img", name=re.compile("olume: .* slice|Histogram"))).to_have_count(8)
    assert cell.locator(".nbh-viewer").evaluate(OVERLAPS) == []
    for pane in cell.locator(".nbv-pane").all():
        title, stage = (pane.locator(part).bounding_box() for part in (".nbv-plane-title", ".nbv-stage"))
        assert title["y"] + title["height"] <= stage["y"]
    picture(cell).press("Shift+ArrowRight")
    picture(cell, "coronal").press("Enter")
    notebook.wait_until("viewer.pan[2] > 0 and viewer.plane == 'coronal'")


def test_plots_show_inline_without_pyplot(notebook):
    cell = notebook.add_cell("from nbhelpers import plots\nplots.montage(scan)")
    expect(cell.locator(".jp-OutputArea img")).to_have_count(1)
    assert notebook.run("import sys; 'matplotlib.pyplot' in sys.modules") == "False"


def saved_slices(notebook, place):
    """Save, and list the slices that one cell's pictures show."""
    outputs = notebook.save()["cells"][place]["outputs"]
    html = "".join("".join(output.get("data", {}).get("text/html", "")) for output in outputs)
    return [int(number) for number in re.findall(r'alt="Volume: axial slice (\d+)', html)]


def test_a_save_holds_the_slices_on_screen_at_once_in_a_box_and_in_a_reopened_tab(notebook, show):
    page, place = notebook.page, notebook.cells.count()
    alone = show("scan, slice=3")
    boxed = notebook.add_cell(
        "pair = [nbh.view_volume(scan, slice=at, compact=True) for at in (7, 9)]\n"
        "display(ipywidgets.VBox([ipywidgets.HBox(pair)]))\nprint('below')"
    )
    picture(alone, index=3).press("ArrowRight")
    assert saved_slices(notebook, place) == [4]
    picture(boxed, index=7).press("ArrowRight")
    assert saved_slices(notebook, place + 1) == [8, 9]
    expect(boxed.locator(".nbh-boxed")).to_be_hidden()

    page.reload()  # like a closed tab, it forgets where the kernel's updates belong
    picture(alone, index=4).press("ArrowRight")
    picture(boxed, index=9, column=2).press("ArrowRight")
    assert (saved_slices(notebook, place), saved_slices(notebook, place + 1)) == ([5], [8, 10])


def test_a_reopened_notebook_shows_the_last_picture_and_nothing_else(notebook, show):
    """This shuts the shared kernel down, so it comes last."""
    cell, page = show("np.arange(0, 250, 10).repeat(64).reshape(25, 8, 8), (256, 128), slice=0"), notebook.page
    still = cell.locator(".nbh-saved img")
    notebook.run("viewer.slice = 5")
    expect(still).to_have_attribute("alt", "Volume: axial slice 5 of 25, window 256/128")
    picture(cell, index=5).press("PageUp")
    expect(still).to_have_attribute("alt", "Volume: axial slice 15 of 25, window 256/128")
    expect(still).to_be_hidden()

    assert notebook.save()["cells"][-1]["outputs"][0]["data"]["text/plain"] in ("", [])
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(cell.get_by_text("model not found")).to_be_attached()
    expect(still).to_be_visible()
    expect(page.locator(".jp-OutputArea-child:has(.nbh-boxed):not(:visible)")).to_have_count(0)
    expect(page.locator(".jp-OutputArea:has(.nbh-boxed) :text('model not found'):visible")).to_have_count(0)
    assert cell.locator(".jp-OutputArea").inner_text().strip() == (
        "(25, 8, 8) int64, own scale; axial slice 15 of 25, window 256/128"
    )
    png = base64.b64decode(still.get_attribute("src").partition(",")[2])
    assert Image.open(io.BytesIO(png)).convert("L").getpixel((160, 160)) == 150
