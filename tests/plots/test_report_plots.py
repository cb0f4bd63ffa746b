import numpy as np
import pytest
import torch
from matplotlib.colors import to_hex
from PIL import Image

import nbhelpers as nbh
from nbhelpers.plots.fetching import sample_of
from nbhelpers.plots.fields import layout_of
from nbhelpers.plots.histograms import histograms_of
from nbhelpers.plots.overview import RED
from nbhelpers.plots.previews import envelope_of, preview_of
from nbhelpers.plots.rendering import pixels_of
from nbhelpers.report.results import Results
from tests.explorer import loaders


def diagnose(loader, **options):
    return nbh.diagnose(loader, progress=False, workers=0, **options)


def preview(sample, field=None, others=()):
    results = Results.of(diagnose([sample, *others]))
    return preview_of(sample_of(results, 0), layout_of(results, field))


@pytest.fixture(scope="module")
def report():
    return diagnose(loaders.scans())


def test_epoch_marks_the_failing_batch_by_height_too(report):
    bars = nbh.plots.epoch(report).axes[0].patches
    assert [to_hex(bar.get_facecolor()) == RED for bar in bars] == [False, False, True, False, False, False]
    assert bars[2].get_height() > bars[1].get_height()


def test_one_odd_sample_among_many_is_a_visible_bar():
    figure = nbh.plots.shapes(diagnose(loaders.vectors(100_000, odd=(7,), batch_size=1000)))
    figure.draw_without_rendering()
    odd, usual = figure.axes[0].patches
    assert (odd.get_height(), usual.get_height()) == (1, 99_999)
    assert odd.get_window_extent().y1 - figure.axes[0].bbox.y0 > 5


def test_sample_and_batch_show_what_is_wrong_beside_scans(report):
    culprit, typical = nbh.plots.sample(report, 10).axes
    assert "no slices" in culprit.texts[0].get_text()
    assert "slice 4 of 8" in typical.get_xlabel()
    assert [len(ax.images) for ax in nbh.plots.batch(report, 2).axes] == [1, 1, 0, 1]


def test_users_text_is_not_typeset():
    report = diagnose([{"$\\no$": torch.ones(size), "label": "$\\no$"} for size in (3, 3, 3, 2)], batch_size=2)
    plots = nbh.plots
    for figure in plots.epoch(report), plots.shapes(report), plots.sample(report, 3, "label"), plots.batch(report, 1):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_wrong_arguments_name_the_choices(report):
    with pytest.raises(TypeError, match="diagnose"):
        nbh.plots.epoch(loaders.scans())
    with pytest.raises(ValueError, match="'Folder' and 'ct'"):
        nbh.plots.shapes(report, "image")
    with pytest.raises(IndexError, match="0 to 5"):
        nbh.plots.batch(report, 6)


@pytest.mark.parametrize("seed", range(4))
def test_each_sample_is_in_the_bar_that_its_label_names(seed):
    sizes = np.random.default_rng(seed).integers(1, 5 ** (seed + 1), 200)
    [histogram] = histograms_of(Results.of(diagnose([np.ones(size) for size in sizes])), None)
    assert sum(histogram.counts) == 200
    for bar, label in enumerate(histogram.labels):
        ends = [int(end) for end in label.split(" to ")]
        assert histogram.rows(bar).tolist() == np.flatnonzero((ends[0] <= sizes) & (sizes <= ends[-1])).tolist()


def test_an_image_looks_the_same_in_either_channel_order():
    photo = np.random.default_rng(0).integers(0, 256, (10, 14, 3), np.uint8)
    for sample in photo, torch.from_numpy(photo).permute(2, 0, 1) / 255, Image.fromarray(photo):
        assert np.array_equal(pixels_of(preview(sample)), photo)


@pytest.mark.parametrize(
    ("sample", "kind"),
    [
        (np.ones((1, 20, 30, 30)), "volume"),
        (np.ones((28, 28)), "image"),
        (np.ones((2, 500), "float32"), "signal"),
        (np.ones((16000, 2), "int16"), "signal"),
        (np.ones((24, 4), "float32"), "signal"),
        (np.ones(300, "float32"), "text"),
        (np.arange(512, dtype="uint16"), "text"),
        (np.arange(100), "text"),
        ("a caption", "text"),
        (np.ones((3, 0, 8)), "problem"),
        (0.5, "text"),
    ],
)
def test_a_field_shows_as_what_it_is(sample, kind):
    assert preview(sample).kind == kind


def test_the_whole_dataset_decides_the_format_of_a_box_that_fits_two():
    def sample(box):
        return {"image": torch.rand(3, 50, 100), "target": {"boxes": torch.tensor([box])}}

    others = [sample([40.0 + shift, 30, 10, 8]) for shift in range(20)]
    found = preview(sample([10.0, 5, 30, 20]), "target/boxes", others)
    assert found.field == "image"
    assert found.boxes.corners[0] * (100, 50, 100, 50) == pytest.approx([10, 5, 40, 25])


def test_each_sample_of_a_batch_has_a_random_draw_of_its_own():
    figure = nbh.plots.batch(diagnose(loaders.Augmented(), batch_size=4), 0)
    assert len({ax.images[0].get_array().tobytes() for ax in figure.axes}) == 4
    assert figure._repr_mimebundle_()[1]["image/png"]["alt"].startswith("Batch 0; position 0: index 0")


def test_bars_of_close_values_have_labels_that_differ():
    [histogram] = histograms_of(Results.of(diagnose([1000.001, 1000.002, 1000.002])), None)
    assert histogram.labels == ["1000.001", "1000.002"]


def test_a_long_signal_keeps_its_one_spike():
    signal = np.zeros(1_000_000)
    signal[123_457] = 5
    places, values = envelope_of(signal)
    assert len(places) <= 800
    assert values.max() == 5


def test_pixels_that_are_not_finite_are_magenta_and_leave_the_scale_alone():
    photo = np.zeros((20, 24, 3), np.float32)
    photo[0, :3] = [(1, 1, 1), (np.nan, 0, 0), (0, 0, -np.inf)]
    pixels = pixels_of(preview(photo))
    assert pixels[0, :4].tolist() == [[255, 255, 255], [255, 0, 255], [255, 0, 255], [0, 0, 0]]
    assert np.isnan(photo[0, 1, 0])
