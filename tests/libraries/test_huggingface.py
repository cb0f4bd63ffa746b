import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader

from tests.libraries.checking import (
    assert_healthy,
    assert_stops_at,
    diagnosed,
    rows_after_fix,
    with_and_without_workers,
)

datasets = pytest.importorskip("datasets")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")

WORDS = ["[PAD]", "[UNK]", "the", "scan", "shows", "no", "bleed", "and/or", "fracture"]


@pytest.fixture(scope="module")
def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]", unk_token="[UNK]")


def sentences(tokenizer, unlabelled=None):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS[2:], random.integers(2, 30))) for _ in range(32)]
    labels = [None if index == unlabelled else index % 2 for index in range(32)]
    dataset = datasets.Dataset.from_dict({"text": texts, "label": labels})
    return dataset.map(lambda rows: tokenizer(rows["text"]), batched=True, remove_columns="text")


def padded(dataset, tokenizer, workers, **settings):
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return DataLoader(dataset, batch_size=4, collate_fn=collator, num_workers=workers, **settings)


def labels(batch):
    return batch["labels"]


@with_and_without_workers
@pytest.mark.parametrize("kind", [None, "torch"])
def test_healthy_sentences(tokenizer, workers, kind):
    report = assert_healthy(lambda: padded(sentences(tokenizer).with_format(kind), tokenizer, workers, shuffle=True))
    assert not report.findings


@with_and_without_workers
def test_a_healthy_stream(tokenizer, workers):
    def make():
        stream = sentences(tokenizer).to_iterable_dataset(num_shards=4).shuffle(seed=1, buffer_size=8)
        return padded(stream, tokenizer, workers)

    assert len(assert_healthy(make).samples) == 32


@with_and_without_workers
def test_a_missing_label(tokenizer, workers):
    dataset = sentences(tokenizer, unlabelled=13)
    report = assert_stops_at(lambda: padded(dataset, tokenizer, workers, shuffle=True), 13, field="label")
    assert rows_after_fix(report, labels) == 31


@pytest.mark.parametrize(("workers", "position"), [(0, 9), (2, 5)])
def test_a_missing_label_in_a_stream(tokenizer, workers, position):
    """Row 9 is the second of shard 1. With workers it is in the second one's first batch, which is batch 1."""
    stream = sentences(tokenizer, unlabelled=9).to_iterable_dataset(num_shards=4)
    report = assert_stops_at(lambda: padded(stream, tokenizer, workers), position, field="label")
    assert rows_after_fix(report, labels) == 31


def test_sentences_without_a_padding_collator(tokenizer):
    report = diagnosed(DataLoader(sentences(tokenizer).with_format("torch"), batch_size=4))
    assert report.first_failure.batch == 0 and not report.culprits
    assert rows_after_fix(report, lambda batch: batch["input_ids"]) == 32


@with_and_without_workers
def test_a_broken_image_is_traced_to_its_file_through_a_shuffle(tmp_path, workers):
    files = [str(tmp_path / f"{number}.png") for number in range(12)]
    for seed, file in enumerate(files):
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (8, 8, 3), np.uint8)).save(file)
    dataset = datasets.Dataset.from_dict({"image": files, "number": range(12)}).cast_column("image", datasets.Image())
    dataset = dataset.shuffle(seed=3)
    index = list(dataset["number"]).index(5)
    (tmp_path / "5.png").write_bytes(b"<html>404</html>")
    dataset = dataset.with_format("torch")
    report = assert_stops_at(lambda: DataLoader(dataset, batch_size=4, num_workers=workers), index)
    assert index != 5 and report.origin(index).path == files[5]
    assert dataset.format["type"] == "torch"
    assert rows_after_fix(report, lambda batch: batch["image"]) == 11
