import numpy as np
import pytest
from matplotlib.figure import Figure

from nbhelpers.ct.volume import Volume
from nbhelpers.ct.windows import apply_window
from nbhelpers.plots.volumes import hu_histogram, montage, volume_slice
from tests.viewer.scans import body

SCAN = body()


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_window_clips_before_it_casts():
    assert apply_window(np.array([-32768, 0, 40, 79, 32767], np.int16), "brain").tolist() == [0, 0, 129, 255, 255]
    assert apply_window([39.5, 39.6], (1, 40)).tolist() == [0, 255]
    assert apply_window([0, 0.2, 1, np.nan], (1, 0.5), exact=True).tolist() == [0, 51, 255, 0]


def test_a_slice_keeps_its_geometry():
    figure = volume_slice(Volume(SCAN, (3, 1, 1), oriented=True), "bone", plane="coronal", index=20)
    assert np.array_equal(figure.axes[0].images[0].get_array()[..., 0], apply_window(SCAN[::-1, 20], "bone"))
    assert figure.axes[0].get_aspect() == 3
    assert texts(figure) == list("RLSI")
    assert texts(volume_slice(SCAN)) == []


def test_a_montage_holds_the_slices_that_it_names():
    figure = montage(SCAN, "bone", count=4)
    assert texts(figure) == ["3", "9", "15", "21"]
    assert np.array_equal(figure.axes[0].images[0].get_array()[48:, :64, 0], apply_window(SCAN[15], "bone"))


def test_only_hu_get_tissues_and_a_unit():
    in_hu, shifted = hu_histogram(SCAN, "brain"), hu_histogram(SCAN + 1024)
    assert (in_hu.axes[0].get_xlabel(), texts(in_hu)) == ("HU", ["air", "lung", "fat", "soft", "bone"])
    assert shifted.axes[0].get_xlabel() == "value"
    assert "1024 HU too high" in texts(shifted)[0]


@pytest.mark.parametrize("plot", [volume_slice, montage, hu_histogram])
def test_plots_draw_themselves_take_axes_and_explain_an_empty_volume(plot):
    assert plot(SCAN)._repr_png_().startswith(b"\x89PNG")
    ax = Figure().add_subplot()
    assert plot(SCAN[:0], ax=ax) is ax.figure
    assert "no slices" in texts(ax.figure)[0]
