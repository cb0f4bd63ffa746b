import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import nbhelpers as nbh
from nbhelpers.checks.likeness.neighbours import nearest
from nbhelpers.examples import head_phantom
from nbhelpers.measure.thumbnails import orientations, signatures_of, turns
from tests.checks.likeness.data import body, field, first_field, picture, sentence
from tests.loaders import Streamed, diagnose, loader_of, needs_fork, noise, only

pytestmark = needs_fork


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=50)
    return Image.open(file)


EDITS = [
    recompressed,
    lambda image: image.resize((200, 150)),
    lambda image: image.crop((4, 1, 62, 61)),
    ImageOps.mirror,
    lambda image: ImageEnhance.Brightness(image).enhance(1.4),
]


def listed(samples):
    return loader_of(samples.__getitem__, len(samples), collate_fn=list)


def pairs_of(report, check):
    found = [each.highlight.pairs for each in report.findings if each.check == check]
    return {pair.index: pair.other_index for pairs in found for pair in pairs}


def cropping(folder, images):
    """It crops at random in its own code, with no transforms to look behind."""
    folder.mkdir()
    for index, image in enumerate(images):
        image.save(folder / f"{index}.png")

    def read(index):
        pixels = np.array(Image.open(folder / f"{index}.png").convert("RGB").resize((64, 64)))
        y, x = torch.randint(32, (2,))
        return torch.from_numpy(pixels[y : y + 32, x : x + 32]).permute(2, 0, 1) / 255

    return loader_of(read, len(images))


def test_edited_pictures_are_found_behind_random_crops_and_in_a_saved_report(tmp_path):
    train = diagnose(cropping(tmp_path / "train", [*map(picture, range(30))]))
    copies = [edit(picture(10 + place)) for place, edit in enumerate(EDITS)]
    val = cropping(tmp_path / "val", [*copies, *map(picture, range(100, 115))])
    train.save(tmp_path / "train.nbh")
    assert not train.findings
    for against in train, tmp_path / "train.nbh":
        report = diagnose(val, against=against, ignore=["augmented_validation"])
        assert pairs_of(report, "near_leaks") == {place: 10 + place for place in range(len(EDITS))}
        assert ("signatures" in only(report).message) == (against is not train)


def test_resampled_rewindowed_and_reordered_volumes_are_found_among_patients_of_one_outline():
    resampled = torch.nn.functional.interpolate(torch.tensor(body(1))[None, None], (36, 32, 32), mode="trilinear")
    copies = [resampled[0, 0].numpy(), body(2).clip(-160, 240), body(3).T[::-1].copy()]
    report = diagnose(listed([*copies, *map(body, range(100, 106))]), against=listed([*map(body, range(14))]))
    assert pairs_of(report, "near_leaks") == {0: 1, 1: 2, 2: 3}


@pytest.mark.parametrize(
    "served", [str, lambda text: {"input_ids": [sum(word.encode()) * ord(word[0]) for word in text.split()]}]
)
def test_texts_of_one_template_are_copies_only_if_their_own_words_agree(served):
    texts = [f"{sentence(0, 60)} {sentence(index, 25)}" for index in range(1, 60)]
    words = texts[5].split()
    texts[50] = " ".join([*words[:70], "other", *words[71:80], *words[81:]])
    assert pairs_of(diagnose(listed([*map(served, texts)])), "near_copies") == {50: 5}


def test_shifted_copies_of_one_phantom_are_no_near_copies():
    heads = [head_phantom(seed, (32, 64, 64)) + np.int16(seed) for seed in range(40)]
    assert not pairs_of(diagnose(listed(heads)), "near_copies")


def test_frames_are_no_fault_within_a_split_and_a_leak_between_two():
    scenes = [field(seed, 48, 64) for seed in range(6)]
    frames = [scene[:, shift : shift + 48] for scene in scenes for shift in range(10)]
    train = diagnose(listed([frame for place, frame in enumerate(frames) if place % 10 != 4]))
    assert not train.findings
    assert diagnose(listed(frames[4::10]), against=train).culprits == list(range(6))


def product(seed):
    shape = Image.new("L", (64, 64))
    ImageDraw.Draw(shape).ellipse((12 + seed % 3, 14, 52, 50 + seed % 2), fill=255)
    return np.array(Image.composite(picture(seed), Image.new("RGB", (64, 64), "white"), shape))


def spot(seed):
    (y, x), canvas = np.random.default_rng(seed).integers(10, 16, 2), np.zeros((32, 32), np.float32)
    canvas[y : y + 5, x : x + 5] = 1 + seed / 100
    return canvas


@pytest.mark.parametrize("make", [product, spot, lambda i: field(0, 40, 40).roll(i % 4, 0) + noise(i, 40, 40) / 200])
def test_look_alikes_stay_quiet(make):
    report = diagnose(listed([*map(make, range(40, 70))]), against=listed([*map(make, range(40))]))
    assert [each.check for each in report.findings] == []


def test_made_up_samples_are_no_leak_although_both_splits_draw_the_same():
    val, train = (loader_of(lambda _, gain=gain: gain * torch.rand(1, 32, 32), 12) for gain in (0.9, 1))
    assert not pairs_of(diagnose(val, against=train), "near_leaks")


def test_a_near_copy_with_another_class_is_a_warning_also_in_a_stream():
    samples = [(field(3, 32, 32) * 0.8 if index == 10 else field(index, 32, 32), index % 2) for index in range(16)]
    finding = only(diagnose(Streamed(lambda: samples), batch_size=4))
    assert (finding.severity, finding.indices) == ("warning", [3, 10])


def test_overlapping_tiles_may_have_different_classes():
    samples = [(field(index, 68, 68)[:64, :64], index % 2) for index in range(16)]
    samples[10] = field(3, 68, 68)[4:, 3:-1], 0
    finding = only(diagnose(listed(samples)))
    assert (finding.severity, finding.indices) == ("note", [10])


def test_the_vectors_find_near_copies_among_rows_and_serve_from_a_saved_report(tmp_path):
    diagnose(loader_of(lambda i: (noise(i, 24),), 80), embed=first_field).save(tmp_path / "train.nbh")
    val = loader_of(lambda i: (noise(9, 24) + noise(0, 24) / 100 if i == 4 else noise(100 + i, 24),))
    report = diagnose(val, against=tmp_path / "train.nbh", embed=first_field)
    assert pairs_of(report, "near_leaks") == {4: 9} and "inferred" in only(report).message
    assert nbh.Report.load(tmp_path / "train.nbh").ok


@pytest.mark.parametrize("shape", [(20, 30), (16, 18, 20)])
def test_a_signature_turns_with_its_picture(shape):
    grey = field(0, *shape).numpy()
    signature = signatures_of(grey[None])
    for (order, flipped), turn in zip(orientations(len(shape)), turns(len(shape)), strict=True):
        turned = signatures_of(np.flip(grey.transpose(order), flipped)[None])
        assert np.abs(signature["coarse"] @ turn - turned["coarse"]).max() <= 1


def test_the_index_finds_nearly_all_that_comparing_all_pairs_finds():
    dice = np.random.default_rng(0)
    vectors = dice.normal(size=(3000, 64)).astype(np.float32)
    vectors[:100] = vectors[100:200] @ turns(2)[5] + dice.normal(0, 0.15, (100, 64))
    for base, wanted in (None, np.arange(100, 200)), (vectors[100:], np.arange(100)):
        assert (nearest(vectors, base, 4, turns(2), exhaustive=0).places[:100, 0] == wanted).mean() >= 0.95
