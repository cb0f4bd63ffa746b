"""A diagnosis of 50,000 tokenised chats against a plain epoch. `python -m benchmarks.tokens 5000` takes fewer.

It uses DataCollatorForSeq2Seq where transformers is installed, and otherwise a collate function that does the same.
"""

import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh

WORDS, PAD, END = 32_000, 0, 1
VOCABULARY = {"<pad>": PAD, "</s>": END, "<unk>": 2} | {f"▁w{token}": token for token in range(3, WORDS)}


def chats(count: int) -> list[dict[str, list[int]]]:
    """Of 60 to 540 tokens, with the prompt ignored."""
    random, words, rows = np.random.default_rng(0), np.array(range(WORDS), object), []
    for asked, answered in random.integers((40, 20), (300, 240), (count, 2)).tolist():
        ids = [*words[random.integers(3, WORDS, asked + answered)].tolist(), END]
        rows.append({"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [-100] * asked + ids[asked:]})
    return rows


class PlainCollator:
    pad_token_id, eos_token_id = PAD, END

    def get_vocab(self) -> dict[str, int]:
        return VOCABULARY

    def decode(self, ids: list[int]) -> str:
        return " ".join(f"w{token}" for token in ids)

    def __call__(self, rows: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        width = max(len(row["input_ids"]) for row in rows)
        return {
            key: torch.tensor([row[key] + [value] * (width - len(row[key])) for row in rows])
            for key, value in (("input_ids", PAD), ("attention_mask", 0), ("labels", -100))
        }


def collator() -> Any:
    if not importlib.util.find_spec("transformers"):
        return PlainCollator()
    from tokenizers import Tokenizer, models
    from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerFast

    backend = Tokenizer(models.WordLevel(VOCABULARY, "<unk>"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>")
    return DataCollatorForSeq2Seq(tokenizer)


def timed(run: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the seconds on the clock, and the processor's seconds here and in the children."""
    start, busy = time.perf_counter(), sum(os.times()[:4])
    return run(), time.perf_counter() - start, sum(os.times()[:4]) - busy


def compare(name: str, dataset: Any) -> None:
    loader = DataLoader(dataset, 8, shuffle=True, collate_fn=collator())
    _, *epoch = timed(lambda: sum(1 for _ in loader))
    report, *diagnosis = timed(lambda: nbh.diagnose(loader, progress=False))
    assert not report.findings and not report.partial, report
    with tempfile.TemporaryDirectory() as folder:
        report.save(path := Path(folder, "chats.nbh"))
        size = path.stat().st_size / 1e6
    ratios = " | ".join(f"{own / plain:.2f}" for own, plain in zip(diagnosis, epoch, strict=True))
    print(f"| {name}, {type(loader.collate_fn).__name__} | {ratios} | {epoch[1]:.1f} s | {size:.0f} MB |", flush=True)


def in_arrow(rows: list[dict[str, list[int]]]) -> Any:
    from datasets import Dataset

    return Dataset.from_list(rows)


def main(count: int = 50_000) -> None:
    torch.set_num_threads(1)
    print("| Chats | On the clock | Processor time | Epoch's processor time | Saved report |\n|---|---|---|---|---|")
    compare(f"{count:,} in a list", chats(count))
    if importlib.util.find_spec("datasets"):
        compare(f"{count:,} in a datasets.Dataset", in_arrow(chats(count)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
