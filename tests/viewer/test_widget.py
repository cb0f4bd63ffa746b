import base64
import gc
import io
import re
import weakref
from pathlib import Path

import ipywidgets
import numpy as np
import pytest
import torch
from PIL import Image

from nbhelpers.ct.planes import open_stack
from nbhelpers.ct.volume import Volume
from nbhelpers.widgets.viewer import view_volume
from tests.viewer.scans import body

SCAN = body()
REAL = Path(__file__).parents[3] / "shared" / "ct"


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (SCAN.astype(">i2"), {}),
        (SCAN[None, None], {}),
        (SCAN[:, None], {}),
        (np.stack([-SCAN, SCAN], axis=-1), {"channel": 1}),
        (np.stack([-SCAN, SCAN])[:, None], {"item": -1}),
        (SCAN.T, {"axes": "xyz"}),
        (SCAN[None], {"axes": "CDHW"}),
        (torch.tensor(SCAN, dtype=torch.float32, requires_grad=True), {}),
    ],
)
def test_layouts_give_the_same_slice(data, options):
    viewer = view_volume(data, slice=3, **options)
    sent = viewer.get_state()["_axial"][0]["values"]
    assert np.array_equal(np.frombuffer(sent["bytes"], sent["type"]).reshape(48, 64), SCAN[3])
    assert ", HU" in repr(viewer)


