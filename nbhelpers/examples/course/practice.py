"""The loaders behind the exercises and the mysteries. Reading this file spoils them."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    DistributedSampler,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
)

from nbhelpers.examples.course.pictures import spotted_leaves, stones
from nbhelpers.examples.course.texts import WordTokenizer, field_notes
from nbhelpers.examples.phantom import head_phantom

SMALL_SCAN = (10, 32, 32)


def practice_loader(name: str, **options: Any) -> DataLoader:
    """A fresh copy of the loader for an exercise such as "1.2", or a mystery such as "M1".

    A mystery with two splits also takes `training=True`, and one with several ranks takes `rank=`.
    """
    if name not in _BUILDERS:
        raise ValueError(f"There is no practice loader {name!r}. Choose from {', '.join(_BUILDERS)}.")
    return _BUILDERS[name](**options)


class Rows(Dataset):
    """Applies `read` to a row each time that it is asked for."""

    def __init__(self, rows: Sequence[Any], read: Callable[[Any], Any], length: int | None = None) -> None:
        self.rows, self.read, self.length = rows, read, length or len(rows)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.read(self.rows[index])


def _seeded(seed: int = 0) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def _sentences(count: int) -> list[torch.Tensor]:
    lengths = np.random.default_rng(3).lognormal(3, 0.6, count).astype(int) + 1
    return [torch.arange(1, length + 1) for length in lengths.tolist()]


def _scans_behind_two_splits() -> DataLoader:
    records: Any = [{"Resample": head_phantom(record, SMALL_SCAN)} for record in range(120)]
    for record, slices in ((31, 0), (85, 7)):
        records[record]["Resample"] = records[record]["Resample"][:slices]
    adults: Subset = Subset(records, range(20, 120))
    training = Subset(adults, [(37 * place + 3) % 100 for place in range(100)][:90])
    return DataLoader(training, batch_size=8, shuffle=True, generator=_seeded())


def _photos() -> DataLoader:
    photos = torch.rand(200, 3, 16, 16, generator=_seeded())
    samples: Any = [(photo[:1] if index in (0, 77, 141) else photo, index % 5) for index, photo in enumerate(photos)]
    return DataLoader(samples, batch_size=8)


def _two_clinics() -> DataLoader:
    readings = torch.rand(150, 6, generator=_seeded())
    visits = [{"readings": row, "label": None if index == 118 else index % 2} for index, row in enumerate(readings)]
    clinics: Dataset = ConcatDataset([Subset(visits, range(100)), Subset(visits, range(100, 150))])  # type: ignore[arg-type]
    return DataLoader(clinics, batch_size=10, shuffle=True, generator=_seeded())


def _parse(line: str) -> torch.Tensor:
    return torch.tensor([float(cell) for cell in line.split(";")])


def _weather_lines(count: int) -> list[str]:
    return [f"{10 + day % 17}.5;{60 + day % 31}.0" for day in range(count)]


def _weather() -> DataLoader:
    lines = _weather_lines(365)
    lines[58], lines[301] = "12,5;71,0", "n/a;64.0"
    return DataLoader(Rows(lines, _parse), batch_size=16)


def _shortened_table() -> DataLoader:
    return DataLoader(Rows(_weather_lines(97), _parse, length=100), batch_size=10, shuffle=True, generator=_seeded())


def _first_face(faces: list[torch.Tensor]) -> torch.Tensor:
    return next(iter(faces))


def _faces() -> DataLoader:
    faces = torch.rand(160, 1, 8, 8, generator=_seeded())
    return DataLoader(Rows([[] if index == 53 else [face] for index, face in enumerate(faces)], _first_face), 8)


def _two_cameras() -> DataLoader:
    photos = torch.rand(240, 3, 16, 16, generator=_seeded())
    photos[[19, 20, 21, 200]] *= 255
    return DataLoader(TensorDataset(photos, torch.arange(240) % 3), batch_size=16)


def _halve_in_place(signal: torch.Tensor) -> torch.Tensor:
    signal /= 2
    return signal


def _fading_signals() -> DataLoader:
    signals = [signal.clone() for signal in 8 * torch.rand(64, 100, generator=_seeded())]
    return DataLoader(Rows(signals, _halve_in_place), batch_size=16)


def _pad(sentences: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return pad_sequence(sentences, batch_first=True), torch.tensor([len(sentence) for sentence in sentences])


def _padded_sentences() -> DataLoader:
    return DataLoader(_sentences(96), batch_size=16, collate_fn=_pad)  # type: ignore[arg-type]


def _balanced_classes() -> DataLoader:
    labels = (torch.arange(300) % 10 == 9).long()
    sampler = WeightedRandomSampler([1 / 270, 1 / 30], num_samples=300, generator=_seeded())
    return DataLoader(TensorDataset(torch.rand(300, 4, generator=_seeded()), labels), batch_size=20, sampler=sampler)


def _two_scanners() -> DataLoader:
    scans = [head_phantom(index, SMALL_SCAN) + (1024 if index in (7, 33, 34) else 0) for index in range(48)]
    return DataLoader([{"image": scan} for scan in scans], batch_size=4)  # type: ignore[arg-type]


def _third_annotator() -> DataLoader:
    masks = torch.randint(4, (60, 4, 4), generator=_seeded()).repeat_interleave(4, 1).repeat_interleave(4, 2)
    masks[[12, 47], 4:8, 4:8] = 38
    masks[:, 0] = 255
    return DataLoader(TensorDataset(torch.rand(60, 3, 16, 16, generator=_seeded()), masks), batch_size=6)


def _filed_twice() -> DataLoader:
    photos = torch.rand(100, 3, 16, 16, generator=_seeded())
    photos[[62, 90]] = photos[[4, 17]]
    return DataLoader(TensorDataset(photos, torch.arange(100) % 4), batch_size=10)


def _from_storage(day: int) -> torch.Tensor:
    time.sleep(0.2 * (day in (21, 50)))
    return torch.rand(24, generator=_seeded(day))


def _crop_at_random(sample: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    top, left = torch.randint(9, (2,)).tolist()
    return {**sample, "image": sample["image"][:, top : top + 40, left : left + 40]}


def _boxed_spots() -> DataLoader:
    samples = []
    for leaf in spotted_leaves(200, seed=2):
        pixels = leaf["mask"].nonzero().flip(1)
        box = torch.cat([pixels.amin(dim=0), pixels.amax(dim=0) + 1])
        if box.min() >= 8 and box.max() <= 40:  # no crop cuts the spot
            samples.append({"image": leaf["image"], "boxes": box[None].float()})
    return DataLoader(Rows(samples[:48], _crop_at_random), batch_size=8)


def _answer_only(pair: tuple[list[int], list[int]], limit: int = 32) -> dict[str, torch.Tensor]:
    prompt, answer = pair
    ids, labels = prompt + answer, [-100] * len(prompt) + answer
    return {"input_ids": torch.tensor(ids[:limit]), "labels": torch.tensor(labels[:limit])}


def _long_prompts() -> DataLoader:
    tokenizer = WordTokenizer()
    prompts, answers = ([tokenizer.encode(text) for text in field_notes(90, seed)] for seed in (1, 2))
    for index in (14, 61, 62):
        prompts[index] = tokenizer.encode(" ".join(field_notes(5, seed=index)))
    pairs = [(prompt, [*answer[:7], tokenizer.eos_token_id]) for prompt, answer in zip(prompts, answers, strict=True)]
    return DataLoader(Rows(pairs, _answer_only), batch_size=1)


def _shared_out_twice(rank: int = 0) -> DataLoader:
    rows = TensorDataset(torch.rand(320, 6, generator=_seeded()), torch.arange(320) // 4 % 2)
    own = Subset(rows, range(rank, len(rows), 4))
    return DataLoader(own, batch_size=4, sampler=DistributedSampler(own, num_replicas=4, rank=rank))


def _mirrored_stones(training: bool = False) -> DataLoader:
    pictures = stones(110, seed=3)
    pictures[[85, 97, 106]] = 0.8 * pictures[[9, 40, 71]].flip(-1)
    part = slice(80) if training else slice(80, None)
    return DataLoader(TensorDataset(pictures[part]), batch_size=10)


def _mislabelled_seeds() -> DataLoader:
    kinds = torch.arange(240) % 4
    sizes, labels = 10 * torch.eye(4, 6)[kinds] + torch.randn(240, 6, generator=_seeded()), kinds.clone()
    labels[[31, 150, 208]] = torch.tensor([0, 1, 2])
    return DataLoader(TensorDataset(sizes, labels), batch_size=20)


def _one_voice_twice(training: bool = False) -> DataLoader:
    files = [f"voice{clip // 8:02}_take{clip % 8}.wav" for clip in range(160)]
    sounds = torch.randn(160, 400, generator=_seeded())
    clips: Any = [{"sound": sounds[clip], "label": clip // 8 % 2, "file": files[clip]} for clip in range(160)]
    return DataLoader(clips[:123] if training else clips[123:], batch_size=8)


def _swapped_columns(training: bool = False) -> DataLoader:
    usual, spread = torch.tensor([[55.0, 170, 80, 125], [9, 8, 10, 12]])
    people, ill = usual + spread * torch.randn(400, 4, generator=_seeded()), torch.arange(400) % 2
    rows = TensorDataset(people[:300], ill[:300]) if training else TensorDataset(people[300:, [0, 2, 1, 3]], ill[300:])
    return DataLoader(rows, batch_size=20)


_BUILDERS: dict[str, Callable[..., DataLoader]] = {
    "1.2": _scans_behind_two_splits,
    "3.3": lambda: DataLoader(_sentences(800), batch_size=16),  # type: ignore[arg-type]
    "M1": _photos,
    "M2": _two_clinics,
    "M3": _weather,
    "M4": _shortened_table,
    "M5": _two_cameras,
    "M6": _faces,
    "M7": _padded_sentences,
    "M8": _fading_signals,
    "M9": _balanced_classes,
    "M10": _two_scanners,
    "M11": _third_annotator,
    "M12": _filed_twice,
    "M13": lambda: DataLoader(Rows(range(80), _from_storage), batch_size=8),
    "M14": _boxed_spots,
    "M15": _long_prompts,
    "M16": _shared_out_twice,
    "M17": _mirrored_stones,
    "M18": _mislabelled_seeds,
    "M19": _one_voice_twice,
    "M20": _swapped_columns,
}
