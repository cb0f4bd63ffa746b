import io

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
from tests.loaders import noise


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


def test_no_title_or_caption_reaches_beyond_its_picture():
    name = "a_field_with_a_name_that_is_long_enough_to_wrap"
    samples = [{name: torch.rand(3, 40, 41 if index == 2 else 40), "label": index % 2} for index in range(8)]
    report = diagnose(samples, batch_size=4)
    for figure in nbh.plots.sample(report, 2), nbh.plots.batch(report, 0), nbh.plots.draws(report, 2):
        pixels = np.array(Image.open(io.BytesIO(figure._repr_png_())).convert("L"))
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255
        assert not any(ax.get_title().endswith("...") or ax.get_xlabel().endswith("...") for ax in figure.axes)


@pytest.mark.parametrize(("values", "is_coloured"), [((1, 255), False), ((1, -100), False), ((0, 255), True)])
def test_the_ignored_value_of_a_mask_has_no_colour(values, is_coloured):
    mask = torch.zeros(32, 32, dtype=torch.int64)
    mask[:8], mask[16:] = values
    sample = {"image": torch.linspace(0, 1, 1024).reshape(1, 32, 32), "mask": mask}
    pixels = pixels_of(preview(sample, "image", [sample] * 7))
    assert np.ptp(pixels[16:], axis=2).any() == is_coloured
    assert np.ptp(pixels[:8], axis=2).all() == bool(values[0])


def test_only_a_head_gets_the_brain_window():
    head = nbh.examples.head_phantom(0, (8, 48, 48))
    trunk = np.where(head > 300, -100, head)  # fat in the place of the skull
    titles = [nbh.plots.volume_slice(volume, hu=True).axes[0].get_title() for volume in (head, trunk)]
    assert ["brain window" in titles[0], "abdomen window" in titles[1]] == [True, True]


def test_values_are_not_called_shapes_and_one_value_makes_no_groups(monkeypatch):
    report = diagnose([{"x": noise(index, 8), "site": "A", "label": index % 3} for index in range(30)])
    assert nbh.plots.shapes(report, "label").get_suptitle() == "Values of field 'label'"
    groupings, profile = [], nbh.plots.profile
    monkeypatch.setattr(nbh.plots, "profile", lambda results, by: groupings.append(by) or profile(results, by))
    report.to_html(identifiers=True)
    assert groupings == [None]


def test_a_far_culprit_is_named_below_a_profile_and_does_not_squeeze_it():
    report = diagnose([noise(index, 1, 16, 16) * (255 if index == 3 else 1) for index in range(40)], batch_size=4)
    means = nbh.plots.profile(report).axes[0]
    assert means.get_xlim()[1] < 1
    assert means.get_xlabel().startswith("not drawn: 1 culprit at 1")


def test_the_profile_of_a_table_has_the_range_the_gaps_and_the_drift_of_each_column():
    train, rows = noise(0, 200, 6), noise(1, 200, 6)
    rows[:, 1] += 100
    rows[::4, 3] = float("nan")
    ranges, missing, drift = nbh.plots.profile(diagnose(rows, against=train)).axes[:3]
    assert ranges.collections[0].get_segments()[1][:, 0].tolist() == [rows[:, 1].min(), rows[:, 1].max()]
    assert [bar.get_width() for bar in missing.patches] == [0, 0, 0, 25, 0, 0]
    assert [bar.get_width() > 0.5 for bar in drift.patches] == [False, True, False, False, False, False]


@pytest.mark.parametrize(
    ("collate", "line"),
    [
        (list, "for batch in loader:  # a list of samples"),
        (lambda samples: list(zip(*samples, strict=True)), "for x, y"),
        (None, "for x, y"),
    ],
)
@pytest.mark.parametrize("size", [2, 4])
def test_a_list_of_samples_is_not_unpacked_in_the_loops_line(collate, line, size):
    assert line in repr(diagnose([(noise(index, 3), index) for index in range(8)], batch_size=size, collate_fn=collate))