@pytest.mark.parametrize(
    "data",
    [
        np.zeros((3, 8, 8)),
        np.full((8, 8), np.nan),
        np.full((8, 8), -5.0),
        np.full((8, 8), 1e30),
        np.eye(8, dtype=bool),
        np.eye(8, dtype=np.int64) * 2**62,
        np.array([[-np.inf, 1e-30], [0, np.inf]], np.float32),
        torch.eye(8, dtype=torch.bfloat16),
        np.ones((1, 1, 1), np.uint8),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_values_get_a_window_and_a_still_picture_but_no_unit(data):
    viewer = view_volume(data)
    bundle = viewer.still()
    assert viewer.window.width > 0
    assert bundle["image/png"]
    assert "own scale" in bundle["text/plain"]


def test_the_text_form_is_fixed_and_explains_faults():
    viewer = view_volume(SCAN[:0], "brain", compare=SCAN, caption="index 402", compare_spacing=(2, 1, 1))
    assert repr(viewer).splitlines() == [
        "VolumeViewer(axial slice 12 of 24, window brain)",
        "  index 402: (0, 48, 64) int16",
        "    This volume has no slices: its shape is (0, 48, 64). Check the file, and any crop or resampling.",
        "  (24, 48, 64) int16, HU, 2 x 1 x 1 mm",
    ]
    assert "Not in HU: this volume is 1024 HU too high" in repr(view_volume(SCAN + 1024))
    assert "mask is not shown: its shape is (24, 48, 63)" in repr(view_volume(SCAN, mask=SCAN[..., 1:]))
    assert "16,777,216 pixels" in repr(view_volume(np.broadcast_to(0, (10**5, 10**5))))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SCAN, {"window": "brian"}, "one of: brain"),
        (SCAN, {"window": (0, 40)}, "width above 0"),
        (SCAN, {"axes": "yx"}, "one letter for each axis"),
        (SCAN, {"channel": 1}, "no channel 1"),
        (SCAN, {"spacing": (1, 0, 1)}, "each above 0"),
        (SCAN[0, 0], {}, "2 to 5 axes"),
        ({"image": SCAN}, {}, "pick its image"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(data, options, message):
    viewer = view_volume(SCAN, "lung", slice=2)
    before = repr(viewer)
    with pytest.raises((ValueError, TypeError, IndexError), match=re.escape(message)):
        viewer.show(data, **options)
    assert repr(viewer) == before


def test_a_swap_keeps_what_still_fits():
    viewer = view_volume(SCAN, "lung", plane="coronal", slice=40, zoom=2)
    viewer.show(SCAN[::-1])
    assert (viewer.preset, viewer.slice, viewer.zoom) == ("lung", 40, 2)
    viewer.show(SCAN[:, :30] / 1000, compare=SCAN)
    assert (viewer.slice, viewer.zoom, viewer.compare_window) == (15, 1, (400, 50))
    assert viewer.window.width < 3
    with pytest.raises(IndexError, match="from 0 to 29"):
        viewer.slice = 30


@pytest.mark.parametrize("release", [lambda v: v.show(SCAN), lambda v: v.clear(), lambda v: v.close()])
def test_volumes_are_let_go(release):
    scan = SCAN.copy()
    viewer, alive = view_volume(scan, mask=scan), weakref.ref(scan)
    del scan
    release(viewer)
    gc.collect()
    assert alive() is None


def test_a_box_still_has_a_state_after_its_viewer_is_closed():
    viewer = view_volume(SCAN)
    box = ipywidgets.HBox([viewer])
    before = box.get_state()
    viewer.close()
    assert box.get_state() == before


def test_a_large_volume_puts_one_slice_into_the_widget():
    state = view_volume(np.broadcast_to(np.int16(0), (1000, 512, 512))).get_state()
    frames = state["_axial"] + state["_coronal"] + state["_sagittal"]
    assert [len(frame["values"]["bytes"]) for frame in frames] == [512 * 512 * 2]


def test_a_one_hot_mask_gives_the_same_labels():
    labels = np.digitize(SCAN, [-500, 500])
    stack = open_stack(SCAN[None], np.stack([labels == k for k in range(3)]))
    assert np.array_equal(stack.cut_labels("axial", 5), labels[5])


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real scans in ../shared/ct")
def test_the_liver_is_on_the_left_of_the_screen():
    stack = open_stack(REAL / "upper_abdomen.nii.gz", REAL / "upper_abdomen_mask.nii.gz")
    assert stack.oriented
    assert stack.scale.hu
    assert stack.notes == ()
    for plane, index in (("axial", 15), ("coronal", 50)):
        labels = stack.cut_labels(plane, index)
        assert np.nonzero(labels == 5)[1].mean() < 0.4 * labels.shape[1]


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real scans in ../shared/ct")
@pytest.mark.parametrize("name", ["phantom_axial", "phantom_tilt_with_scout", "phantom_multiframe.dcm"])
def test_a_real_phantom_is_in_hu_as_its_header_says(name):
    assert open_stack(REAL / name).scale.hu


def test_a_header_counts_only_where_the_values_allow_it():
    def in_hu(array, **options):
        return open_stack(Volume(array, header_hu=True), **options).scale.hu

    plastic = np.where(SCAN > -500, SCAN + 300, SCAN)
    assert in_hu(plastic) and not open_stack(plastic).scale.hu
    assert not any([in_hu(SCAN + 1024), in_hu(SCAN.clip(0, 255)), in_hu(plastic, hu=False)])


def test_each_volume_has_its_own_options():
    viewer = view_volume(SCAN.T / 2, compare=SCAN / 2, axes="xyz", hu=True, spacing=(3, 1, 1))
    assert (viewer.axes, viewer.compare_axes) == ("xyz", "zyx")
    assert repr(viewer).splitlines()[1:] == [
        "  (64, 48, 24) float64, HU, 3 x 1 x 1 mm",
        "  (24, 48, 64) float64, own scale",
    ]
    viewer.show(SCAN / 2, compare=SCAN.T / 2, compare_axes="xyz", compare_hu=True)
    assert [", HU" in line for line in repr(viewer).splitlines()[1:]] == [False, True]
    viewer.axes = "yxz"
    assert viewer.compare_axes == "xyz"


def test_other_axes_keep_the_item_and_the_channel_where_they_still_exist():
    batch = np.stack([SCAN, SCAN + 1, SCAN + 2])[:, None].repeat(2, axis=1)
    viewer = view_volume(batch, compare=batch[:2], item=2, channel=1)
    assert "This volume has no item 2, so item 1 is shown." in repr(viewer)
    viewer.compare_axes = "bcxyz"
    assert (viewer.item, viewer.channel) == (2, 1)
    viewer.show(batch[:, 0], axes="bzyx", item=2)
    viewer.axes = "czyx"
    assert (viewer.item, viewer.channel) == (0, 0)


def test_the_still_picture_has_the_plane_zoom_and_pan_on_screen():
    eighths = np.arange(0, 240, 30).reshape(2, 2, 2).repeat(40, 0).repeat(40, 1).repeat(40, 2)
    viewer = view_volume(eighths, (256, 128), caption="<b>", plane="coronal", slice=0, zoom=4, pan=(0.25, 0, -0.25))
    still = viewer.still()
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(still["image/png"]))).convert("L"))
    assert picture.shape == (320, 480)
    assert np.unique(picture[:, :320]).tolist() == [eighths[-1, 0, 0]]
    assert "<b>" not in still["text/html"]
