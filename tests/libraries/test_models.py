"""Small real models with random weights: `why` and `step` name the same samples, and `fix` passes."""

import pytest
import torch

import nbhelpers as nbh
from tests.checks.labels.data import blobs, corners, photo, with_sizes
from tests.loaders import diagnose, loader_of, noise


def assert_both_blame(loader, step, culprits, field):
    with pytest.raises(Exception) as raised:
        for batch in loader:
            step(batch)
    for report in nbh.why(raised.value, progress=False), diagnose(loader, step=step):
        assert (report.culprits, report.findings[0].kind, report.findings[0].field) == (culprits, "step", field)
    if culprits:
        assert all(step(batch).isfinite() for batch in report.fix(quiet=True))
    return report


@pytest.mark.parametrize("fault", ["no area", "width and height"])
def test_a_torchvision_detector(fault):
    detection = pytest.importorskip("torchvision.models.detection")
    backbone = torch.nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = detection.anchor_utils.AnchorGenerator(((16,),), ((1.0,),))
    model = detection.RetinaNet(backbone, 4, 48, 48, anchor_generator=anchors)

    def scene(index):
        boxes = (
            corners(index)[:, [0, 1, 0 if index == 7 else 2, 3]] if fault == "no area" else with_sizes(corners(index))
        )
        return photo(index), {"boxes": boxes, "labels": torch.arange(len(boxes)) % 3 + 1}

    loader = loader_of(scene, 24, collate_fn=lambda samples: tuple(zip(*samples, strict=True)))
    report = assert_both_blame(loader, lambda batch: sum(model(*batch).values()), [7] * (fault == "no area"), "1/boxes")
    assert ("box_convert" in report.findings[0].remedy) == (fault != "no area")


@pytest.mark.parametrize("family", ["Bert", "GPT2"])
@pytest.mark.parametrize("fault", ["long", "token", "label"])
def test_a_hugging_face_transformer(family, fault):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 32}
    config = getattr(transformers, f"{family}Config")(vocab_size=500, num_labels=3, pad_token_id=0, **sizes)
    model = getattr(transformers, f"{family}ForSequenceClassification")(config)

    def review(index):
        ids = (noise(index, 41 if (fault, index) == ("long", 9) else 10 + index) * 499).long() + 1
        ids[2] += 500 * ((fault, index) == ("token", 9))
        return {"input_ids": ids, "labels": 5 if (fault, index) == ("label", 9) else index % 3}

    def pad(samples):
        ids = torch.nn.utils.rnn.pad_sequence([each["input_ids"] for each in samples], batch_first=True)
        return {"input_ids": ids, "attention_mask": ids > 0, "labels": torch.tensor([s["labels"] for s in samples])}

    field = "labels" if fault == "label" else "input_ids"
    assert_both_blame(loader_of(review, 20, collate_fn=pad), lambda batch: model(**batch).loss, [9], field)


@pytest.mark.parametrize("loss", ["DiceLoss", "DiceCELoss"])
def test_a_monai_unet(loss):
    monai = pytest.importorskip("monai")
    model = monai.networks.nets.UNet(2, 3, 3, (4, 8), (2,))
    loss = getattr(monai.losses, loss)(to_onehot_y=True, softmax=True)
    loader = loader_of(lambda i: {"image": photo(i), "label": blobs(i, [1, 3 if i == 5 else 2])[None].float()}, 16)
    assert_both_blame(loader, lambda batch: loss(model(batch["image"]), batch["label"]), [5], "label")


@pytest.mark.parametrize("name", ["digits", "iris", "wine", "breast_cancer", "diabetes"])
@pytest.mark.parametrize("standardised", [False, True])
def test_scikit_learns_datasets_are_healthy(name, standardised):
    x, y = getattr(pytest.importorskip("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    x = (x - x.mean(0)) / (x.std(0) + 1e-6) if standardised else x
    rows = [(torch.tensor(row, dtype=torch.float32), label) for row, label in zip(x, y, strict=True)]
    for seed in range(3):
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed)).tolist()
        train, val = (
            torch.utils.data.DataLoader([rows[i] for i in part], 16, shuffle=len(part) > len(rows) / 2)
            for part in (order[len(rows) // 4 :], order[: len(rows) // 4])
        )
        training = diagnose(train)
        assert training.ok, training
        assert (report := diagnose(val, against=training)).ok, report


def test_patches_of_scikit_images_pictures_are_healthy():
    data = pytest.importorskip("skimage.data")
    picture, outline = data.astronaut(), data.horse()[:320, :384]

    def patch(index):
        window = (slice(index // 6 * 64, index // 6 * 64 + 64), slice(index % 6 * 64, index % 6 * 64 + 64))
        return torch.tensor(picture[window]).permute(2, 0, 1) / 255, torch.tensor(~outline[window]).long()

    patches = [patch(index) for index in range(30)]
    train, val = (torch.utils.data.DataLoader(part, 2) for part in (patches[1::3] + patches[2::3], patches[::3]))
    assert (report := diagnose(val, against=train)).ok, report
